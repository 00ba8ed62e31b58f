"""The splits of an evaluation: drawn by a protocol, or given by the caller."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from recbook.aliases import DataSource
from recbook.data.id_map import to_sequence
from recbook.data.loading import load
from recbook.data.ratings import Ratings
from recbook.data.splits import Split, Time, align_split
from recbook.errors import InputError
from recbook.offline.protocols import DEFAULT_FOLD_COUNT, PROTOCOLS, SPLIT_OPTIONS, Protocol, SplitOptions
from recbook.offline.tasks import format_range
from recbook.validation import check_choice, check_integer, check_real

type OneOrMany[T] = T | Iterable[T]
type GivenSplit = Split | tuple[DataSource, DataSource]


def make_splits(
    data: DataSource,
    protocol: str = "loo",
    *,
    seeds: OneOrMany[int] | None = None,
    folds: int | None = None,
    first_folds: int | None = None,
    cutoff: OneOrMany[Time] | None = None,
    test_fraction: float | None = None,
    cuts: int | None = None,
) -> list[Split]:
    """Return the splits that `compare` evaluates with the same arguments, to fit another library's model to them.

    Parameters
    ----------
    data : Ratings, str, path or DataFrame
        Anything that `recbook.load` accepts.
    protocol : str, default "loo"
        The name of a protocol.
    seeds, folds, first_folds, cutoff, test_fraction, cuts : optional
        As in `compare`.

    Returns
    -------
    list of Split
        One for each seed, fold or cut. Fit to its `train`.

    Raises
    ------
    InputError
        If an argument is invalid, or does not apply to the protocol.
    NotApplicable
        If the data lacks what the protocol needs, such as timestamps.
    """
    options = {"seeds": seeds, "folds": folds, "first_folds": first_folds}
    options |= {"cutoff": cutoff, "test_fraction": test_fraction, "cuts": cuts}  # type: ignore[dict-item]
    check_options(protocol, None, options)
    return draw_splits(load(data), PROTOCOLS[protocol], options)[0]


def check_options(protocol_name: str, split: object, options: dict[str, Any]) -> None:
    """Raise InputError for an option that is set, but does not apply to the protocol or to the caller's split."""
    check_choice("protocol", protocol_name, PROTOCOLS)
    names = [name for name, value in options.items() if value is not None]
    for name in names:
        if split is not None and name in SPLIT_OPTIONS:
            raise InputError(f"{name}= does not apply with split=, which replaces the protocol's splits.")
        if name not in PROTOCOLS[protocol_name].options:
            applicable = ", ".join(key for key, protocol in PROTOCOLS.items() if name in protocol.options)
            raise InputError(f"{name}= does not apply to the {protocol_name} protocol. It applies to: {applicable}.")
        if name in ("test_fraction", "cuts") and "cutoff" in names:
            raise InputError(f"{name}= does not apply with cutoff=, which sets the times of the cuts.")
    if "test_fraction" in names and check_real("test_fraction", options["test_fraction"], 0, 1) in (0, 1):
        raise InputError(f"test_fraction must be above 0 and below 1; got {options['test_fraction']!r}.")


def _to_nonempty_list(name: str, values: Any) -> list[Any]:
    if not len(sequence := to_sequence(values)):
        raise InputError(f"{name} must contain at least one value; got none.")
    return list(sequence)


def draw_splits(data: Ratings, protocol: Protocol, options: dict[str, Any]) -> tuple[list[Split], str]:
    """Return the protocol's splits for every seed, and the caption's sentence about them."""
    raw_seeds = _to_nonempty_list("seeds", protocol.default_seed if options["seeds"] is None else options["seeds"])
    seeds = [check_integer("Each of seeds", seed, minimum=0) for seed in raw_seeds]
    split_options = SplitOptions(
        seeds[0],
        DEFAULT_FOLD_COUNT if options["folds"] is None else options["folds"],
        options["first_folds"],
        options["test_fraction"],
        () if options["cutoff"] is None else tuple(_to_nonempty_list("cutoff", options["cutoff"])),
        options["cuts"],
    )
    filtered_data = protocol.filter_data(data) if protocol.filter_data else data
    splits = [
        replace(split, seed=seed)
        for seed in seeds
        for split in protocol.split_data(filtered_data, replace(split_options, seed=seed))
    ]
    description = f"{protocol.describe_splits(splits, split_options)}, on {data.name}"
    if "seeds" in protocol.options:
        description += f" (split seed{'s' * (len(seeds) > 1)} {', '.join(map(str, seeds))})"
    return splits, f"{description}."


def load_splits(data: Ratings, protocol: Protocol, given: GivenSplit | Sequence[GivenSplit]) -> tuple[list[Split], str]:
    """Return the caller's splits with aligned ids, and the caption's sentences about them."""
    is_list = isinstance(given, list | tuple) and given and isinstance(given[0], Split | list | tuple)
    splits = [_load_split(data, protocol, entry) for entry in (given if is_list else [given])]  # type: ignore[union-attr]
    subject = "a given split that holds" if len(splits) == 1 else f"{len(splits)} given splits that hold"
    test_counts = format_range([len(split.test) for split in splits])
    description = f"{protocol.task.title} on {data.name}, on {subject} out {test_counts} ratings."
    if isinstance(given, Split):
        return splits, description
    cold_users = [np.sum((split.test.histories.counts > 0) & (split.history.histories.counts == 0)) for split in splits]
    cold_items = [np.sum((split.test.item_counts > 0) & (split.train.item_counts == 0)) for split in splits]
    return splits, (
        f"{description} The test part has {format_range(cold_users)} cold users and {format_range(cold_items)} cold "
        "items, with no training rating."
    )


def _load_split(data: Ratings, protocol: Protocol, given: object) -> Split:
    if isinstance(given, Split):
        return given
    if not isinstance(given, tuple | list) or len(given) != 2:
        actual = f"{len(given)} values" if isinstance(given, tuple | list) else f"a {type(given).__name__}"
        raise InputError(f"split must be a pair (training ratings, test ratings), or a list of pairs; got {actual}.")
    split = align_split(_load_part(data, given[0]), _load_part(data, given[1]), data)
    if protocol.has_cold_candidates:
        split = replace(split, cold_mask=(split.test.item_counts > 0) & (split.train.item_counts == 0))
        if not split.candidate_mask.any():
            raise InputError("split must have a test item with no training rating under cold-item; got none.")
    return split


def _load_part(data: Ratings, source: DataSource) -> Ratings:
    """Load one part. Its values mean what those of `data` do, although a subset may suggest another feedback type."""
    part = load(source)
    if part is source or part.events.rating is None or data.feedback in ("binary", part.feedback):
        return part
    return replace(part.events, feedback=data.feedback).resolve_repeats()
