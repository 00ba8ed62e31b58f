"""The baselines: three mean ratings, popularity and random scores."""

from functools import cached_property
from typing import override

import numpy as np

from recbook.core.engine import Engine
from recbook.core.scorer import Context
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.jit import kernel, splitmix64
from recbook.validation import check_real


@declare_engine
class _UnpersonalizedEngine(Engine):
    """An engine with one score for each item, which all users share."""

    item_scores: np.ndarray = declare_state("item_scores")

    @override
    def score(self, histories: Histories) -> np.ndarray:
        return np.tile(self.item_scores, (len(histories), 1))

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        return self.item_scores[item_indices]

    @override
    def score_unknown_pairs(self, user_indices: np.ndarray, item_indices: np.ndarray) -> np.ndarray:
        return np.where(item_indices >= 0, self.item_scores[item_indices], self.data.mean)


@declare_engine
class GlobalMean(_UnpersonalizedEngine):
    r"""Predict the mean of all ratings: the kind `global-mean`.

    Parameters
    ----------
    seed : int, default 0
        The seed of the order of equal scores.

    Notes
    -----
    With :math:`R` the set of rated pairs,

    .. math:: \hat r_{ui} = \mu = \frac{1}{|R|} \sum_{(v, j) \in R} r_{vj}

    References
    ----------
    M. D. Ekstrand, J. T. Riedl and J. A. Konstan (2011). Collaborative filtering recommender systems. Foundations and
    Trends in Human-Computer Interaction 4(2).

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = rb.engine("global-mean").fit(ratings)
    >>> engine.predict(1, 3).item() == ratings.mean
    True
    """

    predicts_ratings = True

    @override
    def learn(self, ratings: Ratings) -> None:
        self.item_scores = np.full(ratings.n_items, ratings.mean)


@declare_engine
class ItemMean(_UnpersonalizedEngine):
    r"""Predict each item's mean rating: the kind `item-mean`.

    Parameters
    ----------
    seed : int, default 0
        The seed of the order of equal scores.
    unrated : float, optional
        The prediction for an item with no ratings, which is not clipped to the data's scale. The default is the mean of
        all ratings; RecAgent uses 0.

    Notes
    -----
    With :math:`U_i` the users who rated item :math:`i`,

    .. math:: \hat r_{ui} = \frac{1}{|U_i|} \sum_{v \in U_i} r_{vi}

    References
    ----------
    M. D. Ekstrand, J. T. Riedl and J. A. Konstan (2011). Collaborative filtering recommender systems. Foundations and
    Trends in Human-Computer Interaction 4(2).

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = rb.engine("item-mean").fit(ratings)
    >>> engine.predict(1, 3).item() == engine.predict(2, 3).item()
    True
    """

    unrated: float | None = None

    predicts_ratings = True

    @override
    def validate_params(self) -> None:
        if self.unrated is not None:
            check_real("unrated", self.unrated, minimum=-np.inf)

    @override
    def learn(self, ratings: Ratings) -> None:
        fallback = ratings.mean if self.unrated is None else self.unrated
        self.item_scores = np.where(ratings.item_counts > 0, ratings.item_means, fallback)

    @override
    def score_unknown_pairs(self, user_indices: np.ndarray, item_indices: np.ndarray) -> np.ndarray:
        scores = super().score_unknown_pairs(user_indices, item_indices)
        return scores if self.unrated is None else np.where(item_indices >= 0, scores, self.unrated)

    @override
    def clip_to_scale(self, predictions: np.ndarray) -> np.ndarray:
        return super().clip_to_scale(predictions) if self.unrated is None else predictions


