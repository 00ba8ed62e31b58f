"""Pruning of top-n selection by the norms of the item factors."""

import pandas as pd
import pytest

import recbook as rb
from recbook.algorithms.factorization import base
from recbook.data.columns import from_columns


@pytest.mark.parametrize("n", [1, 5, 200])
def test_pruning_preserves_lists(small_ratings, monkeypatch, n):
    engine = rb.engine("ials").fit(small_ratings)
    expected = engine.recommend(small_ratings.people.ids, n, exclude=[1, 3])
    monkeypatch.setattr(base, "MIN_PRUNING_SCORE_COUNT", 0)
    pd.testing.assert_frame_equal(engine.recommend(small_ratings.people.ids, n, exclude=[1, 3]), expected, atol=1e-6)


def test_pruning_preserves_popularity_prior(small_ratings, monkeypatch):
    engine = rb.engine("ials").fit(small_ratings.merge(from_columns([999], [1], [1.0])))
    expected = engine.recommend([1, 999], n=1)
    monkeypatch.setattr(base, "MIN_PRUNING_SCORE_COUNT", 0)
    pd.testing.assert_frame_equal(engine.recommend([1, 999], n=1), expected, atol=1e-6)
