"""The graded API's model: engine selection, training and the file format."""

import zipfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from pathlib import Path

import numpy as np

from recbook.ai316.api.request_parsing import History
from recbook.ai316.sampler.engine import MAX_LEVELS, OrdinalSampler
from recbook.ai316.sampler.posterior import Posterior
from recbook.aliases import EntityId, JsonValue
from recbook.core.engine import Engine
from recbook.core.persistence import MANIFEST, load_engine
from recbook.core.registry import engine
from recbook.data.columns import from_columns
from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.errors import InputError

COLD_START_ID = -1  # An id with no ratings, at index 0 of both id maps. The engine predicts its prior for it.
MIN_SELECTION_RATINGS, TARGET_SELECTION_RATINGS = 200, 100_000
FM_BUDGET = 100_000_000  # ratings × iterations
# The file format: the npz key of each field of `Posterior`, in field order. Never rename a key.
POSTERIOR_KEYS = (
    *("users", "items", "coupling", "weights", "cuts", "levels"),
    *("centre", "factor", "owners", "is_context", "user_counts", "item_counts"),
)


@dataclass(frozen=True)
class Model:
    """A loaded model. It is immutable, and therefore thread-safe."""

    user_map: IdMap
    item_map: IdMap
    predict_by_index: Callable[..., np.ndarray]
    kind: str
    variable_count: int

    def parse_query(self, user: EntityId, item: EntityId, variables: list[float] | None) -> tuple[int, int]:
        """Check the length of `variables`, and return the user's and the item's index. An unknown id has index 0."""
        if variables is not None and len(variables) != self.variable_count:
            raise InputError(f"variables has {len(variables)} values; the model was trained on {self.variable_count}.")
        return max(self.user_map.get(user), 0), max(self.item_map.get(item), 0)

    def build_response(
        self, user: EntityId, item: EntityId, variables: list[float] | None = None
    ) -> dict[str, JsonValue]:
        """Return the body of the response to /predict."""
        indices = np.array(self.parse_query(user, item, variables))[:, None]
        variable_rows = np.array([variables], float) if variables else None
        rating = float(self.predict_by_index(*indices, variables=variable_rows)[0])
        return {"rating": rating} if indices.all() else {"rating": rating, "source": "prior"}


def save_model(fitted_engine: Engine, path: Path) -> None:
    """Save an engine. For the sampler, save only the ids and the posterior, as an npz file."""
    if not isinstance(fitted_engine, OrdinalSampler):
        fitted_engine.save(path)
        return
    posterior, ratings = fitted_engine.posterior, fitted_engine.data
    arrays = {key: getattr(posterior, field.name) for key, field in zip(POSTERIOR_KEYS, fields(posterior), strict=True)}
    temporary_path = path.with_suffix(".partial")
    with temporary_path.open("wb") as file:
        np.savez(file, allow_pickle=False, user_ids=ratings.people.ids, item_ids=ratings.catalogue.ids, **arrays)
    temporary_path.replace(path)


def load_model(path: Path) -> Model:
    try:
        with np.load(path, allow_pickle=False) as archive:
            model = _load_engine_model(path) if MANIFEST in archive.files else _load_sampler_model(archive)
        model.build_response(COLD_START_ID, COLD_START_ID)  # Fill the engine's lazy caches before the first request.
    except Exception as error:  # Depending on the damaged byte, zipfile and numpy raise almost any type.
        raise InputError(f"{path} is not a valid model file ({error}).") from error
    return model


def _load_engine_model(path: Path) -> Model:
    fitted_engine = load_engine(path)
    ratings = fitted_engine.data
    variable_count = 0 if ratings.variables is None else ratings.variables.shape[1]
    return Model(ratings.people, ratings.catalogue, fitted_engine.predict_by_index, fitted_engine.kind, variable_count)