@declare_engine
class Popular(_UnpersonalizedEngine):
    r"""Rank items by their number of ratings, then by mean rating: the kind `popular`.

    Parameters
    ----------
    seed : int, default 0
        The seed of the order of equal scores.

    Notes
    -----
    With :math:`U_i` the users who rated item :math:`i`,

    .. math:: s_{ui} = |U_i|

    References
    ----------
    P. Cremonesi, Y. Koren and R. Turrin (2010). Performance of recommender algorithms on top-N recommendation tasks.
    RecSys.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = rb.engine("popular").fit(ratings)
    >>> engine.recommend(1, n=3)["score"].is_monotonic_decreasing
    True
    """

    @cached_property
    @override
    def tie_break_ranks(self) -> np.ndarray:
        return np.lexsort((self._draw_tie_break_ranks(), -self.data.item_means)).argsort().astype(np.int32)

    @override
    def learn(self, ratings: Ratings) -> None:
        self.item_scores = ratings.item_counts.astype(np.float32)


@declare_engine
class UserMean(Engine):
    r"""Predict each user's mean rating, or the global mean for a user with none: the kind `user-mean`.

    Parameters
    ----------
    seed : int, default 0
        The seed of the order of equal scores.

    Notes
    -----
    With :math:`I_u` the items that user :math:`u` rated,

    .. math:: \hat r_{ui} = \frac{1}{|I_u|} \sum_{j \in I_u} r_{uj}

    References
    ----------
    M. D. Ekstrand, J. T. Riedl and J. A. Konstan (2011). Collaborative filtering recommender systems. Foundations and
    Trends in Human-Computer Interaction 4(2).

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = rb.engine("user-mean").fit(ratings)
    >>> engine.recommend_for({1: 2, 3: 5}, n=2)["score"].tolist()
    [3.5, 3.5]
    """

    predicts_ratings = True

    @override
    def learn(self, ratings: Ratings) -> None:
        """Do nothing: the means are computed from the histories when they are scored."""

    @override
    def score(self, histories: Histories) -> np.ndarray:
        return np.repeat(histories.compute_means(self.data.mean)[:, None], histories.n_items, axis=1)

    @override
    def score_pairs(
        self, user_indices: np.ndarray, item_indices: np.ndarray, timestamps: Context = None, variables: Context = None
    ) -> np.ndarray:
        return self.data.user_means[user_indices]

    @override
    def score_unknown_pairs(self, user_indices: np.ndarray, item_indices: np.ndarray) -> np.ndarray:
        return np.where(user_indices >= 0, self.score_pairs(user_indices, item_indices), self.data.mean)


@declare_engine
class Random(Engine):
    r"""Rank items at random: the kind `random`.

    Parameters
    ----------
    seed : int, default 0
        The seed of the scores.

    Notes
    -----
    A score is a SplitMix64 hash of the seed, the user's index and history, and the item. So a user's list is the same
    in any batch, and

    .. math:: s_{ui} \sim \mathrm{Uniform}[0, 1)

    References
    ----------
    G. L. Steele, D. Lea and C. H. Flood (2014). Fast splittable pseudorandom number generators. OOPSLA.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> ratings = generate_ratings(users=60, items=40, ratings=900)
    >>> engine = rb.engine("random", seed=1).fit(ratings)
    >>> engine.recommend(1).equals(engine.recommend(1))
    True
    """

    item_keys: np.ndarray = declare_state("item_keys")

    @override
    def learn(self, ratings: Ratings) -> None:
        self.item_keys = np.random.default_rng(self.seed).integers(2**32, size=ratings.n_items, dtype=np.uint32)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        if ratings.n_items != earlier.n_items:
            self.learn(ratings)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        user_indices = np.full(len(histories), -1) if histories.rows is None else histories.rows.astype(np.int64)
        return _hash_scores(user_indices, *histories.csr_index[:2], self.item_keys)


@kernel
def _hash_scores(users: np.ndarray, indptr: np.ndarray, indices: np.ndarray, item_keys: np.ndarray) -> np.ndarray:
    scores = np.empty((len(users), len(item_keys)), np.float32)
    for row in range(len(users)):
        key = splitmix64(np.uint64(users[row]))
        for item in indices[indptr[row] : indptr[row + 1]]:
            key += np.uint64(item_keys[item])
        for item in range(len(item_keys)):
            scores[row, item] = np.int32(splitmix64(key + np.uint64(item_keys[item])) >> np.uint64(40)) * 2.0**-24
    return scores
