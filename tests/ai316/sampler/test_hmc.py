import numpy as np
from scipy.stats import norm

from recbook.ai316.sampler.hmc import compute_probit_gradients


def test_probit_gradients_match_scipy():
    upper, lower = np.array([[-5, -1e6], [-1, -2], [0.3, -0.2], [2, 1], [4, -30], [0.1, 0], [9, -9], [1e6, 12]]).T
    probabilities = np.where(lower > 0, norm.sf(lower) - norm.sf(upper), norm.cdf(upper) - norm.cdf(lower))
    expected = norm.pdf(upper) / probabilities, -norm.pdf(lower) / probabilities
    actual = upper.astype(np.float32), lower.astype(np.float32)
    compute_probit_gradients(*actual)
    np.testing.assert_allclose(actual, expected, rtol=0.01, atol=1e-6)
