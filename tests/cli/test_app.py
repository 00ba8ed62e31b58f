import json
import subprocess
import sys

import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient


def test_recommend_trains_once_and_matches_library(run_command, small_ratings):
    first, second = (run_command("recommend", 7, "-k", 3, "--json") for _ in range(2))
    assert "training ease" in first.stderr
    assert (second.stderr, second.stdout) == ("", first.stdout)
    expected = RecClient(small_ratings, llm=None, state=None).recommend(7, k=3).items
    assert [item["item_id"] for item in json.loads(first.stdout)["items"]] == [item.item_id for item in expected]
    assert expected[0].title in run_command("recommend", 7).stdout


def test_recommend_applies_filters_and_liked_items(get_json, small_ratings):
    genre = small_ratings.items["genres"].iloc[0][0]
    items = get_json("recommend", 7, "--genre", genre)["items"]
    assert items and all(genre in item["genres"] for item in items)
    plan = get_json("recommend", "--like", small_ratings.items["title"][3], 5)["plan"]
    assert (plan["user_id"], plan["like"]) == (None, [3, 5])


def test_explain_accepts_id_or_title(run_command, get_json, small_ratings):
    assert small_ratings.items["title"][3] in run_command("explain", 7, 3).stdout
    assert get_json("explain", 7, small_ratings.items["title"][3], "--recommended", 3, 5)["contrast"]


def test_chat_does_not_repeat_items(run_command):
    lines = run_command(
        "chat", "--user", 7, "-k", 2, "--json", stdin="a film\n\nsomething\nquit\nunread\n"
    ).stdout.splitlines()
    first, second = ({item["item_id"] for item in json.loads(line)["items"]} for line in lines)
    assert first and second and not first & second


def test_output_is_sanitized_and_repeats_reader_notes(run_command, tmp_path):
    (tmp_path / "a.csv").write_text("user,item,title\n1,a,A\n1,a,A\n2,b\x1b[2J,[bold]B[/x] :smile: {0}\n")
    for _ in range(2):
        result = run_command("recommend", 1, "--cf", "popular", data_flags=("--data", "a.csv"))
        assert "[bold]B[/x] :smile: {0}" in result.stdout
        assert "\x1b" not in result.stdout
        assert "(line 2)" in result.stderr


def test_reader_error_suggests_read_flag(run_command, get_json, tmp_path):
    (tmp_path / "a.csv").write_bytes("wer;item;date\nzoë;1;01/02/2024\n".encode("latin-1"))
    message = run_command("train", data_flags=("--data", "a.csv"), exit_code=2).stderr
    assert "encoding=" in message
    assert "--read name=value" in message
    flags = ("--data", "a.csv", "--encoding", "latin-1", "--dayfirst", "--read", "user=wer")
    assert get_json("train", "--cf", "popular", data_flags=flags)["ratings"] == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("recommend",), "USER or --like"),
        (("recommend", 7, "--genre", "nope"), "nope"),
        (("recommend", 7, "-k", 0), "k must"),
        (("recommend", 7, "--state", "ratings.csv"), "ratings.csv"),
        (("recommend", 7, "--lambda-param", 0.5), "--diversity"),
        (("chat", "a film", "--lambda-param", 0.2), "--diversity"),
        (("train", "--cf", "../x"), "Unknown engine"),
        (("explain", 7, 10**6), "1000000"),
        (("chat", "a film", "--user", "ann"), "ann"),
        (("eval", "--protocol", "best"), "Unknown protocol"),
        (("eval", "--protocol", "rating", "--cf", "ease"), "only ranks"),
    ],
)
def test_invalid_input_exits_with_code_2(run_command, arguments, message):
    result = run_command(*arguments, "--json", exit_code=2)
    assert message in result.stderr
    assert "--read" not in result.stderr
    assert result.stdout == ""


def test_serve_reports_missing_extra(run_command, monkeypatch):
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    assert "'serve' extra" in run_command("serve", exit_code=2).stderr


def test_help_loads_no_heavy_library():
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "recbook", "--help"], capture_output=True, text=True
    )
    assert all(name in process.stdout for name in ("train", "recommend", "explain", "chat", "eval", "serve", "ai316"))
    assert not {"numpy", "pandas", "pydantic", "rich"} & {
        line.split("|")[-1].strip() for line in process.stderr.split("\n")
    }


def test_like_and_recommend_for_read_an_export_file(get_json, run_command, small_ratings, tmp_path):
    ratings = {1: 5, 3: 1, 5: 5}
    rows = [
        f"2024-01-0{item},Synthetic film {item},{small_ratings.items.loc[item, 'year']},https://example.org/,{rating}"
        for item, rating in ratings.items()
    ]
    (tmp_path / "export.csv").write_text("\n".join(["Date,Name,Year,Letterboxd URI,Rating", *rows]))
    result = get_json("recommend", "--like", "export.csv", "-k", 200)
    assert (result["plan"]["like"], result["plan"]["unlike"]) == ([1, 5], [3])
    assert {item["item_id"] for item in result["items"]} == set(small_ratings.catalogue.ids) - set(ratings)
    assert "either one file" in run_command("recommend", "--like", "export.csv", "7", exit_code=2).stderr
    engine = rb.engine("ease").fit(small_ratings)
    for source in ("export.csv", tmp_path / "export.csv", pd.read_csv("export.csv")):
        assert engine.recommend_for(source).equals(engine.recommend_for(ratings))
    with pytest.raises(rb.InputError, match=r"missing\.csv"):
        engine.recommend_for("missing.csv")
