"""One interface to the rankers of recbook, implicit and irspack. Each fit returns a function that scores users."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

import recbook as rb
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.errors import import_extra
from recbook.numerics.parallel import get_thread_count, limit_blas_threads

type ScoreFunction = Callable[[Histories], np.ndarray]


def fit_recbook(kind: str, train: Ratings, **params: Any) -> ScoreFunction:
    return rb.engine(kind, **params).fit(train).score


def fit_implicit_bpr(train: Ratings, **params: Any) -> ScoreFunction:
    """Fit 63 factors and implicit's bias, which have the row width of our 64 factors."""
    from implicit.cpu.bpr import BayesianPersonalizedRanking

    model = BayesianPersonalizedRanking(factors=63, num_threads=get_thread_count(), random_state=0, **params)
    with limit_blas_threads():
        model.fit(sparse.csr_matrix(train.seen), show_progress=False)
    return lambda histories: model.user_factors[histories.rows] @ model.item_factors.T


def create_implicit_cosine(train: Ratings, neighbours: int) -> Any:
    from implicit.nearest_neighbours import CosineRecommender

    model = CosineRecommender(K=neighbours + 1, num_threads=get_thread_count())  # K counts the item itself.
    model.fit(sparse.csr_matrix(train.seen), show_progress=False)
    return model


def fit_implicit_cosine(train: Ratings, neighbours: int) -> ScoreFunction:
    model = create_implicit_cosine(train, neighbours)
    return lambda histories: (histories.seen @ model.similarity).toarray()


def fit_irspack_slim(train: Ratings, max_iter: int, **params: Any) -> ScoreFunction:
    return _fit_irspack("SLIMRecommender", train, n_iter=max_iter, **params)


def fit_irspack_rp3beta(train: Ratings, neighbours: int, **params: Any) -> ScoreFunction:
    return _fit_irspack("RP3betaRecommender", train, top_k=neighbours, **params)


def _fit_irspack(class_name: str, train: Ratings, **params: Any) -> ScoreFunction:
    model_class = getattr(import_extra("irspack", "bench"), class_name)
    model = model_class(sparse.csr_matrix(train.seen), n_threads=get_thread_count(), **params).learn()
    return lambda histories: model.get_score(histories.rows)
