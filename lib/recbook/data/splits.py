"""Train-test splits. Every part has the id maps of the data that was split."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

import numpy as np
import pandas as pd

from recbook.data.id_map import IdMap
from recbook.data.ratings import Ratings
from recbook.data.timestamps import split_timestamps
from recbook.errors import InputError, NotApplicable
from recbook.validation import check_integer, check_real

type Time = str | int | float | date | np.datetime64

LIANG_SEED = 98765


@dataclass(frozen=True, eq=False)
class Split:
    """Training and test ratings, with the same id maps.

    Parameters
    ----------
    train, test : Ratings
        The ratings to fit to, and the held-out ones.
    fold_in : Ratings, optional
        The test users' histories, if they are not those in `train`.
    tied_count : int, default 0
        The number of test ratings that a seeded draw chose among ratings of equal time.
    cold_mask : ndarray of bool, optional
        The items that are held out with all their ratings. If it is set, only they are candidates.
    negatives : int, optional
        If it is set, each user's candidates are their targets and this many sampled items.
    seed : int, default 42
        The seed of that sample.
    validation : Ratings, optional
        The targets for tuning, if the protocol fixes them. They are in `fold_in`, and not in `train`.
    """

    train: Ratings
    test: Ratings
    fold_in: Ratings | None = None
    tied_count: int = 0
    cold_mask: np.ndarray | None = None
    negatives: int | None = None
    seed: int = 42
    validation: Ratings | None = None

    @property
    def tuning_fingerprint(self) -> str:
        """The fingerprint of the ratings that tuning reads."""
        return (self.train if self.validation is None else self.history).fingerprint

    @property
    def history(self) -> Ratings:
        """The ratings that the test users' lists are computed from."""
        return self.train if self.fold_in is None else self.fold_in

    @property
    def candidate_mask(self) -> np.ndarray:
        """The items that an engine may list.

        A split keeps its parent's catalog, so an item with no training rating is probably a test item, and an engine
        could detect it. Such an item is a candidate only if the catalog was loaded with its unrated items.
        """
        if self.cold_mask is not None:
            return self.cold_mask
        return (self.train.item_counts > 0) | self.train.includes_unrated


def split_by_positions(data: Ratings, positions: np.ndarray) -> Split:
    """Hold out the ratings at `positions`."""
    test_mask = np.zeros(len(data), bool)
    test_mask[positions] = True
    return Split(data.take(~test_mask), data.take(test_mask))


def _hold_out_events(events: Ratings, test_mask: np.ndarray) -> Split:
    """Split first and resolve repeated pairs within each part, so that no test event changes a training rating."""
    return Split(events.take(~test_mask).resolve_repeats(), events.take(test_mask).resolve_repeats())


def split_k_fold(data: Ratings, folds: int = 5, seed: int = 42, first: int | None = None) -> list[Split]:
    """Assign position j of a seeded permutation to fold j mod `folds`. `first` limits the number of splits."""
    if check_integer("folds", folds, minimum=2) > len(data):
        raise InputError(f"folds must be at most the number of ratings, {len(data)}; got {folds}.")
    order = np.random.default_rng(seed).permutation(len(data))
    if first is not None and check_integer("first_folds", first) > folds:
        raise InputError(f"first_folds must be at most folds={folds}; got {first}.")
    return [split_by_positions(data, order[fold::folds]) for fold in range(first or folds)]


def leave_one_out(data: Ratings, seed: int = 42) -> Split:
    """Hold out one random rating of each user who has at least two. Users draw in order of first appearance."""
    user_order = np.argsort(data.user, kind="stable")
    starts, counts = data.csr_index.indptr[:-1], data.histories.counts
    users = np.flatnonzero(counts > 1)
    users = users[np.argsort(user_order[starts[users]])]
    return split_by_positions(data, user_order[starts[users] + np.random.default_rng(seed).integers(counts[users])])


