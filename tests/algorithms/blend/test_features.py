import pytest

from recbook.algorithms.blend.features import _compute_item_features
from recbook.data.columns import from_columns


def test_item_features_average_logarithms_of_counts():
    ratings = from_columns([1, 2, 1, 2], ["a", "a", "b", "b"], [1, 511, 31, 31], feedback="counts")
    assert _compute_item_features(ratings)[:, 1] == pytest.approx([0, 0])  # log 2 + log 512 = 2 log 32
