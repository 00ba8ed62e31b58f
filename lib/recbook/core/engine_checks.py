"""Engine checks: the invariants of every engine, tested on a small synthetic data set.

The docstring of each function in `CHECKS` states its invariant, and is what `check_engine` reports.
"""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from recbook.core.engine import Engine
from recbook.core.persistence import load_engine
from recbook.data.columns import from_columns
from recbook.data.ratings import Ratings
from recbook.data.synthetic import generate_ratings
from recbook.errors import InputError

LIST_LENGTH = 5


def check_engine(engine: Engine) -> list[str]:
    """Check that an engine satisfies the invariants that evaluation and serving rely on.

    Parameters
    ----------
    engine : Engine
        The engine to check. It is unchanged, because the checks fit clones of it.

    Returns
    -------
    list of str
        The invariants that were checked.

    Raises
    ------
    AssertionError
        If an invariant is violated. The message states the first such invariant.
    InputError
        If `engine` is not an instance of `Engine`.

    Examples
    --------
    >>> import recbook as rb
    >>> rb.check_engine(rb.engine("popular"))[-1]
    'A saved and loaded engine returns the same lists.'
    """
    if not isinstance(engine, Engine):
        raise InputError(f"engine must be an Engine instance, such as MyEngine(); got {engine!r}.")
    ratings = generate_ratings(users=60, items=40, ratings=900)
    fitted = engine.clone_unfitted().fit(ratings)
    for check in CHECKS:
        message = f"{engine.kind} violates an invariant: {check.__doc__}"
        try:
            is_satisfied = check(fitted, ratings)
        except Exception as error:
            raise AssertionError(f"{message} It raised {error!r}") from error
        if not is_satisfied:
            raise AssertionError(message)
    return [str(check.__doc__) for check in CHECKS]


def _recommend_to_all(engine: Engine) -> pd.DataFrame:
    return engine.recommend(engine.data.people.ids, n=LIST_LENGTH)


def _has_valid_lists(engine: Engine, ratings: Ratings) -> bool:
    """Lists have n items in descending order of finite scores, with no duplicate and no rated item."""
    lists = _recommend_to_all(engine)
    return bool(
        len(lists) == LIST_LENGTH * ratings.n_users
        and np.isfinite(lists["score"]).all()
        and lists.groupby("user")["score"].is_monotonic_decreasing.all()
        and not lists.duplicated(["user", "item"]).any()
        and lists.merge(ratings.to_frame(), on=["user", "item"]).empty
    )


def _preserves_ratings(engine: Engine, ratings: Ratings) -> bool:
    """Fitting and scoring do not modify the ratings."""
    rebuilt = ratings.take(np.arange(len(ratings)))
    return (ratings.stars != rebuilt.stars).nnz == (ratings.seen != rebuilt.seen).nnz == 0


def _is_batch_invariant(engine: Engine, ratings: Ratings) -> bool:
    """A user's scores do not depend on the other users in the batch."""
    user_indices = [0, 7, ratings.n_users - 1]
    batch_scores = engine.score_block(ratings.histories)[user_indices]
    single_scores = [engine.score_block(ratings.histories.take(np.array([index])))[0] for index in user_indices]
    return np.allclose(single_scores, batch_scores, rtol=1e-4, atol=1e-5)


def _is_deterministic(engine: Engine, ratings: Ratings) -> bool:
    """The same seed and data give the same lists."""
    return _recommend_to_all(engine.clone_unfitted().fit(ratings)).equals(_recommend_to_all(engine))


def _supports_cold_start(engine: Engine, ratings: Ratings) -> bool:
    """A cold-start user, who is not in the data (histories.rows is None), gets n unrated items."""
    liked = ratings.catalogue.ids[:3]
    items = engine.recommend_for(liked, n=LIST_LENGTH)["item"]
    return len(items) == LIST_LENGTH and not items.isin(liked).any()


def _supports_degenerate_data(engine: Engine, ratings: Ratings) -> bool:
    """Lists are returned when a user or an item has no ratings, and when all ratings are equal."""
    with_empty_rows = ratings.take((ratings.user != 0) & (ratings.item != 0))
    constant = from_columns([1, 1, 2, 2, 3], [1, 2, 2, 3, 4], [3.0] * 5, [1, 2, 3, 4, 5])
    constant = replace(constant, catalogue=replace(constant.catalogue, attributes={"genres": [("Drama",)] * 4}))
    return all(len(_recommend_to_all(engine.clone_unfitted().fit(data))) for data in (with_empty_rows, constant))


def _supports_updates(engine: Engine, ratings: Ratings) -> bool:
    """An update adds new users and items."""
    new_ratings = from_columns([0, 0], [0, int(ratings.catalogue.ids[0])], [5.0, 4.0])
    items = engine.clone_unfitted().fit(ratings).update(new_ratings).recommend(0, n=LIST_LENGTH)["item"]
    return len(items) == LIST_LENGTH and not items.isin(new_ratings.catalogue.ids).any()


def _has_consistent_predictions(engine: Engine, ratings: Ratings) -> bool:
    """If the scores are ratings, predictions equal the scores clipped to the data's scale."""
    if not engine.has_rating_scores:
        return True
    lists = _recommend_to_all(engine)
    return np.allclose(engine.predict(lists["user"], lists["item"]), lists["score"].clip(*ratings.scale), atol=1e-3)


def _has_additive_contributions(engine: Engine, ratings: Ratings) -> bool:
    """If the engine defines contributions, they sum to the score."""
    if type(engine).contributions is Engine.contributions:
        return True
    lists = _recommend_to_all(engine).head(10)
    totals = [engine.explain(user, item)["contribution"].sum() for user, item in lists[["user", "item"]].to_numpy()]
    return np.allclose(totals, lists["score"], rtol=1e-4, atol=1e-5)


def _supports_saving(engine: Engine, ratings: Ratings) -> bool:
    """A saved and loaded engine returns the same lists."""
    with TemporaryDirectory() as directory:
        path = Path(directory) / "engine"
        engine.save(path)
        return _recommend_to_all(load_engine(path)).equals(_recommend_to_all(engine))


CHECKS: list[Callable[[Engine, Ratings], bool]] = [
    _has_valid_lists,
    _preserves_ratings,
    _is_batch_invariant,
    _is_deterministic,
    _supports_cold_start,
    _supports_degenerate_data,
    _supports_updates,
    _has_consistent_predictions,
    _has_additive_contributions,
    _supports_saving,
]