def _load_sampler_model(archive: np.lib.npyio.NpzFile) -> Model:
    assert archive.zip is not None
    # numpy stops reading where a damaged header tells it to, which skips the checksum.
    if damaged_member := archive.zip.testzip():
        raise zipfile.BadZipFile(f"{damaged_member} fails its checksum")
    posterior = Posterior(*(archive[key] for key in POSTERIOR_KEYS))
    user_map, item_map = IdMap("user", archive["user_ids"]), IdMap("item", archive["item_ids"])
    return Model(user_map, item_map, posterior.compute_moment, OrdinalSampler.__name__, len(archive["centre"]))


def build_ratings(history: History) -> Ratings:
    """Convert `history` to `Ratings`, with `COLD_START_ID` at index 0 of the users and of the items."""
    users, items, values = np.array(history.users), np.array(history.items), np.array(history.ratings)
    variables = None if history.variables is None else np.array(history.variables)
    ratings = from_columns(users, items, values, variables=variables, feedback="ratings")
    user_map = replace(ratings.people, ids=np.r_[COLD_START_ID, ratings.people.ids])
    item_map = replace(ratings.catalogue, ids=np.r_[COLD_START_ID, ratings.catalogue.ids])
    return replace(ratings, people=user_map, catalogue=item_map, user=ratings.user + 1, item=ratings.item + 1)


def fit_engines(ratings: Ratings) -> Iterator[Engine]:
    """Yield a fast fallback fit, which is served if the deadline passes, and then the final fit."""
    yield engine("mf", iterations=5).fit(ratings)
    iteration_cost = len(ratings) + 10 * sum(ratings.shape)
    fm = engine("fm", iterations=int(np.clip(FM_BUDGET // iteration_cost, 15, 300)))
    yield (OrdinalSampler() if is_sampler_better(ratings) else fm).fit(ratings)


def is_sampler_better(ratings: Ratings) -> bool:
    """Return whether a short fit of the sampler has a lower validation MSE than `fm`, as it does with little noise."""
    if len(np.unique(np.asarray(ratings.rating))) > MAX_LEVELS:
        return False
    if len(ratings) > TARGET_SELECTION_RATINGS:  # Subsample both users and items, so that both keep long histories.
        fraction = (TARGET_SELECTION_RATINGS / len(ratings)) ** 0.5
        rng = np.random.default_rng(0)
        user_mask, item_mask = (rng.random(count) < fraction for count in ratings.shape)
        positions = np.flatnonzero(user_mask[ratings.user] & item_mask[ratings.item])
        ratings = ratings.take(positions[: 2 * TARGET_SELECTION_RATINGS])
    if len(ratings) < MIN_SELECTION_RATINGS:
        return False
    ratings, validation_mask = ratings.compact(), np.random.default_rng(1).random(len(ratings)) < 0.1
    train, validation = ratings.take(~validation_mask), ratings.take(validation_mask)
    sampler_mse, fm_mse = (
        np.mean((candidate.fit(train).predict_by_index(validation.user, validation.item) - validation.rating) ** 2)
        for candidate in (OrdinalSampler(warmup=36, draws=24, leaps=15), engine("fm", iterations=40))
    )
    return bool(sampler_mse < fm_mse)


def compile_kernels(*, is_fallback_only: bool = False) -> None:
    """Fit and query every engine that `fit_engines` may select, so that numba's cache holds all their kernels."""
    indices = np.arange(60)
    engines = OrdinalSampler(warmup=3, draws=2, leaps=2), engine("mf", iterations=1), engine("fm", iterations=40)
    for values, candidates in ((indices % 5 + 1.0, engines), (indices / 7, engines[2:])):  # Ordinal, then continuous.
        ratings = build_ratings(History((indices // 6).tolist(), (indices % 7).tolist(), values.tolist()))
        for candidate in engines[1:2] if is_fallback_only else candidates:
            for user_indices in (ratings.user, np.zeros(1, int)):
                candidate.fit(ratings).predict_by_index(user_indices, user_indices % 2)
