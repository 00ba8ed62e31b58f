import numpy as np
import pytest

import recbook as rb


@pytest.mark.parametrize("kind", rb.engines())
def test_built_in_engine_passes_all_checks(kind, create_quick_engine):
    assert len(rb.check_engine(create_quick_engine(kind))) == 10


class UnseededEngine(rb.Engine):
    def learn(self, ratings):
        self.noise = np.random.default_rng().random(ratings.n_items)

    def score(self, histories):
        return np.tile(self.noise, (len(histories), 1))


class KnownUsersOnlyEngine(rb.Engine):
    def learn(self, ratings):
        self.rating_matrix = ratings.stars.toarray()[:, ::-1]

    def score(self, histories):
        return self.rating_matrix[histories.rows]


@pytest.mark.parametrize(
    ("engine", "invariant"), [(UnseededEngine(), "same seed"), (KnownUsersOnlyEngine(), "not in the data")]
)
def test_check_engine_names_violated_invariant(engine, invariant):
    with pytest.raises(AssertionError, match=invariant):
        rb.check_engine(engine)
