import os

import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.models import Model
from recbook.cli.engine_cache import EngineCache


def test_cf_flag_overrides_default_kind(get_json):
    def get_kind(*arguments):
        return get_json("recommend", 7, *arguments)["trace"]["engine"].partition("(")[0]

    assert get_json("train", "--cf", "popular")["ratings"] > 0
    assert [get_kind(), get_kind("--cf", "ease"), get_kind()] == ["popular", "ease", "popular"]


def test_cache_is_invalidated_by_data_and_options(get_json, tmp_path):
    path, flags = tmp_path / "a.csv", ("--data", "a.csv", "--cf", "popular")

    def get_top_item(*arguments):
        return get_json("recommend", 1, *arguments, data_flags=flags)["items"][0]["item_id"]

    path.write_text("user,item,other\n1,1,a\n2,2,b\n")
    assert get_top_item() == 2
    previous_stat = path.stat()
    path.write_text("user,item,other\n1,1,a\n2,3,b\n")
    os.utime(path, ns=(previous_stat.st_atime_ns, previous_stat.st_mtime_ns))
    assert get_top_item() == 3
    assert get_top_item("--item-column", "other", "--rating-column", "false") == "b"
    (engine_path,) = tmp_path.rglob("*.engine")
    engine_path.write_bytes(b"truncated")
    assert get_top_item("--item-column", "other", "--rating-column", "false") == "b"


def test_cache_is_invalidated_by_metadata_files(tmp_path):
    def get_digest():
        options = {"metadata": str(tmp_path / "hetrec")}
        return EngineCache(str(tmp_path / "a.csv"), tmp_path, None, options)._data_digest

    (tmp_path / "a.csv").write_text("user,item\n1,1\n")
    (tmp_path / "hetrec").mkdir()
    previous_digest = get_digest()
    (tmp_path / "hetrec" / "movie_actors.dat").write_text("movieID\n")
    assert get_digest() != previous_digest


def test_preferences_survive_renaming_the_data_file(get_json, tmp_path):
    def get_top_item(data):
        return get_json("recommend", 7, data_flags=("--data", data))["items"][0]["item_id"]

    top_item = get_top_item("ratings.csv")
    RecClient("ratings.csv", llm=None).save_preference(7, "disliked", [top_item])
    (tmp_path / "ratings.csv").rename("moved.csv")
    assert get_top_item("moved.csv") != top_item


def test_store_flag_resolves_ambiguous_data(run_command, get_json, small_ratings):
    RecClient(small_ratings, llm=None).save_preference(7, "disliked", [3])
    small_ratings.to_frame().query("user <= 120").to_csv("excerpt.csv", index=False)
    flags = ("recommend", 7, "--data", "excerpt.csv", "--json")
    assert "--store default" in run_command(*flags, data_flags=(), exit_code=2).stderr
    assert get_json(*flags, "--store", "default", data_flags=())["trace"]["evidence"]["disliked"] == [3]


def test_state_directory_is_private(run_command, tmp_path):
    run_command("train", "--cf", "popular")
    assert (tmp_path / ".recbook/.gitignore").read_text().endswith("*\n")
    assert not any(path.stat().st_mode & 0o077 for path in tmp_path.glob(".recbook/**"))


@pytest.mark.parametrize("damage", ["changed byte", "truncated", "emptied", "other kind"])
def test_damaged_engine_is_trained_again(run_command, small_ratings, tmp_path, damage):
    expected = run_command("recommend", 7, "--json").stdout
    (path,) = tmp_path.glob(".recbook/models/*/ease.*.engine")
    content, middle = bytearray(path.read_bytes()), path.stat().st_size // 2
    content[middle] ^= 1
    if damage == "other kind":
        rb.engine("popular").fit(small_ratings).save(path)
    else:
        path.write_bytes({"changed byte": content, "truncated": content[:middle], "emptied": b""}[damage])
    first, second = (run_command("recommend", 7, "--json") for _ in range(2))
    assert "Training it again" in first.stderr
    assert (first.stdout, second.stdout, second.stderr) == (expected, expected, "")


def test_damaged_kind_file_is_an_error(run_command, tmp_path):
    run_command("train", "--cf", "popular")
    next(tmp_path.glob(".recbook/models/*/kind")).write_bytes(b"\xff")
    assert "recbook train" in run_command("recommend", 7, exit_code=2).stderr


def test_model_endpoint_is_logged(run_command, monkeypatch):
    class FixedModel(Model):
        endpoint = "http://127.0.0.1:8001/v1"

        def ask(self, prompt):
            return "{}"

    monkeypatch.setattr("recbook.cli.engine_cache.open_model", lambda llm: FixedModel())
    assert FixedModel.endpoint in run_command("recommend", 7, "--json").stderr


def test_cache_is_invalidated_by_user_table_and_include_unrated(get_json, tmp_path):
    def train_engine(*arguments):
        return get_json("train", "--cf", "popular", *arguments)

    with (tmp_path / "items.csv").open("a") as file:
        file.write("2,Unrated (2001),2001,Drama\n")
    (tmp_path / "members.csv").write_text("user,country\n1,FR\n")
    plain, with_unrated = train_engine(), train_engine("--include-unrated")
    with_users = train_engine("--users", "members.csv")
    assert with_unrated["items"] == plain["items"] + 1
    assert rb.load_engine(with_users["file"]).data.users.loc[1, "country"] == "FR"
    (tmp_path / "members.csv").write_text("user,country\n1,DE\n")
    reports = plain, with_unrated, with_users, train_engine("--users", "members.csv")
    assert len({report["file"] for report in reports}) == 4


def test_format_flag_selects_reader(get_json, tmp_path):
    (tmp_path / "train.txt").write_text("0 11 12 13\n1 11 14\n")
    report = get_json("train", data_flags=("--data", "train.txt", "--format", "adjacency"))
    assert (report["ratings"], report["users"], report["items"]) == (5, 2, 4)


@pytest.mark.parametrize("file_name", ["user_artists.dat", "shop.inter"])
def test_cache_is_invalidated_by_ratings_file_in_directory(get_json, tmp_path, file_name):
    (tmp_path / "shop").mkdir()
    for item_id in (2, 33):
        (tmp_path / "shop" / file_name).write_text(f"user_id\titem_id\n1\t1\n2\t{item_id}\n")
        assert get_json("recommend", 1, data_flags=("--data", "shop"))["items"][0]["item_id"] == item_id
