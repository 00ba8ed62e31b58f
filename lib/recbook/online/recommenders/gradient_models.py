"""RecLab's models that are trained by gradient descent.

The engines rescale the ratings and have their own schedules, so RecLab's default values do not suit them. An omitted
parameter has the engine's default.
"""

from collections.abc import Mapping
from typing import Any

from recbook.core.engine import Engine
from recbook.core.registry import engine as make_engine
from recbook.online.recommenders.adapter import EnginePredictRecommender, check_unsupported


def _create_engine(kind: str, arguments: Mapping[str, Any], **argument_names: str) -> Engine:
    """Create an engine. `argument_names` maps each of its parameters to RecLab's name."""
    params = {param: arguments[name] for param, name in argument_names.items() if arguments[name] is not None}
    return make_engine(kind, **params)


class Autorec(EnginePredictRecommender):
    """The `autorec` engine under RecLab's name. An omitted parameter has the engine's default.

    Parameters
    ----------
    num_users, num_items : int, optional
        Limits on the size of the environment.
    hidden_neuron, lambda_value, train_epoch, batch_size : optional
        The engine's `hidden_units`, `regularization`, `epochs` and `batch_size`.
    optimizer_method : {"Adam"}, optional
        The optimizer.
    grad_clip : bool, default=False
        Must be False.
    base_lr : float, optional
        The engine's `learning_rate`.
    lr_decay : None
        Not supported.
    dropout : float, optional
        The fraction of the input ratings that each batch omits.
    random_seed : int, default=0
        The random seed.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(
        self,
        num_users: int | None = None,
        num_items: int | None = None,
        hidden_neuron: int | None = None,
        lambda_value: float | None = None,
        train_epoch: int | None = None,
        batch_size: int | None = None,
        optimizer_method: str | None = None,
        grad_clip: bool = False,
        base_lr: float | None = None,
        lr_decay: None = None,
        dropout: float | None = None,
        random_seed: int = 0,
        **kwargs: object,
    ) -> None:
        arguments, reason = locals(), "autorec uses Adam with a fixed schedule and no gradient clipping"
        check_unsupported(arguments, reason, optimizer_method="Adam", grad_clip=False, lr_decay=None)
        engine = _create_engine(
            "autorec",
            arguments,
            hidden_units="hidden_neuron",
            regularization="lambda_value",
            epochs="train_epoch",
            batch_size="batch_size",
            learning_rate="base_lr",
            dropout="dropout",
        )
        super().__init__(engine, random_seed, arguments, ("num_users", "num_items"))


class Cfnade(EnginePredictRecommender):
    """The `cf-nade` engine under RecLab's name. An omitted parameter has the engine's default.

    Parameters
    ----------
    num_users, num_items : int, optional
        Limits on the size of the environment.
    batch_size, train_epoch : int, optional
        The engine's `batch_size` and `epochs`.
    rating_bucket : int, default=5
        Must be 5. The levels span the range of the ratings.
    hidden_dim, learning_rate : optional
        The engine's `hidden_units` and `learning_rate`.
    normalized_layer : bool, default=False
        Must be False.
    random_seed : int, default=0
        The random seed.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(
        self,
        num_users: int | None = None,
        num_items: int | None = None,
        batch_size: int | None = None,
        train_epoch: int | None = None,
        rating_bucket: int = 5,
        hidden_dim: int | None = None,
        learning_rate: float | None = None,
        normalized_layer: bool = False,
        random_seed: int = 0,
        **kwargs: object,
    ) -> None:
        arguments = locals()
        check_unsupported(arguments, "the layers of cf-nade are fixed", rating_bucket=5, normalized_layer=False)
        engine = _create_engine(
            "cf-nade",
            arguments,
            batch_size="batch_size",
            epochs="train_epoch",
            hidden_units="hidden_dim",
            learning_rate="learning_rate",
        )
        super().__init__(engine, random_seed, arguments, ("num_users", "num_items"))


class Llorma(EnginePredictRecommender):
    """The `llorma` engine under RecLab's name. An omitted parameter has the engine's default.

    Parameters
    ----------
    max_user, max_item : int, optional
        Limits on the size of the environment.
    n_anchor, pre_rank : int, optional
        The engine's `anchors` and `prefit_factors`.
    pre_learning_rate, pre_lambda_val, pre_train_steps : None
        Not supported: the first factorization has a fixed schedule.
    rank, learning_rate, lambda_val, train_steps : optional
        The engine's `factors`, `learning_rate`, `regularization` (per rating) and `epochs`.
    batch_size : int, optional
        Must be 1.
    use_cache : bool, default=False
        Must be False.
    result_path, kernel_fun : None
        Not supported.
    random_seed : int, default=0
        The random seed.
    **kwargs
        `exploration`, as in `EngineRec`, or a strategy, as in `PredictRecommender`.
    """

    def __init__(
        self,
        max_user: int | None = None,
        max_item: int | None = None,
        n_anchor: int | None = None,
        pre_rank: int | None = None,
        pre_learning_rate: None = None,
        pre_lambda_val: None = None,
        pre_train_steps: None = None,
        rank: int | None = None,
        learning_rate: float | None = None,
        lambda_val: float | None = None,
        train_steps: int | None = None,
        batch_size: int | None = None,
        use_cache: bool = False,
        result_path: None = None,
        kernel_fun: None = None,
        random_seed: int = 0,
        **kwargs: object,
    ) -> None:
        arguments, reason = locals(), "the first factorization of llorma has a fixed schedule"
        check_unsupported(arguments, reason, pre_learning_rate=None, pre_lambda_val=None, pre_train_steps=None)
        check_unsupported(arguments, "llorma takes a gradient step for each rating", batch_size=1)
        check_unsupported(arguments, "llorma writes no files", use_cache=False, result_path=None)
        check_unsupported(arguments, "the kernel of llorma is fixed", kernel_fun=None)
        engine = _create_engine(
            "llorma",
            arguments,
            anchors="n_anchor",
            prefit_factors="pre_rank",
            factors="rank",
            learning_rate="learning_rate",
            regularization="lambda_val",
            epochs="train_steps",
        )
        super().__init__(engine, random_seed, arguments, ("max_user", "max_item"))
