import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import recbook as rb


@pytest.mark.parametrize("frequency_scaling", [0, 1])
def test_ials_converges_to_normal_equations(small_ratings, frequency_scaling):
    params = {"factors": 64, "regularization": 10, "alpha": 2, "iterations": 40}
    engine = rb.engine("ials", frequency_scaling=frequency_scaling, **params).fit(small_ratings)
    assert np.allclose(engine.fold_in(small_ratings.histories), engine.user_factors, atol=0.01)


def test_ials_matches_als_with_equal_params(small_ratings):
    params = {"factors": 64, "regularization": 30, "alpha": 2, "iterations": 30}
    actual, expected = (
        rb.engine(kind, **params).fit(small_ratings).score_block(small_ratings.histories) for kind in ("ials", "als")
    )
    assert np.abs(actual - expected).mean() < 0.01 * np.abs(expected).mean()


def test_ials_divergence_leaves_engine_unfitted(small_ratings):
    engine = rb.engine("ials", alpha=1e36)
    with pytest.raises(rb.FitError, match="diverged"):
        engine.fit(small_ratings)
    assert not engine.is_fitted


def test_ials_refit_of_format_1_file_uses_preference_weights(small_ratings, format_1_directory):
    engine = rb.load_engine(format_1_directory / "ials.recbook")
    expected = engine.clone_unfitted().fit(small_ratings).recommend([1, 2, 3])
    pd.testing.assert_frame_equal(engine.fit(small_ratings).recommend([1, 2, 3]), expected)


@pytest.mark.parametrize(("size", "expected"), [(50, 64), (1000, 128), (8000, 1024)])
def test_search_space_limits_factors_by_data_size(size, expected):
    data = rb.load(sparse.eye_array(size, format="csr"))
    assert max(rb.engine("ials").build_search_space(data)["factors"]) == expected
