"""Item-based nearest neighbors for top-n ranking."""

from typing import ClassVar, override

import numpy as np

from recbook.algorithms.sparse_weights import SparseLinearEngine
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.numerics.sparse_linalg import transpose_csr
from recbook.numerics.sparse_top_n import select_top_of_product
from recbook.validation import check_integer, check_real


@declare_engine
class ItemKnn(SparseLinearEngine):
    r"""Item-based top-n ranking by cosine similarity: the kind `knn`.

    Parameters
    ----------
    seed : int, default 0
        The random seed that breaks ties.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight.
    neighbours : int, default 100
        The number of nearest neighbors that each item keeps.
    shrinkage : float, default 30.0
        The term :math:`h` in the denominator of the cosine, which discounts items with few ratings. It halves
        the cosine of two items with :math:`h` ratings each, whatever the size of the data.

    Attributes
    ----------
    similarities : scipy.sparse.csr_array, shape (n_items, n_items)
        The similarity of each rated item (row) to each scored item (column).

    Notes
    -----
    With :math:`U_i` the users who rated item :math:`i`, :math:`N_i` its neighbors and :math:`w_{uj}` the preference
    weight, which is negative for a dislike, the score is

    .. math:: s_{ui} = \sum_{j \in N_i} w_{uj} \frac{|U_i \cap U_j|}{\sqrt{|U_i| |U_j|} + h}

    The dislikes' total is capped at 0, and a history with only dislikes also gets a popularity prior.

    References
    ----------
    M. Deshpande and G. Karypis (2004). Item-based top-N recommendation algorithms. ACM Transactions on Information
    Systems 22(1).

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("knn", neighbours=20).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    neighbours: int = 100
    shrinkage: float = 30.0

    search: ClassVar = {"neighbours": (5, 1000), "shrinkage": (0.5, 5000.0), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_integer("neighbours", self.neighbours)
        check_real("shrinkage", self.shrinkage)

    @override
    def learn(self, ratings: Ratings) -> None:
        by_item, norms = transpose_csr(ratings.seen), np.sqrt(ratings.item_counts)
        self.similarities = transpose_csr(
            select_top_of_product(
                by_item,
                ratings.seen,
                self.neighbours,
                self.tie_break_ranks,
                row_norms=norms,
                column_norms=norms,
                shrinkage=self.shrinkage,
            )
        )
