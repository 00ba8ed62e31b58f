import numpy as np

from recbook.online import FixedRating


def test_user_rates_largest_unrated_id(start_environment):
    environment = start_environment(FixedRating(1, 5, rating_frequency=1.0))
    np.testing.assert_array_equal(environment.dense_ratings, [[1, 1, 5, 5, 5]])
    batches = [environment.step([[1, 4, 2]])[2] for _ in range(4)]
    actual = [(batch.item.tolist(), batch.rating.tolist()) for batch in batches]
    assert actual == [([4], [5]), ([2], [5]), ([1], [1]), ([], [])]
    assert len(start_environment(FixedRating(10, 4)).online_users) == 2
