import pytest

from study.check import find_differences, is_within_tolerance


@pytest.mark.parametrize(
    ("column", "saved_value", "new_value", "tolerance", "expected"),
    [
        ("RMSE", 0.9, 0.9005, None, True),
        ("RMSE", 0.9, 0.902, None, False),
        ("HR@10 low", 0.2, 0.203, None, True),
        ("HR@10 low", 0.2, 0.21, None, False),
        ("HR@10 low", 0.2, 0.21, {"HR@10": 0.02}, True),
        ("NDCG@10", 0.2, 0.21, {"HR@10": 0.02}, False),
        ("novelty", 9.0, 9.03, None, True),
        ("novelty", 9.0, 9.1, None, False),
        ("users", 943, 942, None, False),
        ("p", 0.5, 0.6, 0.001, True),
        ("p", 0.001, 0.04, 0.1, False),
        ("RMSE", 0.9, None, None, False),
        ("verdict", "better", "worse", None, True),
    ],
)
def test_is_within_tolerance_depends_on_column(column, saved_value, new_value, tolerance, expected):
    assert is_within_tolerance(column, saved_value, new_value, tolerance) is expected


def build_pages(*rows, table="t", path="ml-100k/a.json"):
    tables = {table: {"columns": ["engine", "RMSE"], "rows": rows, "tolerance": None}}
    return {path: {"data": None, "tables": tables}}


def test_find_differences_matches_rows_by_key():
    assert not list(find_differences(build_pages(["a", 0.9], ["b", 1.0]), build_pages(["b", 1.0], ["a", 0.9])))


@pytest.mark.parametrize(
    ("actual_pages", "element_kind"),
    [(build_pages(), "row"), (build_pages(["a", 0.9], table="u"), "table"), ({}, "page")],
)
def test_find_differences_reports_missing_element(actual_pages, element_kind):
    assert f"the {element_kind} " in next(find_differences(build_pages(["a", 0.9]), actual_pages))


def test_find_differences_ignores_timings():
    assert not list(
        find_differences(build_pages(["a", 1.0], path="timings/a.json"), build_pages(["a", 9.0], path="timings/a.json"))
    )
