"""The rankers and test-user filters that notebooks share, so that a label means the same engine everywhere."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

import recbook as rb
from recbook.aliases import EngineSpec
from recbook.data.ratings import Ratings
from recbook.data.splits import compute_head_mask, leave_one_out
from recbook.offline.protocols import PROTOCOLS, SplitOptions
from recbook.offline.results import Comparison
from recbook.report.page import Page
from recbook.report.study import LARGE_RATING_COUNT

TUNED_ALS, RECAGENT_ALS, HAND_SET_ALS = "als (tuned)", "als (RecAgent)", "als (binary, 3, 25)"
LIKED_SCALE_POSITION = 0.7  # 4 stars and up, on a scale that starts at 0.5 or 1
MAX_DENSE_ITEM_COUNT, MAX_LARGE_DENSE_ITEM_COUNT, HEAD_ITEM_COUNT = 10_000, 30_000, 8_000
PROTOCOL_NAMES = {"loo": "Random hold-out", "last": "Last item", "time": "Global time"}


def build_recagent_engines(*kinds: str) -> dict[str, rb.Engine]:
    """Build each kind with RecAgent's settings, under the label that the tables in `published` use."""
    return {f"{kind} (RecAgent)": rb.engine(kind, preset="recagent") for kind in kinds}


def build_hand_set_als() -> rb.Engine:
    """Build ALS with the best known fixed parameters on ml-100k. Tuning starts there, to keep the baseline strong."""
    return rb.engine("als", binary=True, alpha=3.0, regularization=25.0)


def build_ease(data: Ratings, **params: object) -> rb.Engine:
    """Build `ease`, with a bounded dense matrix if a fit to the whole catalog, whose cost is cubic, is too slow."""
    # A large study has one split, so it affords a larger matrix.
    max_item_count = MAX_LARGE_DENSE_ITEM_COUNT if len(data) > LARGE_RATING_COUNT else MAX_DENSE_ITEM_COUNT
    return rb.engine("ease", most_items=HEAD_ITEM_COUNT if data.n_items > max_item_count else None, **params)


def record_ease_limit(page: Page, data: Ratings) -> None:
    """Add a limitation to `page` if `build_ease` bounds the dense matrix for `data`."""
    if item_count := build_ease(data).get_params()["most_items"]:
        page.limit(f"`ease` has `most_items={item_count}`: a sparse approximation covers the less popular items.")


def build_rankers(
    data: Ratings, protocol: str, *, als_label: str = TUNED_ALS, include_blend: bool = True
) -> dict[str, EngineSpec]:
    """Build the ALS baselines, `popular`, and the rankers at their defaults. `als_label` names the strongest ALS."""
    has_time_order = data.time_order is not None
    engines: dict[str, EngineSpec] = {als_label: build_hand_set_als(), **build_recagent_engines("als")}
    engines |= {kind: kind for kind in ["als", "popular", "knn", "ials", "ease"] + ["sequence"] * has_time_order}
    engines["ease"] = build_ease(data)
    if data.feedback != "binary":
        engines["ease (binary)"] = build_ease(data, binary=True)
    if include_blend:
        engines["blend"] = rb.engine("blend", task="next" if has_time_order and protocol != "loo" else "any")
    return engines


def find_best_als(result: Comparison) -> str:
    """Return the label of the ALS with the highest test HR@10, which is the hardest baseline to beat."""
    return str(result.table["HR@10"].filter(regex=r"^als\b").idxmax())


def describe_liked_targets(result: Comparison, label: str) -> str:
    """Compare the engine `label` with the best ALS of a result on liked targets, in one sentence."""
    als_label = find_best_als(result)
    return f"On liked targets, against `{als_label}`, it is {result.against(als_label).verdict(label)}."


def get_liked_rating(data: Ratings) -> float:
    """Return the lowest rating that counts as liked, or raise NotApplicable for implicit feedback."""
    if data.feedback != "ratings":
        raise rb.NotApplicable(f"Liked targets need ratings, and {data.name} has feedback={data.feedback!r}.")
    ratings, (low, high) = np.asarray(data.rating), data.scale
    return float(ratings[ratings >= low + LIKED_SCALE_POSITION * (high - low)].min(initial=high))


def select_liked_users(test: Ratings, min_rating: float) -> np.ndarray:
    """Return the ids of the users whose single held-out rating in `test` is at least `min_rating`."""
    return test.people.ids[test.user[np.asarray(test.rating) >= min_rating]]


def filter_liked_targets(result: Comparison, data: Ratings, protocol: str, seeds: Sequence[int]) -> Comparison:
    """Restrict a "loo" or "last" result to liked targets, as `compare(min_rating=)` does, without fitting again."""
    min_rating = get_liked_rating(data)
    liked_pairs = []
    for split_index, seed in enumerate(seeds):
        test = PROTOCOLS[protocol].split_data(data, SplitOptions(seed))[0].test
        liked_pairs += [(split_index, user_id) for user_id in select_liked_users(test, min_rating)]
    rows = result.per_split[pd.MultiIndex.from_frame(result.per_split[["split", "user"]]).isin(liked_pairs)]
    if rows.empty:
        raise rb.NotApplicable(f"No held-out rating is at least {min_rating:g}.")
    caption = f"{result.protocol} Restricted to the {len(liked_pairs):,} held-out ratings of at least {min_rating:g}."
    return replace(result, per_split=rows, metrics=[name for name in result.metrics if name in rows], protocol=caption)


def find_tail_users(data: Ratings, head_fraction: float, seed: int) -> np.ndarray:
    """Return the ids of the users whose "loo" test item is outside the most-rated `head_fraction` of the catalog."""
    test = leave_one_out(data, seed).test
    is_tail_target = ~compute_head_mask(data, head_fraction)[test.item]
    return data.people.ids[test.user[is_tail_target]]
