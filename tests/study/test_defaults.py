import numpy as np
import pytest

from study.defaults import Fit, compare_fits, is_in_search_space, search_coordinates


def test_search_coordinates_finds_maximum_in_both_directions():
    def compute_value(params):
        return -abs(np.log(params["up"] / 8)) - abs(np.log(params["down"] / 0.25)) + params["flag"]

    start, steps = {"up": 1, "down": 1.0, "flag": False}, {"up": 2, "down": 2, "flag": [False, True]}
    actual = search_coordinates(compute_value, start, compute_value(start), steps)
    assert actual == ({"up": 8, "down": 0.25, "flag": True}, 1 + 4 + 4 + 1)


def test_is_in_search_space_checks_ranges_and_choices():
    assert is_in_search_space("ials", {"alpha": 50, "regularization": 100, "factors": 256})
    assert not is_in_search_space("ials", {"alpha": 1e4})
    assert not is_in_search_space("ials", {"factors": 65})


def test_compare_fits_divides_default_by_tuned():
    values = np.random.default_rng(0).random(200)
    row = compare_fits(Fit(0.8 * values, {}), Fit(values, {}))
    assert row["ratio low"] < row["ratio"] == pytest.approx(0.8)
    assert row["ratio"] < row["ratio high"] < 1
