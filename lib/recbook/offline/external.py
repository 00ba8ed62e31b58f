"""Another library's output, as a frame of lists or of predictions, aligned with one split."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.id_map import IdMap
from recbook.data.readers.column_names import RATING_NAMES, is_conventional_name, normalize_name
from recbook.data.readers.frames import convert_to_pandas, is_frame
from recbook.data.splits import Split
from recbook.errors import InputError
from recbook.offline.membership import find_members

PREDICTION_NAMES = ("prediction predictions predicted predictedrating pred ypred est estimate", "score rating")
ORDER_NAMES = ("rank", "score", *PREDICTION_NAMES)


@dataclass(frozen=True)
class ExternalLists:
    """Every user's list, best first, in CSR form. An item that is not in the catalog has the index -1."""

    indptr: np.ndarray
    items: np.ndarray
    description: str

    @property
    def max_length(self) -> int:
        return int(np.diff(self.indptr).max())

    def take(self, user_indices: np.ndarray) -> np.ndarray:
        """Return the lists of these users, one in each row. -1 pads a short list."""
        starts, stops = self.indptr[user_indices, None], self.indptr[user_indices + 1, None]
        entries = starts + np.arange(max((stops - starts).max(), 1))
        return np.where(entries < stops, self.items.take(entries, mode="clip"), -1)


@dataclass(frozen=True)
class ExternalPredictions:
    """The prediction of each test rating."""

    values: np.ndarray
    description: str


def is_external(spec: object) -> bool:
    """Return whether `spec` is a frame, or a list of frames."""
    return is_frame(spec) or (isinstance(spec, list | tuple) and len(spec) > 0 and all(map(is_frame, spec)))


def divide_by_split(label: str, spec: Any, splits: list[Split], needs_predictions: bool) -> list[pd.DataFrame]:
    """Return one frame for each split, from a list of frames or by the column `split`."""
    frames = [convert_to_pandas(frame) for frame in ([spec] if is_frame(spec) else spec)]
    if is_frame(spec) and "split" in frames[0]:
        indices = pd.to_numeric(frames[0]["split"], errors="coerce")
        distinct_indices = set(indices.unique().tolist())
        if distinct_indices != set(range(len(splits))):
            raise InputError(
                f"The split column of {label} must hold 0 to {len(splits) - 1}; got {sorted(distinct_indices)[:20]}."
            )
        return [frames[0][indices == index] for index in range(len(splits))]
    if is_frame(spec) and needs_predictions and len(splits) > 1:
        test_pairs = pd.concat(split.test.to_frame()[["user", "item"]] for split in splits)
        if not test_pairs.duplicated().any():
            return frames * len(splits)  # Out-of-fold predictions: each pair belongs to one fold.
    if len(frames) != len(splits):
        raise InputError(
            f"{label} must have one frame for each of the {len(splits)} splits, because one split's training ratings "
            f"are another's test ratings; got {len(frames)}. Pass a list of frames, or add a split column, from 0."
        )
    return frames


def _find_column(label: str, frame: pd.DataFrame, role: str, names: tuple[str, ...]) -> pd.Series:
    """Return the column with the first of the conventional `names`."""
    frame_names = list(map(normalize_name, frame.columns))
    for name in " ".join(names).split():
        if name in frame_names:
            return frame.iloc[:, frame_names.index(name)]
    raise InputError(f"The frame {label} must have a column named {role}; got {list(frame.columns)}.")


def _encode_ids(label: str, frame: pd.DataFrame, id_map: IdMap) -> np.ndarray:
    """Return the index of each row's id. Each unknown id gets its own negative number."""
    role = id_map.entity_type
    codes, ids = pd.factorize(_find_column(label, frame, role, RATING_NAMES[role]))
    if (codes < 0).any():
        raise InputError(f"The {role} column of {label} must have no missing id; got {(codes < 0).sum():,}.")
    indices = id_map.lookup(ids)
    if not (indices >= 0).any():
        raise InputError(
            f"The {role} column of {label} must hold ids of the data, such as {id_map.ids[:3].tolist()}; "
            f"got {ids[:3].tolist()}."
        )
    return np.where(indices >= 0, indices, -1 - np.arange(len(ids)))[codes]


def _read_rows(label: str, frame: pd.DataFrame, column: pd.Series, split: Split) -> tuple[np.ndarray, ...]:
    """Return the user indices, the item indices and the values of `column`, after validating them."""
    users, items = (_encode_ids(label, frame, id_map) for id_map in (split.test.people, split.test.catalogue))
    values = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if np.isnan(values).any():
        raise InputError(
            f"The {column.name} column of {label} must hold numbers; got {column[np.isnan(values)].tolist()[0]!r}."
        )
    if repeat_count := np.count_nonzero(np.diff(np.sort((users << 32) + items)) == 0):
        raise InputError(
            f"The frame {label} must have one row for each (user, item) pair; got {repeat_count:,} repeats."
        )
    return users, items, values


