"""The selection of targets: the test ratings of a split that an evaluation counts."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recbook.data.ratings import Ratings
from recbook.data.splits import Split, compute_head_mask, find_shared_pairs
from recbook.errors import NotApplicable
from recbook.offline.tasks import format_range
from recbook.validation import check_real


@dataclass(frozen=True)
class TargetFilter:
    """The filter of one comparison, for both its test splits and its validation splits.

    `excludes_history` drops a target that is also in the user's training history, which a ranking never lists.
    `user_ids`, if it is set, drops the targets of all other users.
    """

    exclude_head: float
    min_rating: float | None
    excludes_history: bool
    user_ids: Any = None

    def __post_init__(self) -> None:
        check_real("exclude_head", self.exclude_head, 0, 1)
        if self.min_rating is not None:
            check_real("min_rating", self.min_rating, -np.inf)

    def filter_splits(self, splits: list[Split], data: Ratings) -> tuple[list[Split], list[str]]:
        """Return `splits` with only their targets, and sentences for the caption. `data` defines the head items."""
        sentences = []
        masks = [np.ones(len(split.test), bool) for split in splits]
        if self.excludes_history:
            masks = [~find_shared_pairs(split.test, split.history) for split in splits]
            repeat_counts = [int((~mask).sum()) for mask in masks]
            if any(repeat_counts):
                repeats = format_range(repeat_counts)
                sentences.append(f"Held-out pairs that repeat a training pair ({repeats}) are not targets.")
        if self.user_ids is not None:
            for split, mask in zip(splits, masks, strict=True):
                mask &= np.isin(split.test.user, split.test.people.lookup(self.user_ids))
            sentences.append(f"Only the held-out ratings of {len(self.user_ids):,} given users are kept.")
        if self.exclude_head:
            head_mask = compute_head_mask(data, self.exclude_head)
            for split, mask in zip(splits, masks, strict=True):
                # Items are matched by id, because a split may have its own catalog.
                mask &= ~np.append(head_mask, False)[data.catalogue.lookup(split.test.catalogue.ids)][split.test.item]
            sentences.append(f"Held-out ratings of the {head_mask.sum():,} most-rated items are dropped.")
        if self.min_rating is not None:
            for split, mask in zip(splits, masks, strict=True):
                if split.test.rating is None:
                    raise NotApplicable("min_rating needs ratings in the test part; got implicit feedback.")
                mask &= split.test.rating >= self.min_rating
            if not any(mask.any() for mask in masks):
                raise NotApplicable(f"No held-out rating of {data.name} reaches min_rating={self.min_rating:g}.")
            sentences.append(f"Liked targets: only held-out ratings of {self.min_rating:g} or more are relevant.")
        filtered_splits = [
            split if mask.all() else replace(split, test=split.test.take(mask))
            for split, mask in zip(splits, masks, strict=True)
        ]
        return filtered_splits, sentences
