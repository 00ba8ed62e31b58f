"""The registry of built-in engines. To add one, add its kind to `KINDS`."""

from __future__ import annotations

import importlib
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from recbook.core.state import get_param_names
from recbook.errors import InputError
from recbook.validation import check_choice

if TYPE_CHECKING:
    from recbook.core.engine import Engine


class EngineKind(NamedTuple):
    """A built-in engine: the path of its class below `recbook`, which is imported on first use, and when to use it."""

    class_path: str
    description: str


KINDS = {
    "global-mean": EngineKind(
        "algorithms.baselines.GlobalMean", "The simplest rating baseline: the mean of all ratings."
    ),
    "user-mean": EngineKind("algorithms.baselines.UserMean", "A rating baseline: each user's mean rating."),
    "item-mean": EngineKind("algorithms.baselines.ItemMean", "A rating baseline: each item's mean rating."),
    "random": EngineKind("algorithms.baselines.Random", "The simplest ranking baseline."),
    "popular": EngineKind(
        "algorithms.baselines.Popular", "The main ranking baseline, and the list for a cold-start user."
    ),
    "user": EngineKind(
        "algorithms.neighborhood.user_rating.UserNeighbors", "User-based nearest neighbors, the textbook method."
    ),
    "item": EngineKind(
        "algorithms.neighborhood.item_rating.ItemNeighbors", "Item-based nearest neighbors, the counterpart of user."
    ),
    "mf": EngineKind(
        "algorithms.factorization.mf.MatrixFactorization", "Biased matrix factorization of explicit ratings."
    ),
    "als": EngineKind(
        "algorithms.factorization.als.ImplicitAls", "The classic ranking baseline, fitted by the implicit library."
    ),
    "fm": EngineKind(
        "algorithms.fm.engine.FactorizationMachine",
        "The most accurate ratings, with standard deviations; uses timestamps and attributes.",
    ),
    "llorma": EngineKind(
        "algorithms.factorization.llorma.Llorma", "Rating prediction by a mixture of local factorizations."
    ),
    "knn": EngineKind(
        "algorithms.neighborhood.item_ranking.ItemKnn",
        "Fast, explainable ranking in little memory, for a catalog of any size.",
    ),
    "ease": EngineKind(
        "algorithms.linear.ease.Ease",
        "The first ranker to try: accurate and explainable.",
    ),
    "sparse-ease": EngineKind(
        "algorithms.linear.sparse_ease.SparseEase",
        "The first ranker to try on a large, sparse catalog: time and memory grow with the ratings.",
    ),
    "ials": EngineKind(
        "algorithms.factorization.ials.FastImplicitAls", "Accurate ranking for many users and items: a faster als."
    ),
    "slim": EngineKind(
        "algorithms.linear.slim.Slim", "A sparse, explainable item-item regression: the classic elastic net baseline."
    ),
    "rp3beta": EngineKind(
        "algorithms.neighborhood.random_walk.Rp3Beta",
        "As fast as knn, and more accurate on sparse data: a three-step random walk.",
    ),
    "bpr": EngineKind(
        "algorithms.factorization.bpr.Bpr", "Matrix factorization with a pairwise ranking loss, a common baseline."
    ),
    "content": EngineKind(
        "algorithms.content.Content", "Ranks items that nobody has rated, from the columns of the item table."
    ),
    "sequence": EngineKind(
        "algorithms.linear.sequence.Sequence", "Next-item prediction, when the order of the ratings matters."
    ),
    "blend": EngineKind(
        "algorithms.blend.engine.Blend",
        "The most accurate ranker, at a few seconds a fit; task='next' predicts the next item.",
    ),
    "transformer": EngineKind(
        "algorithms.neural.transformer.Transformer", "Next-item prediction by self-attention; needs torch."
    ),
    "autorec": EngineKind("algorithms.neural.autorec.AutoRec", "Ratings from an autoencoder; needs torch."),
    "cf-nade": EngineKind("algorithms.neural.cf_nade.CfNade", "Ratings from an autoregressive network; needs torch."),
}
_KIND_BY_CLASS_NAME = {record.class_path.rpartition(".")[2]: kind for kind, record in KINDS.items()}
# The engines of higher layers. They have no kind, so saved files name their class.
UNLISTED_CLASS_PATHS = {
    "GroupMeans": "online.recommenders.group_means.GroupMeans",
    "CosineNeighbors": "online.engines.cosine_neighbors.CosineNeighbors",
    "RatingEase": "online.engines.rating_ease.RatingEase",
    "OrdinalSampler": "ai316.sampler.engine.OrdinalSampler",
}


def get_engine_class(kind: str) -> type[Engine]:
    """Import and return the class of a built-in `kind`."""
    check_choice("engine", kind, KINDS)
    return import_class(KINDS[kind].class_path)


def import_class(class_path: str) -> type[Engine]:
    """Import a class by its path below `recbook`."""
    module_path, _, name = class_path.rpartition(".")
    return getattr(importlib.import_module(f"recbook.{module_path}"), name)


def find_kind(engine_class: type) -> str | None:
    """Return the kind whose class is exactly `engine_class`, or None."""
    kind = _KIND_BY_CLASS_NAME.get(engine_class.__name__)
    return kind if kind and get_engine_class(kind) is engine_class else None


def check_param_names(kind: str, names: Iterable[str]) -> None:
    """Raise `InputError` unless the built-in `kind` has a parameter for each of `names`."""
    valid_names = get_param_names(get_engine_class(kind))
    if unknown_names := [name for name in names if name not in valid_names]:
        raise InputError(
            f"The {kind} engine has no parameter {unknown_names[0]!r}. Choose from: {', '.join(valid_names)}."
        )


def engine(kind: str, **params: object) -> Engine:
    """Create an unfitted built-in engine.

    Parameters
    ----------
    kind : str
        The engine's name, such as `"ease"`. `recbook.engines()` lists the names.
    **params
        The parameters of that kind. Every kind takes `seed`.

    Returns
    -------
    Engine
        The unfitted engine.

    Raises
    ------
    InputError
        If `kind` or a parameter's name is unknown, or a parameter's value is invalid.

    Examples
    --------
    >>> import recbook as rb
    >>> rb.engine("popular", seed=1)
    popular(seed=1)
    """
    check_param_names(kind, params)
    return get_engine_class(kind)(**params)  # type: ignore[arg-type]


class KindDescriptions(dict[str, str]):
    """A dict of descriptions by kind, which prints as a table."""

    def __repr__(self) -> str:
        return "\n".join(f"{kind:<12} {description}" for kind, description in self.items())


def engines() -> KindDescriptions:
    """List the built-in engines.

    Returns
    -------
    dict
        For each kind that `recbook.engine` takes, one line on when to use it.
    """
    return KindDescriptions({kind: record.description for kind, record in KINDS.items()})
