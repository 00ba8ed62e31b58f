"""`Rankings`: the lists and the targets of a block of test users, which the ranking metrics read."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from tqdm import tqdm

from recbook.core.engine import Engine
from recbook.data.histories import Histories
from recbook.data.splits import Split
from recbook.errors import FitError, InputError
from recbook.numerics.top_n import select_top_per_row
from recbook.offline.external import ExternalLists
from recbook.offline.membership import find_members

MAX_ENTRIES_PER_BLOCK = 2_000_000
MAX_USERS_PER_BLOCK = 8192


@dataclass(frozen=True)
class Rankings:
    """The lists that `model` gives some users of `split`. `length` is the largest cutoff of the metrics."""

    model: Engine | ExternalLists
    split: Split
    user_indices: np.ndarray
    length: int

    @cached_property
    def histories(self) -> Histories:
        histories = self.split.history.histories.take(self.user_indices)
        # An engine was not fitted to fold-in histories.
        return histories if self.split.fold_in is None else replace(histories, rows=None)

    @cached_property
    def targets(self) -> Histories:
        """The relevant items."""
        return self.split.test.histories.take(self.user_indices)

    @cached_property
    def lists(self) -> np.ndarray:
        """The item indices, best first, in one row per user. -1 pads a short list.

        External lists and rankings of sampled candidates are complete, so they may be longer than `length`.
        """
        if isinstance(self.model, ExternalLists):
            return self._restrict_to_candidates(self.model.take(self.user_indices))
        if self.split.negatives is None:
            return self.model.select_top_items(self.histories, self.length, self.split.candidate_mask)[0]
        scores, mask = self.model.score_block(self.histories), self._build_candidate_matrix()
        if not (scores < np.inf).all():
            raise FitError(f"The {self.model.kind} engine returned scores that are NaN or infinite.")
        length = max(int(mask.sum(axis=1).max()), 1)
        return select_top_per_row(np.where(mask, scores, -np.inf), length, self.model.tie_break_ranks)[0]

    @cached_property
    def hits(self) -> np.ndarray:
        """A mask of the entries of `lists` that are relevant to their user."""
        indptr = np.arange(len(self.lists) + 1) * self.lists.shape[1]
        hits = find_members(indptr, self.lists.ravel(), *self.targets.csr_index[:2], self.targets.n_items)
        return hits.reshape(self.lists.shape)

    def compute_first_hit_ranks(self) -> np.ndarray:
        """Compute the rank of each user's best-ranked target, with no cutoff. It is infinite if none is listed."""
        if isinstance(self.model, Engine) and self.split.negatives is None:
            return self.model.compute_target_ranks(self.histories, self.targets, self.split.candidate_mask)
        return np.where(self.hits.any(axis=1), self.hits.argmax(axis=1) + 1, np.inf)

    def iterate_blocks(self) -> Iterator[Rankings]:
        """Yield blocks of users whose arrays have a bounded size, and show a progress bar on a terminal."""
        width = min(self.length, self.split.test.n_items)
        if isinstance(self.model, ExternalLists):
            width = self.model.max_length
        if self.split.negatives is not None or self.split.cold_mask is not None:
            width = max(width, self.split.test.n_items)
        block_size = int(np.clip(MAX_ENTRIES_PER_BLOCK // width, 1, MAX_USERS_PER_BLOCK))
        with tqdm(None, "Ranking", len(self.user_indices), leave=False, disable=None, delay=1, unit=" users") as bar:
            for start in range(0, len(self.user_indices), block_size):
                block = replace(self, user_indices=self.user_indices[start : start + block_size])
                yield block
                bar.update(len(block.user_indices))

    def _build_candidate_matrix(self) -> np.ndarray:
        """Build a mask of each user's candidates. A sample depends on the split and the user, and not on the model."""
        mask = self.split.candidate_mask & ~self.histories.seen.astype(bool).toarray()
        if self.split.negatives is None:
            return mask
        sample_mask = mask & self.targets.seen.astype(bool).toarray()
        for row, user_index in enumerate(self.user_indices.tolist()):
            pool = np.flatnonzero(mask[row] & ~sample_mask[row])
            rng = np.random.default_rng([self.split.seed, user_index, 1])
            sample_mask[row, rng.choice(pool, min(self.split.negatives, len(pool)), replace=False)] = True
        return sample_mask

    def _restrict_to_candidates(self, lists: np.ndarray) -> np.ndarray:
        """Skip the entries of external lists that are not among the cold or the sampled candidates of such a split."""
        if self.split.negatives is None and self.split.cold_mask is None:
            return lists
        mask = self._build_candidate_matrix()
        is_kept = np.take_along_axis(mask, lists, axis=1) & (lists >= 0)
        is_short = (is_kept.sum(axis=1) < np.minimum(mask.sum(axis=1), self.length)) & (lists >= 0).any(axis=1)
        if self.split.negatives is not None and is_short.any():
            raise InputError(
                f"With negatives=, a frame must rank at least {self.length} of each user's sampled candidates; got "
                f"{is_kept[is_short][0].sum()} for user {self.split.test.people.ids[self.user_indices[is_short][0]]}. "
                "Score every item for each user."
            )
        return np.take_along_axis(np.where(is_kept, lists, -1), np.argsort(~is_kept, axis=1, kind="stable"), axis=1)
