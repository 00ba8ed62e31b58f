"""RecLab's neighborhood and linear models, with its formulas and its defaults."""

from recbook.core.registry import engine as make_engine
from recbook.online.engines.cosine_neighbors import CosineNeighbors
from recbook.online.engines.rating_ease import RatingEase
from recbook.online.recommenders.adapter import EnginePredictRecommender
from recbook.validation import check_boolean, check_real


class KNNRecommender(EnginePredictRecommender):
    """The `CosineNeighbors` engine under RecLab's name.

    Parameters
    ----------
    shrinkage : float, default=0
        A constant in the denominator of the cosine.
    neighborhood_size : int, default=40
        The maximum number of neighbors.
    user_based : bool, default=True
        Whether the neighbors are users instead of items.
    use_content : bool, default=True
        Whether the cosine includes the neighbors' features.
    use_means : bool, default=True
        Whether ratings are centered on each neighbor's mean.
    seed : int, default=0
        The seed of the exploration and of tie-breaking.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(
        self,
        shrinkage: float = 0,
        neighborhood_size: int = 40,
        user_based: bool = True,
        use_content: bool = True,
        use_means: bool = True,
        *,
        seed: int = 0,
        **kwargs: object,
    ) -> None:
        arguments = locals()
        engine = CosineNeighbors(
            shrinkage=shrinkage,
            neighborhood_size=neighborhood_size,
            user_based=user_based,
            use_content=use_content,
            use_means=use_means,
        )
        super().__init__(engine, seed, arguments)


class EASE(EnginePredictRecommender):
    """The `RatingEase` engine under RecLab's name. Its scores are not ratings.

    Parameters
    ----------
    binarize : bool, default=False
        Whether the fit replaces every rating with 1.
    lam : float, default=1.0
        The L2 penalty.
    seed : int, default=0
        The seed of the exploration and of tie-breaking.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(self, binarize: bool = False, lam: float = 1.0, seed: int = 0, **kwargs: object) -> None:
        arguments = locals()
        engine = RatingEase(regularization=check_real("lam", lam, minimum=1e-9), binarize=binarize)
        super().__init__(engine, seed, arguments)


class SLIM(EnginePredictRecommender):
    """The `slim` engine under RecLab's name. Its scores are not ratings.

    Parameters
    ----------
    binarize : bool, default=False
        Whether every rating is replaced with 1. RecLab does this only in the fit, and recbook also in the scores.
    alpha : float, default=1.0
        The total penalty.
    l1_ratio : float, default=0.1
        The fraction of the penalty that is L1.
    positive : bool, default=True
        Whether the coefficients are non-negative.
    max_iter : int, default=100
        The maximum number of iterations for each item.
    tol : float, default=1e-4
        The relative change of the coefficients at which the iterations stop.
    seed : int, default=0
        The seed of the exploration and of tie-breaking.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(
        self,
        binarize: bool = False,
        alpha: float = 1.0,
        l1_ratio: float = 0.1,
        positive: bool = True,
        max_iter: int = 100,
        tol: float = 1e-4,
        seed: int = 0,
        **kwargs: object,
    ) -> None:
        arguments = locals()
        params = {name: arguments[name] for name in ("alpha", "l1_ratio", "positive", "max_iter", "tol")}
        engine = make_engine("slim", binary=check_boolean("binarize", binarize), raw_ratings=not binarize, **params)
        super().__init__(engine, seed, arguments)
