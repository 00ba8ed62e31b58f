import pytest

import recbook as rb
from recbook.offline.protocols import PROTOCOLS


@pytest.fixture
def get_report(get_json):
    return lambda *flags: get_json("eval", *flags)


@pytest.mark.parametrize(
    ("protocol", "flags", "options"),
    [
        *((protocol, (), {}) for protocol in PROTOCOLS),
        ("strong", ("-k", 5, "--seed", 1), {"k": 5, "seeds": 1}),
        ("loo", ("--min-rating", 4, "--exclude-head"), {"min_rating": 4, "exclude_head": 0.02}),
        ("rating", ("--exclude-head", 0.1), {"exclude_head": 0.1}),
    ],
)
def test_eval_equals_compare(get_report, small_ratings, protocol, flags, options):
    actual = get_report("--cf", "item-mean", "--protocol", protocol, *flags)[protocol]["engines"]["item-mean"]
    expected = rb.compare(small_ratings, ["item-mean"], protocol, **options).table.loc["item-mean"].dropna().to_dict()
    assert {name: actual[name] for name in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (("--protocol", "time", "--seed", 42), "--seed does not apply"),
        (("--protocol", "rating", "-k", 5), "-k does not apply"),
        (("--protocol", "rating", "--min-rating", 4), "--min-rating does not apply"),
        (("--protocol", "rating", "--cf", "mf", "--cf", "ease"), "ease engine only ranks"),
        (("--metric", "hr", "--metric", "rmse"), "--metric must be among HR"),
        (("--metric", "auc", "--protocol", "all"), "Unknown metric 'auc'"),
        (("--llm", "local"), "--llm applies only with --agent"),
        (("--store", "new"), "--store applies only with --agent"),
    ],
)
def test_eval_rejects_inapplicable_flags(run_command, flags, message):
    assert message in run_command("eval", *flags, exit_code=2).stderr


def test_eval_rating_gives_the_reason_for_a_trained_ranker(run_command, get_report):
    default_section = get_report("--protocol", "rating")["rating"]
    assert list(default_section["engines"]) == ["mf"]
    assert "ease engine only ranks" in default_section["caption"]
    run_command("train", "--cf", "knn")
    assert "knn engine only ranks" in run_command("eval", "--protocol", "rating", exit_code=2).stderr
    assert "knn engine only ranks" in get_report("--protocol", "all")["rating"]["skipped"]
    run_command("train", "--cf", "item-mean")
    assert list(get_report("--protocol", "rating")["rating"]["engines"]) == ["item-mean"]


def test_eval_all_cf_adds_classic_engines(get_report):
    assert list(get_report("--cf", "popular", "--all-cf")["loo"]["engines"]) == ["popular", "als", "user", "item"]


def test_eval_baselines_run_on_implicit_feedback(get_report):
    section = get_report("--baselines", "--rating-column", "false")["loo"]
    assert list(section["engines"]) == ["ease", "popular", "random"]
    assert "Left out mf" in section["caption"]


def test_eval_uses_one_sample_for_engine_and_agent(get_report):
    report = get_report("--agent", "--sample", 60)
    assert report["loo"]["engines"]["ease"]["HR@5"] == report["agent"]["engines"]["engine"]["HR@5"] > 0


def test_eval_all_protocols_reports_skipped_protocols(run_command):
    flags = ("--protocol", "all", "--baselines", "--bootstrap", "--timestamp-column", "false", "-k", 5, "--seed", 1)
    text = run_command("eval", *flags, "--exclude-head", 0.05).stdout
    assert all(part in text for part in ("RMSE", "user-mean", "popular", "paired test", "last: skipped", "Recall@5"))


def test_eval_all_protocols_selects_applicable_metrics(get_report):
    report = get_report("--cf", "item-mean", "--protocol", "all", "--metric", "mae", "--metric", "hr@3")
    assert next(iter(report["rating"]["engines"]["item-mean"])) == "MAE"
    assert next(iter(report["time"]["engines"]["item-mean"])) == "HR@3"


def test_eval_describes_tests_only_with_bootstrap(run_command):
    assert "Holm" not in run_command("eval", "--cf", "popular").stdout
    assert "Holm" in run_command("eval", "--cf", "popular", "--bootstrap").stdout


@pytest.mark.parametrize(
    ("flags", "options"),
    [
        (("--protocol", "rolling", "--cuts", 2, "--test-fraction", 0.3), {"cuts": 2, "test_fraction": 0.3}),
        (("--protocol", "loo", "--negatives", 20), {"negatives": 20}),
    ],
)
def test_eval_passes_protocol_options(get_report, small_ratings, flags, options):
    expected = rb.compare(small_ratings, "popular", flags[1], metrics="map", **options)
    assert get_report("--cf", "popular", "--metric", "map", *flags)[flags[1]]["caption"].endswith(
        expected.caption.partition(f"on {small_ratings.name}")[2]
    )


def test_eval_reads_the_files_that_it_writes(run_command, get_report, tmp_path):
    (tmp_path / "custom.py").write_text(
        "def has_hit(recommended, relevant):\n    return bool(relevant & set(recommended))\n"
    )
    flags = ("--cf", "knn", "--metric", "hr", "--metric", "custom.py:has_hit")
    expected = get_report(*flags, "--tune", 2, "--output", "out")["loo"]["engines"]["knn"]["HR@10"]
    split_flags = ("--train", "out/loo/train_0.csv", "--test", "out/loo/test_0.csv")
    actual = get_report(*flags, *split_flags, "--lists", "out/loo/lists.csv")["loo"]["engines"]["lists.csv"]
    assert actual["HR@10"] == actual["has_hit"] == expected
    assert (tmp_path / "out/loo/trials.csv").is_file()
    assert "new or empty directory" in run_command("eval", "--output", "out", exit_code=2).stderr


def test_eval_compares_groups(run_command, get_json, ml100k):
    arguments = ("eval", "--cf", "popular", "--metric", "hr", "--groups", "gender")
    assert [row["users"] for row in get_json(*arguments, data_flags=())["loo"]["groups"]] == [273, 670]
    assert "273" in run_command(*arguments, data_flags=()).stdout
