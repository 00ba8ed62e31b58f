import sys

import numpy as np
import pytest

import recbook as rb


def test_als_fold_in_matches_user_factors(small_ratings):
    engine = rb.engine("als", factors=8, regularization=5, alpha=2, iterations=60).fit(small_ratings)
    assert np.allclose(engine.fold_in(small_ratings.histories), engine.user_factors, atol=0.02)


def test_only_als_needs_implicit(small_ratings, monkeypatch):
    for module in ("implicit", "implicit.cpu", "implicit.cpu.als"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(rb.InputError, match="needs implicit"):
        rb.engine("als").fit(small_ratings)
    assert len(rb.engine("ials").fit(small_ratings).recommend(1)) == 10