def leave_last_out(data: Ratings, seed: int = 42) -> Split:
    """Hold out the latest event of each user who has at least two items. A seeded draw breaks ties.

    Earlier events of a held-out pair stay in training.
    """
    order_keys, histories = data.get_time_order("the last-item split")[data.csr_index.positions], data.histories
    latest_keys = np.zeros(data.n_users, np.int64)
    has_history = histories.counts > 0
    latest_keys[has_history] = np.maximum.reduceat(order_keys, data.csr_index.indptr[:-1][has_history])
    users = histories.row_indices
    candidates = np.flatnonzero((order_keys == latest_keys[users]) & (histories.counts > 1)[users])
    _, starts, counts = np.unique(users[candidates], return_index=True, return_counts=True)
    test_positions = data.csr_index.positions[candidates[starts + np.random.default_rng(seed).integers(counts)]]
    events = data.events
    if events is data:
        split = split_by_positions(data, test_positions)
    else:
        test_items = np.full(data.n_users, -1)
        test_items[data.user[test_positions]] = data.item[test_positions]
        event_keys = events.get_time_order("the last-item split")
        latest_keys[:] = event_keys.min()
        np.maximum.at(latest_keys, events.user, event_keys)
        test_mask = (events.item == test_items[events.user]) & (event_keys == latest_keys[events.user])
        split = _hold_out_events(events, test_mask)
    return replace(split, tied_count=int((counts > 1).sum()))


def leave_last_two_out(data: Ratings, seed: int = 42) -> Split:
    """Hold out each user's latest event as the test target, and the one before it as the validation target."""
    test_split = leave_last_out(data, seed)
    validation_split = leave_last_out(test_split.train, seed + 1)  # The same seed would draw adjacent ids among ties.
    return replace(test_split, train=validation_split.train, fold_in=test_split.train, validation=validation_split.test)


def _compute_global_order(data: Ratings) -> np.ndarray:
    """Return a sort key for each event that is comparable across users."""
    events = data.events
    order_keys = events.get_time_order("a split at one global time")
    if events.timestamp is None and 0 < np.count_nonzero(np.diff(events.user)) == len(np.unique(events.user)) - 1:
        raise NotApplicable(
            f"{data.name} has no timestamps and its rows are grouped by user, so their order is no global time order."
        )
    if events.is_chronological and events.timestamp is not None and (np.diff(events.timestamp) < 0).any():
        return events.timestamp  # the rows are in order within each user only, so they break no tie across users
    return order_keys


def _select_latest_fraction(data: Ratings, order_keys: np.ndarray, test_fraction: float) -> np.ndarray:
    """Return a mask of the events after the cut between two distinct times that comes nearest `test_fraction`."""
    requested_count = test_fraction * len(order_keys)
    boundary_index = min(int(len(order_keys) - requested_count), len(order_keys) - 1)
    boundary_key = np.partition(order_keys, boundary_index)[boundary_index]
    test_masks = [mask for mask in (order_keys >= boundary_key, order_keys > boundary_key) if 0 < mask.mean() < 1]
    if not test_masks:
        raise NotApplicable(f"All ratings of {data.name} have the same time, so no cut in time separates them.")
    return min(test_masks, key=lambda mask: abs(mask.sum() - requested_count))


def _select_from_cutoff(data: Ratings, cutoff: Time) -> np.ndarray:
    """Return a mask of the events at or after `cutoff`."""
    events = data.events
    if events.timestamp is None:
        raise NotApplicable(f"{data.name} has no timestamps, which cutoff= needs.")
    try:
        seconds, nanoseconds = split_timestamps(pd.Index([cutoff]))
    except InputError as error:
        raise InputError(f"cutoff must be a time, such as '1998-01-01'; got {cutoff!r}. {error}") from error
    mask = events.timestamp >= seconds[0]
    if nanoseconds is not None:
        event_nanoseconds = 0 if events.tie_breaker is None or events.is_chronological else events.tie_breaker
        mask &= (events.timestamp > seconds[0]) | (event_nanoseconds >= nanoseconds[0])
    if mask.all() or not mask.any():
        first, last = np.array([events.timestamp.min(), events.timestamp.max()], "datetime64[s]")
        raise InputError(f"cutoff must be after the first rating, {first}, and at most {last}; got {cutoff!r}.")
    return mask


