"""Content-based ranking: a ridge regression of each history on the columns of the item table."""

import re
from typing import ClassVar, override

import numpy as np
from scipy import sparse

from recbook.algorithms.attributes import IDENTIFIER_NAME, Column, encode_columns, select_columns
from recbook.algorithms.item_weights import LinearEngine
from recbook.core.state import declare_engine, declare_state
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.errors import NotApplicable
from recbook.numerics.dense_linalg import invert_in_place
from recbook.numerics.sparse_linalg import add_product_rows, compute_gram_matrix, multiply_dense, transpose_csr
from recbook.validation import check_real

MIN_FEATURE_ITEM_COUNT = 2  # A feature of one item relates it to no other.
MAX_DENSE_FEATURE_COUNT = 1000
WORD = re.compile(r"[^\W\d_]{2,}")


@declare_engine
class Content(LinearEngine):
    r"""Ranking by item features, which also covers items that nobody has rated: the kind `content`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    regularization : float, default 3.0
        The L2 penalty, as a multiple of the mean diagonal entry of :math:`F^\top F`. A high value gives the dot product
        of the features; a low one discounts features that are common or that repeat others.

    Attributes
    ----------
    features : scipy.sparse.csr_array, shape (n_items, feature_count)
        The matrix :math:`F`, with the most frequent features first.
    precision : scipy.sparse.csr_array, shape (feature_count, feature_count)
        The matrix :math:`P`. Beyond the first 1,000 features, it is diagonal.

    Notes
    -----
    A feature is a category, a tag, a quantile bin of a number, or a word of the title or of a text column, that at
    least two items have. The features of each column have unit norm for each item.
    With the preference weights :math:`w_u`,

    .. math:: P = (F^\top F + \lambda I)^{-1}, \qquad s_u = w_u F P F^\top

    The dislikes' total is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    M. Pazzani and D. Billsus (2007). Content-based recommendation systems. The Adaptive Web.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("content").fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    regularization: float = 3.0

    features: sparse.csr_array = declare_state("features")
    precision: sparse.csr_array = declare_state("precision")

    search: ClassVar = {"regularization": (0.1, 300.0), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_real("regularization", self.regularization, minimum=1e-3)

    @override
    def learn(self, ratings: Ratings) -> None:
        self.features = build_item_features(ratings)
        diagonal = self.features.power(2).sum(axis=0)
        penalty = self.regularization * diagonal.mean()
        gram = compute_gram_matrix(self.features[:, :MAX_DENSE_FEATURE_COUNT], np.float64)
        gram[np.diag_indices_from(gram)] += penalty
        tail = sparse.diags_array(1 / (diagonal[MAX_DENSE_FEATURE_COUNT:] + penalty))
        self.precision = sparse.block_diag([sparse.csr_array(invert_in_place(gram)), tail], "csr", np.float32)

    @override
    def score_weighted(self, weights: sparse.csr_array) -> np.ndarray:
        profiles = weights @ self.features
        coefficients = add_product_rows(profiles, self.precision, 0, np.zeros(profiles.shape, np.float32))
        return np.ascontiguousarray(multiply_dense(self.features, np.ascontiguousarray(coefficients.T)).T)

    @override
    def get_coefficients(self, source_indices: np.ndarray, item_index: int) -> np.ndarray:
        return self.features[source_indices] @ (self.features[[item_index]] @ self.precision).toarray()[0]

    @override
    def likeness(self, item: int) -> np.ndarray:
        norms = np.maximum(np.sqrt(self.features.power(2).sum(axis=1)), 1e-12)
        return self.features @ self.features[[item]].toarray()[0] / (norms * norms[item])


def build_item_features(ratings: Ratings) -> sparse.csr_array:
    """Build the items × features matrix, with the most frequent features first."""
    columns = select_columns(ratings.catalogue)
    columns |= _tokenize_other_columns(ratings.catalogue, columns)
    blocks = []
    for indicators in encode_columns(columns, MIN_FEATURE_ITEM_COUNT).values():
        blocks.append(indicators.sign() / np.sqrt(np.maximum(indicators.sign().sum(axis=0), 1)))
    if not blocks:
        raise NotApplicable(
            f"The content engine needs item features, and no two items of {ratings.name} share a value in any column. "
            "Load the data with items=, a table of categories, numbers or text."
        )
    by_feature = sparse.vstack(blocks, "csr", np.float32)
    return transpose_csr(by_feature[np.argsort(-np.diff(by_feature.indptr), kind="stable")])


def _tokenize_other_columns(id_map: IdMap, used_columns: dict[str, Column]) -> dict[str, Column]:
    """Split the title and the free text into words. Identifiers and URLs have none."""
    return {
        name: [
            tuple(WORD.findall(cell.casefold())) if isinstance(cell, str) and "://" not in cell else None
            for cell in values
        ]
        for name, values in id_map.attributes.items()
        if name not in used_columns and not IDENTIFIER_NAME.search(str(name))
    }
