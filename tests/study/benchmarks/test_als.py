"""The ALS benchmark's loss function and stopping rule."""

import numpy as np
import pytest

from study.benchmarks import als


def test_compute_loss_matches_dense_formula(small_ratings):
    rng = np.random.default_rng(0)
    users, items = (rng.normal(size=(size, 3)) for size in small_ratings.shape)
    seen = small_ratings.seen.toarray()
    expected = ((1 + 4 * seen) * (seen - users @ items.T) ** 2).sum() + 2 * ((users**2).sum() + (items**2).sum())
    actual = als.Problem(small_ratings, 3, alpha=5, regularization=2).compute_loss(users, items)
    assert actual == pytest.approx(expected / len(small_ratings))


@pytest.mark.parametrize("name", als.LIBRARIES)
def test_every_library_stops_at_first_iteration_that_reaches_target(small_ratings, name):
    pytest.importorskip("recbook" if name == "ials" else name)
    problem, library = als.Problem(small_ratings, 64, regularization=10), als.LIBRARIES[name]
    trace = library.trace_fit(problem, {})
    losses = [problem.compute_loss(*next(trace)[1:]) for _ in range(3)]
    seconds, iterations = als.run_to_target(problem, library.trace_fit(problem, {}), (losses[1] + losses[2]) / 2)
    assert (np.isfinite(seconds), iterations) == (True, 3)
    assert als.run_to_target(problem, library.trace_fit(problem, {}), 0, timeout=0) == (np.inf, 1)