def split_at_time(data: Ratings, test_fraction: float = 0.2) -> Split:
    """Split all users between two distinct times, and hold out the fraction of events nearest `test_fraction`."""
    test_fraction = check_real("test_fraction", test_fraction, 0, 1)
    return _hold_out_events(data.events, _select_latest_fraction(data, _compute_global_order(data), test_fraction))


def split_at_cutoffs(data: Ratings, cutoffs: Sequence[Time]) -> list[Split]:
    """For each time, train on the earlier events, and hold out those from that time up to the next."""
    return _split_into_windows(data, [_select_from_cutoff(data, cutoff) for cutoff in cutoffs])


def split_rolling(data: Ratings, cuts: int = 5, test_fraction: float = 0.5) -> list[Split]:
    """Divide the latest `test_fraction` of the events into `cuts` windows, and train on all that precedes each."""
    order_keys = _compute_global_order(data)
    if check_integer("cuts", cuts) > len(order_keys):
        raise InputError(f"cuts must be at most the number of ratings, {len(order_keys)}; got {cuts}.")
    fractions = test_fraction * np.arange(1, cuts + 1) / cuts
    return _split_into_windows(data, [_select_latest_fraction(data, order_keys, fraction) for fraction in fractions])


def _split_into_windows(data: Ratings, future_masks: list[np.ndarray]) -> list[Split]:
    """Return a split for each distinct mask, oldest first. A window is omitted if all its users are new."""
    events, masks_by_size = data.events, {int(mask.sum()): mask for mask in future_masks}
    masks = [masks_by_size[size] for size in sorted(masks_by_size, reverse=True)]
    splits = [
        Split(events.take(~mask).resolve_repeats(), events.take(mask & ~next_mask).resolve_repeats())
        for mask, next_mask in pairwise([*masks, np.zeros(len(events), bool)])
    ]
    return [split for split in splits if split.train.histories.counts[split.test.user].any()] or splits


def split_by_user_time(data: Ratings, test_fraction: float = 0.2, seed: int = 42) -> Split:
    """Hold out the latest `test_fraction` of each user's events, rounded up, but not the first. `seed` breaks ties."""
    events = data.events
    tie_keys = np.random.default_rng(seed).permutation(len(events))
    order = np.lexsort((tie_keys, events.get_time_order("the user-time split"), events.user))
    counts, users = np.bincount(events.user), events.user[order]
    test_counts = np.minimum(np.ceil(np.round(test_fraction * counts, 6)), counts - 1)
    test_mask = np.empty(len(events), bool)
    test_mask[order] = np.arange(len(events)) >= (np.cumsum(counts) - test_counts)[users]
    return _hold_out_events(events, test_mask)


def split_by_items(data: Ratings, test_fraction: float = 0.2, seed: int = 42) -> Split:
    """Hold out every rating of a random `test_fraction` of the rated items: at least one item, and never all."""
    items = np.random.default_rng(seed).permutation(np.flatnonzero(data.item_counts))
    if len(items) < 2:
        raise NotApplicable(f"{data.name} has fewer than two rated items, too few to hold items out.")
    cold_mask = np.zeros(data.n_items, bool)
    cold_mask[items[: np.clip(round(test_fraction * len(items)), 1, len(items) - 1)]] = True
    return replace(_hold_out_events(data.events, cold_mask[data.events.item]), cold_mask=cold_mask)


def filter_positive_ratings(data: Ratings) -> Ratings:
    """Keep the positive ratings of users who have at least five, as in Liang et al. (2018).

    A rating is positive above 3.5 of 5, or above 70% of another scale's range. All implicit feedback is positive.
    """
    condition = ""
    if data.feedback == "ratings" and data.scale[0] < data.scale[1]:
        minimum, maximum = data.scale
        threshold = 3.5 if minimum >= 0 and maximum == 5 else minimum + 0.7 * (maximum - minimum)
        data, condition = data.take(np.asarray(data.rating) > threshold), f" (rated above {threshold:g})"
    data = data.take(np.bincount(data.user, minlength=data.n_users)[data.user] >= 5)
    if not len(data):
        raise NotApplicable(f"protocol='strong' needs users with five liked items{condition}; {data.name} has none.")
    return data