def _is_ordered(users: np.ndarray, keys: np.ndarray) -> bool:
    """Return whether the (user, key) pairs strictly increase."""
    return bool(((users[1:] > users[:-1]) | ((users[1:] == users[:-1]) & (keys[1:] > keys[:-1]))).all())


def _find_test_rows(users: np.ndarray, items: np.ndarray, split: Split) -> np.ndarray:
    """Return the frame's row of each test pair, or -1."""
    return pd.Index((users << 32) + items).get_indexer((split.test.user.astype(np.int64) << 32) + split.test.item)


def _check_not_test_ratings(label: str, frame: pd.DataFrame, column: pd.Series, split: Split) -> None:
    """Raise InputError if `column`, which equals the test ratings, has an alternative: another numeric column."""
    known_names = {"split", str(column.name), *split.test.to_frame().columns}
    for name, values in frame.items():
        is_known = str(name) in known_names or any(is_conventional_name(role, name) for role in RATING_NAMES)
        if not is_known and pd.to_numeric(values, errors="coerce").notna().any():
            raise InputError(
                f"The {column.name} column of {label} holds the test ratings themselves. Rename the column of "
                f"predictions, such as {name!r}, to 'prediction'."
            )


def read_lists(label: str, frame: pd.DataFrame, split: Split, user_indices: np.ndarray) -> ExternalLists:
    """Order each user's rows by rank, or else by descending score. `user_indices` are the evaluated users."""
    column = _find_column(label, frame, "rank or score", ORDER_NAMES)
    users, items, values = _read_rows(label, frame, column, split)
    is_prediction = normalize_name(column.name) not in ("rank", "score")
    if is_prediction and np.count_nonzero(_find_test_rows(users, items, split) >= 0) == len(users):
        raise InputError(
            f"The frame {label} has a {column.name} for test pairs only, so a ranking would list nothing but held-out "
            "items. Use protocol='rating', or score all of each user's candidates."
        )
    unknown_user_count = len(np.unique(users[users < 0]))
    keys = values if normalize_name(column.name) == "rank" else -values
    items = np.maximum(items, -1).astype(np.int32)
    if unknown_user_count:
        users, items, keys = (array[users >= 0] for array in (users, items, keys))
    if not _is_ordered(users, keys):
        order = np.argsort(users, kind="stable")
        if not _is_ordered(users[order], keys[order]):
            # Ties are broken as by an engine with the default seed, because the row order may reveal the targets.
            tie_break_ranks = np.random.default_rng([0, 1]).permutation(split.test.n_items)
            order = np.lexsort((tie_break_ranks[items], keys, users))
        items = items[order]
    lengths, is_known = np.bincount(users, minlength=split.test.n_users), items >= 0
    indptr = np.append(0, np.cumsum(lengths))
    is_seen = find_members(indptr, items, *split.history.csr_index[:2], split.test.n_items)
    is_restricted = split.negatives is not None or split.cold_mask is not None
    description = (
        f"{label} lacks {np.sum(lengths[user_indices] == 0):,} of the {len(user_indices):,} users, who score 0, and "
        f"recommends {is_seen.sum():,} training items, which {'are skipped' if is_restricted else 'count as misses'}."
    )
    if unknown_user_count or not is_known.all():
        description += f" It has {unknown_user_count:,} unknown users, and {np.sum(~is_known):,} rows of unknown items."
    if other_count := np.sum(~split.candidate_mask[items] & is_known & ~is_seen):
        outcome = "are skipped" if is_restricted else "are scored as given, although no engine may list them"
        description += f" Its {other_count:,} rows of items that are not candidates {outcome}."
    return ExternalLists(indptr, items, description)


def read_predictions(label: str, frame: pd.DataFrame, split: Split) -> ExternalPredictions:
    """Look up each test pair, and clip it to the training scale. A missing pair gets the training mean."""
    column = _find_column(label, frame, "prediction", PREDICTION_NAMES)
    users, items, values = _read_rows(label, frame, column, split)
    if np.isinf(values).any():
        raise InputError(f"The predictions of {label} must be finite; got {values[np.isinf(values)][0]}.")
    test, rows = split.test, _find_test_rows(users, items, split)
    if (rows < 0).all():
        raise InputError(f"The frame {label} must predict test pairs of the split; got none of the {len(test):,}.")
    is_exact = np.isclose(values[rows], np.asarray(test.rating))
    if is_conventional_name("rating", column.name) and is_exact[rows >= 0].all():
        _check_not_test_ratings(label, frame, column, split)
    description = (
        f"{label} lacks {len(np.setdiff1d(test.user, test.user[rows >= 0])):,} users and {np.sum(rows < 0):,} of the "
        f"{len(test):,} test pairs, which get the training mean."
    )
    predictions = np.where(rows >= 0, values[rows], split.train.mean)
    return ExternalPredictions(np.clip(predictions, *split.train.scale), description)
