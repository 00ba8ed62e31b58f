import pytest

import recbook as rb
from recbook.data.columns import from_columns


def test_knn_matches_formula():
    engine = rb.engine("knn", shrinkage=1).fit(from_columns([1, 1, 2, 2, 3, 3, 4], list("ababacb")))
    expected = [2 / (3 + 1), 0]  # Items a and b have 3 users each, and 2 in common. Items b and c have none.
    assert engine.recommend(4)["score"].tolist() == pytest.approx(expected)
