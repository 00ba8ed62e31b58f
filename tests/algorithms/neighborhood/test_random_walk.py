import numpy as np
import pytest

import recbook as rb


@pytest.mark.parametrize(("alpha", "beta"), [(1, 0), (0.6, 0.4)])
def test_rp3beta_matches_transition_matrices(small_ratings, alpha, beta):
    seen = small_ratings.seen.toarray().astype(float)
    user_to_item, item_to_user = seen / seen.sum(axis=1, keepdims=True), (seen / seen.sum(axis=0)).T
    expected = item_to_user**alpha @ user_to_item**alpha / seen.sum(axis=0) ** beta
    np.fill_diagonal(expected, 0)
    actual = rb.engine("rp3beta", alpha=alpha, beta=beta).fit(small_ratings).similarities.toarray()
    np.testing.assert_allclose(actual, expected, rtol=1e-5)

    actual = rb.engine("rp3beta", alpha=alpha, beta=beta, neighbours=5).fit(small_ratings).similarities.toarray()
    assert (np.count_nonzero(actual, axis=0) <= 5).all()
    np.testing.assert_allclose(np.sort(actual, axis=0)[-5:], np.sort(expected, axis=0)[-5:], rtol=1e-5)
