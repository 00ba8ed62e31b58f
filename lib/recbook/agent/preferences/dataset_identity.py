"""Recognize a data set by a sample of its ratings, independently of its path, row order and later additions."""

import math
from enum import IntEnum
from typing import NamedTuple
from urllib.parse import quote

import numpy as np
from pydantic import BaseModel

from recbook.data.ratings import Ratings

SAMPLE_SIZE = 256
MIN_SAME_OVERLAP, MIN_AMBIGUOUS_OVERLAP = 0.7, 0.5
MAX_SAME_P_VALUE, MAX_AMBIGUOUS_P_VALUE = 0.01, 1e-6
MAX_GROWTH_FACTOR = 10
PUBLISHED_RATING_COUNTS = {"ml-100k": 100_000, "ml-1m": 1_000_209, "ml-20m": 20_000_263}


class MatchLevel(IntEnum):
    DIFFERENT = 0
    AMBIGUOUS = 1
    SAME = 2
    IDENTICAL = 3


class SampledRating(NamedTuple):
    """`rating` is None for implicit feedback, since counts change as events are added."""

    user: str
    item: str
    rating: float | None
    title: str | None


class DatasetSignature(BaseModel):
    """What a preference store records of its data set. The field names are part of the store's format."""

    name: str
    origin: str
    rating_count: int
    sample: list[SampledRating]


def get_origin(data: Ratings) -> str:
    """Return a published set's name, a hash of the file's path, or the quoted name of in-memory data."""
    return data.origin or f"named-{quote(data.name, safe='')[:200]}"


def is_published(data: Ratings) -> bool:
    return PUBLISHED_RATING_COUNTS.get(data.origin) == len(data)


def compute_signature(data: Ratings) -> DatasetSignature:
    positions = np.random.default_rng(0).choice(len(data), min(SAMPLE_SIZE, len(data)), replace=False)
    sample = [
        SampledRating(
            str(data.people.ids[data.user[position]]),
            str(data.catalogue.ids[data.item[position]]),
            _get_rating(data, position),
            _get_title(data, data.item[position]),
        )
        for position in positions
    ]
    return DatasetSignature(name=data.name, origin=get_origin(data), rating_count=len(data), sample=sample)


def match_signature(signature: DatasetSignature, data: Ratings) -> MatchLevel:
    """Classify `data` by the fraction of the sampled ratings that it contains.

    Unrelated data sets with the same ids overlap at random, especially if they are dense. That rate is estimated by
    pairing each sampled user with the items of other sampled ratings.
    """
    sample = signature.sample
    user_indices = [data.people.get(entry.user) for entry in sample]
    item_indices = [data.catalogue.get(entry.item) for entry in sample]

    def count_matches(shift: int) -> tuple[int, int]:
        pair_count = rating_count = 0
        for index, entry in enumerate(sample):
            position = _find_position(data, user_indices[index - shift], item_indices[index])
            if position is not None:
                pair_count += 1
                rating = _get_rating(data, position)
                rating_count += (
                    rating is None or entry.rating is None or math.isclose(rating, entry.rating, rel_tol=1e-6)
                )
        return pair_count, rating_count

    match_counts = count_matches(0)
    shifts = range(1, min(len(sample), 5))
    null_counts = np.sum([(0, 0), *map(count_matches, shifts)], axis=0)
    pair_p_value, rating_p_value = (
        _compute_binomial_tail(count, len(sample), (null_count + 1) / (len(shifts) * len(sample) + 2))
        for count, null_count in zip(match_counts, null_counts.tolist(), strict=True)
    )
    pair_overlap, rating_overlap = (count / len(sample) for count in match_counts)
    if rating_overlap < MIN_AMBIGUOUS_OVERLAP:
        return MatchLevel.AMBIGUOUS if pair_p_value < MAX_AMBIGUOUS_P_VALUE else MatchLevel.DIFFERENT
    if _has_other_titles(sample, item_indices, data):
        return MatchLevel.AMBIGUOUS
    if rating_overlap == 1 and len(data) == signature.rating_count:
        return MatchLevel.IDENTICAL
    is_same_path = data.origin == signature.origin and data.origin not in PUBLISHED_RATING_COUNTS
    if is_same_path and pair_overlap == 1:
        return MatchLevel.SAME
    # An excerpt is contained in its source too. A published set never grows out of a smaller one.
    is_possible_source = len(data) > signature.rating_count * (1 if is_published(data) else MAX_GROWTH_FACTOR)
    is_significant = rating_overlap >= MIN_SAME_OVERLAP and rating_p_value < MAX_SAME_P_VALUE
    return MatchLevel.SAME if is_significant and not is_possible_source else MatchLevel.AMBIGUOUS


def _find_position(data: Ratings, user_index: int, item_index: int) -> int | None:
    if user_index < 0 or item_index < 0:
        return None
    offsets, indices, positions = data.csr_index
    start, end = offsets[user_index : user_index + 2]
    index = start + indices[start:end].searchsorted(item_index)
    return int(positions[index]) if index < end and indices[index] == item_index else None


def _get_rating(data: Ratings, position: int) -> float | None:
    return None if data.rating is None or data.feedback == "counts" else float(data.rating[position])


def _get_title(data: Ratings, item_index: int) -> str | None:
    titles = data.catalogue.attributes.get("title")
    return titles[item_index] if titles is not None and item_index >= 0 else None


def _has_other_titles(sample: list[SampledRating], item_indices: list[int], data: Ratings) -> bool:
    title_pairs = [(entry.title, _get_title(data, index)) for entry, index in zip(sample, item_indices, strict=True)]
    differences = [stored != current for stored, current in title_pairs if stored and current]
    return 2 * sum(differences) > len(differences)


def _compute_binomial_tail(success_count: int, trial_count: int, probability: float) -> float:
    """Return P(X >= success_count). Importing scipy.stats for this would slow the command's start."""
    return sum(
        math.comb(trial_count, count) * probability**count * (1 - probability) ** (trial_count - count)
        for count in range(success_count, trial_count + 1)
    )
