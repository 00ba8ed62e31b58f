import numpy as np
import pandas as pd
import pytest
from scipy import stats

from recbook.offline.significance import apply_holm_correction, summarise


def build_table(**groups):
    return pd.concat(
        pd.DataFrame({"engine": label, "user": range(len(values)), "x": values}) for label, values in groups.items()
    )


def test_summarise_matches_paired_t_test():
    rng = np.random.default_rng(0)
    a = rng.normal(size=400)
    b = a + rng.normal(0.04, 0.5, 400)
    row, expected = summarise(build_table(a=a, b=b), ["x"], "a").loc["b"], stats.ttest_rel(b, a)
    assert row["x p"] == pytest.approx(expected.pvalue, abs=0.01)
    assert [row["x gain low"], row["x gain high"]] == pytest.approx(list(expected.confidence_interval()), abs=0.003)


def test_summarise_pairs_units_by_id():
    a = np.random.default_rng(0).normal(size=100)
    values = build_table(a=a, b=a[:60] + 0.01).sample(frac=1, random_state=0)
    row = summarise(values, ["x"], "a").loc["b"]
    assert [row["x gain low"], row["x gain high"]] == pytest.approx([0.01, 0.01])
    assert 0 < row["x p"] < 0.001


def test_summarise_averages_repeated_units():
    values = build_table(a=np.arange(50.0), b=np.arange(50.0)[::-1])
    pd.testing.assert_frame_equal(summarise(pd.concat([values] * 3), ["x"], "a"), summarise(values, ["x"], "a"))


def test_equal_results_and_few_units_are_not_significant():
    table = summarise(build_table(a=[1.0, 2, 3], same=[1.0, 2, 3], higher=[2.0, 3, 4]), ["x"], "a")
    assert table.loc["same", "x p"] == 1
    assert table.loc["higher", "x p"] >= 0.25


def test_holm_correction_skips_nan():
    actual = apply_holm_correction(np.array([0.01, np.nan, 0.04, 0.03]))
    assert actual == pytest.approx([0.03, np.nan, 0.06, 0.06], nan_ok=True)
