"""The engines that a caller adds to `blend`. Their scores may have any scale, so ranks select the candidates."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext

import numpy as np

from recbook.core.engine import Engine
from recbook.core.registry import engine
from recbook.data.histories import Histories
from recbook.errors import FitError, InputError
from recbook.numerics.top_n import select_top_per_row

MAX_RANK = 300
RANK_OFFSET = 10  # in reciprocal rank fusion: a rank r has the weight 1 / (RANK_OFFSET + r)

_custom_member_lock = threading.Lock()  # A user-defined `score` may not be thread-safe.


def create_members(members: Sequence[str | Engine], seed: int, binary: bool) -> list[Engine]:
    """Return an unfitted engine for each of `members`. A kind gets `seed` and, if it has that parameter, `binary`."""
    if not isinstance(members, list | tuple) or not all(isinstance(member, str | Engine) for member in members):
        raise InputError(f"members must be a list of kinds or engines, such as ['transformer']; got {members!r}.")
    engines = []
    for member in members:
        template = engine(member, seed=seed) if isinstance(member, str) else member
        params = {"binary": binary} if isinstance(member, str) and "binary" in template.get_params() else {}
        engines.append(template.clone_unfitted(**params))
    return engines


def rank_member_scores(member: Engine, histories: Histories) -> tuple[np.ndarray, np.ndarray]:
    """Return each item's reciprocal rank among the unseen items, and its score minus the highest one.

    Past `MAX_RANK`, the reciprocal rank is 0 and the difference is that of the last ranked item.
    """
    with nullcontext() if member.is_built_in else _custom_member_lock:
        scores = member.score_block(histories).astype(np.float32)
    if not (scores < np.inf).all():
        raise FitError(f"The member {member.kind} returned scores that are NaN or infinite.")
    scores[histories.row_indices, histories.csr_index.indices] = -np.inf
    top_items, top_scores = select_top_per_row(scores, MAX_RANK, member.tie_break_ranks)
    rows, ranks = np.nonzero(top_items >= 0)
    reciprocal_ranks, gaps = np.zeros_like(scores), np.zeros_like(scores)
    top_gaps = top_scores[rows, ranks] - top_scores[rows, 0]
    min_gaps = np.zeros(len(scores))
    np.minimum.at(min_gaps, rows, top_gaps)
    gaps[:] = min_gaps[:, None]
    gaps[rows, top_items[rows, ranks]] = top_gaps
    reciprocal_ranks[rows, top_items[rows, ranks]] = 1 / (RANK_OFFSET + 1 + ranks)
    return reciprocal_ranks, gaps
