"""`LibFM`: the `fm` engine under RecLab's name."""

from typing import override

from recbook.core.registry import engine as make_engine
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.online.exploration import Greedy
from recbook.online.observations import get_contexts, get_feature_matrix
from recbook.online.recommenders.adapter import EnginePredictRecommender, check_unsupported

DEFAULT_REGULARIZATION, DEFAULT_LEARNING_RATE = 3.0, 0.1


class LibFM(EnginePredictRecommender):
    """The `fm` engine on the ids, the features and the contexts, with RecLab's parameter names.

    A feature adds to the bias and the factors of its user or item, with a vector for each of up to 12 quantile bins.
    A context value has a global slope, and one for each user and each item.

    Parameters
    ----------
    max_num_users, max_num_items : int, optional
        Limits on the size of the environment. Without them, the model grows as users and items arrive.
    method : {"sgd", "als", "mcmc"}, default="sgd"
        The training method.
    num_two_way_factors : int, default=8
        The number of latent factors.
    learning_rate : float, optional
        The step size of "sgd", 0.1 by default.
    reg : float, optional
        The regularization of "sgd" and "als", 3 by default. With RecLab's default of 0, "als" overfits severely.
    init_stdev : float, default=0.1
        The standard deviation of the initial factors.
    num_iter : int, default=100
        The number of iterations of the first fit.
    seed : int, default=0
        The random seed.
    update_iterations : int, default=1
        The number of iterations after each step.
    exploration : str or Greedy, default="greedy"
        The exploration strategy, as in `EngineRec`.
    num_user_features, num_item_features, num_rating_features : int, optional
        The expected lengths of the features and of the contexts. By default, any length is accepted.
    use_global_bias, use_one_way : bool, default=True
        Must be True.
    bias_reg, one_way_reg, two_way_reg : float, optional
        Each defaults to `reg`, and all three must be equal.
    **kwargs
        A strategy, as in `PredictRecommender`.

    Raises
    ------
    InputError
        If a parameter is out of range or does not apply to `method`, or the environment conflicts with a parameter.
    """

    def __init__(
        self,
        max_num_users: int | None = None,
        max_num_items: int | None = None,
        method: str = "sgd",
        num_two_way_factors: int = 8,
        learning_rate: float | None = None,
        reg: float | None = None,
        init_stdev: float = 0.1,
        num_iter: int = 100,
        seed: int = 0,
        *,
        update_iterations: int = 1,
        exploration: str | Greedy = "greedy",
        num_user_features: int | None = None,
        num_item_features: int | None = None,
        num_rating_features: int | None = None,
        use_global_bias: bool = True,
        use_one_way: bool = True,
        bias_reg: float | None = None,
        one_way_reg: float | None = None,
        two_way_reg: float | None = None,
        **kwargs: object,
    ) -> None:
        arguments = locals()
        check_unsupported(arguments, "fm always has biases", use_global_bias=True, use_one_way=True)
        default_penalty = DEFAULT_REGULARIZATION if reg is None and method != "mcmc" else reg
        penalties = [default_penalty if value is None else value for value in (bias_reg, one_way_reg, two_way_reg)]
        if penalties.count(penalties[0]) != len(penalties):
            raise InputError(f"bias_reg, one_way_reg and two_way_reg must be equal; got {penalties}. Pass only reg.")
        engine = make_engine(
            "fm",
            method=method,
            factors=num_two_way_factors,
            learning_rate=DEFAULT_LEARNING_RATE if learning_rate is None and method == "sgd" else learning_rate,
            regularization=penalties[0],
            init_stdev=init_stdev,
            iterations=num_iter,
            update_iterations=update_iterations,
            likelihood="gaussian",
            features=(),
        )
        super().__init__(engine, seed, arguments, ("max_num_users", "max_num_items"))

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        # Without features, attributes such as genres stay unused, as in RecLab.
        user_length, item_length, context_length = _measure_vector_lengths(ratings).values()
        lengths = {"attributes": user_length + item_length, "variables": context_length}
        groups = tuple(group for group, length in lengths.items() if length)
        self._unfitted_engine = self._unfitted_engine.clone_unfitted(features=groups)
        super().initialize_model(ratings)

    @override
    def check_ratings(self, ratings: Ratings) -> None:
        super().check_ratings(ratings)
        for name, length in _measure_vector_lengths(ratings).items():
            expected = self._hyperparameters[name]
            if len(ratings) and expected not in (None, length):
                raise InputError(f"{name} is {expected!r}, but the environment has {length}. Correct it, or omit it.")


def _measure_vector_lengths(ratings: Ratings) -> dict[str, int]:
    return {
        "num_user_features": get_feature_matrix(ratings.people).shape[1],
        "num_item_features": get_feature_matrix(ratings.catalogue).shape[1],
        "num_rating_features": get_contexts(ratings).shape[1],
    }