def _create_legacy_generator(seed: int) -> np.random.RandomState:
    """Create the generator of Liang et al.'s code, whose integer seeds have at most 32 bits."""
    return np.random.RandomState(seed if seed < 2**32 else np.random.MT19937(seed))


def split_by_users(data: Ratings, seed: int = LIANG_SEED) -> Split:
    """Hold out users, after `filter_positive_ratings`, as in the strong generalization of Liang et al. (2018).

    The last 10,000 permuted users (at most a tenth) are the test users. As many before them are validation users, and
    are not in the training data either. Of a test user's items that occur in training, a fifth, rounded down, is held
    out.
    """
    users = np.unique(data.user)
    test_user_count = min(10_000, len(users) // 10)
    if not test_user_count:
        raise NotApplicable(
            f"protocol='strong' needs at least ten users with five liked items; {data.name} has {len(users)}."
        )
    users = users[_create_legacy_generator(seed).permutation(len(users))]
    train = data.take(np.isin(data.user, users[: -2 * test_user_count]))
    held_out = data.take(np.isin(data.user, users[-test_user_count:]) & (train.item_counts > 0)[data.item])
    rng, user_order = _create_legacy_generator(seed), np.argsort(held_out.user, kind="stable")
    groups = np.split(user_order, np.flatnonzero(np.diff(held_out.user[user_order])) + 1)
    samples = [group[rng.choice(len(group), len(group) // 5, replace=False)] for group in groups if len(group) >= 5]
    split = split_by_positions(held_out, np.concatenate([np.empty(0, int), *samples]))
    return Split(train, split.test, fold_in=split.train)


def align_split(train: Ratings, test: Ratings, parent: Ratings | None = None) -> Split:
    """Give a caller's `train` and `test` the same id maps: `parent`'s, if they have all ids or any attributes.

    A pair in both parts is an error for ratings. Counts and clicks may repeat.
    """
    people, catalogue = train.people.union(test.people)[0], train.catalogue.union(test.catalogue)[0]
    if parent is not None:
        all_people, all_items = parent.people.union(people)[0], parent.catalogue.union(catalogue)[0]
        is_contained = all_people is parent.people and all_items is parent.catalogue
        people = all_people if is_contained or parent.people.attributes else people
        catalogue = all_items if is_contained or parent.catalogue.attributes else catalogue
        if parent.includes_unrated:
            train = replace(train, includes_unrated=True)
    split = Split(_reindex_ratings(train, people, catalogue), _reindex_ratings(test, people, catalogue))
    if train.feedback == "ratings" and (is_shared := find_shared_pairs(split.test, split.train)).any():
        example = people.ids.item(split.test.user[is_shared][0]), catalogue.ids.item(split.test.item[is_shared][0])
        raise InputError(
            f"split must have no (user, item) pair in both the training and the test ratings; got {is_shared.sum():,},"
            f" such as {example}. Remove them from one part."
        )
    return split


def _reindex_ratings(data: Ratings, people: IdMap, catalogue: IdMap) -> Ratings:
    if data.people is people and data.catalogue is catalogue:
        return data
    events = data.events
    user = people.rows(data.people.ids).astype(np.int32)[events.user]
    item = catalogue.rows(data.catalogue.ids).astype(np.int32)[events.item]
    return replace(events, people=people, catalogue=catalogue, user=user, item=item).resolve_repeats()


def find_shared_pairs(data: Ratings, other: Ratings) -> np.ndarray:
    """Return a mask of the ratings in `data` whose pair is also in `other`, which has the same id maps."""
    if not len(data):
        return np.zeros(0, bool)
    return np.asarray(other.seen[data.user, data.item] != 0)


def compute_head_mask(data: Ratings, head_fraction: float) -> np.ndarray:
    """Compute a mask of the most-rated `head_fraction` of the items, rounded up. Ties go to the lower index."""
    size = int(np.ceil(round(check_real("exclude_head", head_fraction, 0, 1) * data.n_items, 6)))
    head_mask = np.zeros(data.n_items, bool)
    head_mask[np.argsort(-data.item_counts, kind="stable")[:size]] = True
    return head_mask
