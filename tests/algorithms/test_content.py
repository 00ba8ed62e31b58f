import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.algorithms import content

IS_EVEN = np.arange(40) % 2 == 0
FILLER = "and then a long sentence with more than eight words about number"
COLUMNS = {
    "brand": np.where(IS_EVEN, "acme", "zenith"),
    "tags": np.where(IS_EVEN, "red|all", "blue|all"),
    "price": np.where(IS_EVEN, 5.0, 90.0),
    "title": [f"{'Space' if is_even else 'Garden'} {index}" for index, is_even in enumerate(IS_EVEN)],
    "summary": [f"{'Café' if is_even else 'Tea'} {FILLER} {index}" for index, is_even in enumerate(IS_EVEN)],
}


def load_with_items(**columns):
    """Users 0 and 1 rate even and odd items below 10. Items 10 to 39 have no rating."""
    frame = pd.DataFrame({"user": np.arange(10) % 2, "item": np.arange(10)})
    return rb.load(frame, items=pd.DataFrame({"item": np.arange(40), **columns}), include_unrated=True)


@pytest.mark.parametrize("name", COLUMNS)
def test_content_ranks_unrated_items_by_each_column_type(name):
    engine = rb.engine("content").fit(load_with_items(**{name: COLUMNS[name]}))
    lists = engine.recommend([0, 1], n=15)
    assert (lists["item"] % 2 == lists["user"]).all() and (lists["item"] >= 10).all()
    assert (engine.recommend_for([21])["item"] % 2 == 1).all()
    assert (engine.similar_items(20)["item"] % 2 == 0).all()


def test_content_without_shared_features_is_not_applicable():
    urls = [f"https://shop.example/item/{index}" for index in range(40)]
    for data in (load_with_items(url=urls), rb.load(pd.DataFrame({"user": [1, 2], "item": [1, 2]}))):
        with pytest.raises(rb.NotApplicable, match="items="):
            rb.engine("content").fit(data)


@pytest.mark.parametrize("dense_count", [1000, 5])
def test_content_matches_formula(small_ratings, monkeypatch, dense_count):
    monkeypatch.setattr(content, "MAX_DENSE_FEATURE_COUNT", dense_count)
    engine = rb.engine("content", binary=True, regularization=2).fit(small_ratings)
    features = engine.features.toarray().astype(float)
    gram = features.T @ features
    penalized_diagonal = np.diag(gram) + 2 * np.diag(gram).mean()
    gram[dense_count:] = gram[:, dense_count:] = 0
    np.fill_diagonal(gram, penalized_diagonal)
    expected = small_ratings.seen @ features @ np.linalg.solve(gram, features.T)
    np.testing.assert_allclose(engine.score_block(small_ratings.histories), expected, atol=1e-5)


def test_content_beats_random_on_cold_items(ml100k):
    table = rb.compare(ml100k, ["content", "random"], "cold-item", metrics="NDCG@10", resamples=10).table
    assert table.loc["content", "NDCG@10"] > 2 * table.loc["random", "NDCG@10"]
