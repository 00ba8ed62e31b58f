"""`Ratings`: a table of user-item interactions, with the id maps of its users and items."""

import hashlib
import html
from collections.abc import Mapping
from dataclasses import InitVar, dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from recbook.data.attributes import TAG_WEIGHTS
from recbook.data.csr_index import CsrIndex, build_csr_index
from recbook.data.histories import Histories
from recbook.data.id_map import Id, IdMap, to_sequence
from recbook.data.merging import concatenate_ratings, reuse_csr_index
from recbook.data.titles import TitleIndex
from recbook.errors import InputError, NotApplicable
from recbook.validation import check_integer, check_real

COLUMNS = ("user", "item", "rating", "timestamp", "variables", "tie_breaker")
POSITIVE_QUANTILE = 0.9
TIE_BREAKER_BITS = 31


class EventLog(NamedTuple):
    """Rows with repeated pairs, and the columns that `resolve_repeats` resolved them to."""

    events: Ratings
    resolved_columns: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False, repr=False)
class Ratings:
    """Ratings in source order, one for each (user, item) pair. Create them with `recbook.load`.

    Parameters
    ----------
    people, catalogue : IdMap
        The id maps of the users and of the items.
    user, item : ndarray of int32
        The user index and the item index of each rating.
    rating : ndarray of float64, optional
        The values; None for implicit feedback without counts.
    timestamp : ndarray of int64, optional
        Seconds since the Unix epoch.
    variables : ndarray of float64, shape (n_ratings, n_variables), optional
        Context variables.
    name : str, default "ratings"
        The data set's name in messages.
    notes : tuple of str, optional
        What the reader skipped or assumed.
    origin : str, optional
        The name of a published set, or a hash of the file's path. It does not change when the ratings do.
    feedback : {"ratings", "counts", "binary"}, default "ratings"
        The meaning of the values.
    is_feedback_declared : bool, default False
        Whether the caller set `feedback`. If not, binary feedback becomes counts when a pair repeats.
    tie_breaker : ndarray of int64, optional
        The order of ratings within one second: ranks if `is_chronological`, and nanoseconds otherwise.
    is_chronological : bool, default False
        Whether the caller declared that each user's rows are oldest first.
    includes_unrated : bool, default False
        Whether the data was loaded with `include_unrated=True`, so that items without ratings are candidates.
    event_log : EventLog, optional
        The input rows, if any pair repeats. See `events`.
    """

    people: IdMap
    catalogue: IdMap
    user: np.ndarray
    item: np.ndarray
    rating: np.ndarray | None = None
    timestamp: np.ndarray | None = None
    variables: np.ndarray | None = None
    name: str = "ratings"
    notes: tuple[str, ...] = ()
    origin: str = ""
    feedback: str = "ratings"
    is_feedback_declared: bool = False
    tie_breaker: np.ndarray | None = None
    is_chronological: bool = False
    includes_unrated: bool = False
    # `dataclasses.replace` copies an InitVar and `dataclasses.fields` omits it, so saved engines hold no events.
    event_log: InitVar[EventLog | None] = None

    def __post_init__(self, event_log: EventLog | None) -> None:
        if self.rating is None:
            vars(self)["feedback"] = "binary"
        # The log describes only the columns that it was resolved to, so any change to a column discards it.
        if event_log and all(getattr(self, name) is event_log.resolved_columns.get(name) for name in COLUMNS):
            vars(self)["event_log"] = event_log

    def __len__(self) -> int:
        return len(self.user)

    @property
    def n_users(self) -> int:
        """The number of users in the id map, including any without ratings."""
        return len(self.people)

    @property
    def n_items(self) -> int:
        """The number of items in the catalog, including any without ratings."""
        return len(self.catalogue)

    @property
    def shape(self) -> tuple[int, int]:
        """The pair (`n_users`, `n_items`)."""
        return self.n_users, self.n_items

    @cached_property
    def csr_index(self) -> CsrIndex:
        return build_csr_index(self.user, self.item, self.shape)

    @cached_property
    def histories(self) -> Histories:
        """Every user's history, in ascending id order."""
        user_indices = np.arange(self.n_users)
        return Histories(self.csr_index, self.n_items, self.rating, self.timestamp, user_indices, self.time_order)

    @cached_property
    def time_order(self) -> np.ndarray | None:
        """An int64 sort key for each rating, equal only where the order in time is unknown; None if there is no order.

        Keys can exceed 2**53, so a conversion to float loses their order.
        """
        if self.timestamp is None or self.tie_breaker is None:
            return self.tie_breaker if self.timestamp is None else self.timestamp
        seconds = self.timestamp
        if np.abs(seconds).max(initial=0) >= 2 ** (63 - TIE_BREAKER_BITS):  # after the year 2106
            seconds = np.unique(seconds, return_inverse=True)[1]
        return (seconds << TIE_BREAKER_BITS) + self.tie_breaker

    @property
    def events(self) -> Ratings:
        """Every input row, repeated pairs included. Call `resolve_repeats` on it, or on a subset, before training."""
        log: EventLog | None = vars(self).get("event_log")
        if log is None:
            return self
        shared_fields = ("people", "catalogue", "name", "origin", "includes_unrated")
        return replace(log.events, **{name: getattr(self, name) for name in shared_fields})

    @property
    def stars(self) -> sparse.csr_array:
        """The rating matrix: CSR, in ascending id order. A rating of 0 is stored, and implicit feedback is 1."""
        return self.histories.stars

    @property
    def seen(self) -> sparse.csr_array:
        """The binary interaction matrix: CSR, in ascending id order, with 1 where there is a rating."""
        return self.histories.seen

    @cached_property
    def item_counts(self) -> np.ndarray:
        """The number of ratings of each item."""
        return np.bincount(self.item, minlength=self.n_items)

    @property
    def mean_history_length(self) -> float:
        """The mean length of a history, among users who have one."""
        return len(self) / max(int(np.count_nonzero(self.histories.counts)), 1)

    @cached_property
    def user_means(self) -> np.ndarray:
        """Each user's mean rating; the mean of all ratings for a user who has none."""
        return self.histories.compute_means(self.mean)

    @cached_property
    def item_means(self) -> np.ndarray:
        """Each item's mean rating; the mean of all ratings for an item that has none."""
        totals = np.bincount(self.item, self.rating, self.n_items)
        return np.where(self.item_counts > 0, totals / np.maximum(self.item_counts, 1), self.mean)

    @cached_property
    def scale(self) -> tuple[float, float]:
        """The lowest and the highest rating."""
        return (1.0, 1.0) if self.rating is None else (float(self.rating.min()), float(self.rating.max()))

    @cached_property
    def mean(self) -> float:
        return 1.0 if self.rating is None else float(self.rating.mean())

    @cached_property
    def positive_rating(self) -> float:
        """The value that represents a liked item: a high quantile, which excludes outliers among counts."""
        if self.rating is None:
            return 1.0
        high = float(np.quantile(self.rating, POSITIVE_QUANTILE, method="higher"))
        return high if high > self.scale[0] or self.feedback == "counts" else self.scale[1]

    @property
    def has_titles(self) -> bool:
        return any(self.catalogue.attributes.get("title", ()))

    @cached_property
    def items(self) -> pd.DataFrame:
        """Title, year, a tuple of genres and the other columns of the item table, indexed by id."""
        frame = self.catalogue.to_frame().drop(columns=TAG_WEIGHTS, errors="ignore")
        frame = frame.reindex(columns=list(dict.fromkeys(["title", "year", "genres", *frame.columns])))
        genres = self.catalogue.attributes.get("genres", [None] * self.n_items)
        return frame.assign(year=frame["year"].astype("Int64"), genres=[tuple(names or ()) for names in genres])

    @cached_property
    def users(self) -> pd.DataFrame:
        """The columns of the user table, indexed by id."""
        return self.people.to_frame()

    @cached_property
    def titles(self) -> TitleIndex:
        return TitleIndex(self.catalogue, self.item_counts)

    def find(self, title: str) -> Id:
        """Find an item by its title.

        Parameters
        ----------
        title : str
            The title, with or without the year. Case, accents, punctuation and the position of an article are ignored.

        Returns
        -------
        int or str
            The item's id.

        Raises
        ------
        InputError
            If no title or several titles match. The message lists the candidates.
        """
        return self.titles.find(title)

    def get_item_indices(self, items: Any) -> np.ndarray:
        """Return the indices of ids, titles, or a frame's `item` column. See `TitleIndex.resolve` for strings."""
        items = to_sequence(items["item"] if isinstance(items, pd.DataFrame) and "item" in items else items)
        if self.has_titles:
            items = [self.titles.resolve_id(item) if isinstance(item, str) else item for item in items]
        return self.catalogue.rows(items)

    def build_history(self, liked: Any) -> Histories:
        """Build a cold-start user's history from titles, ids, or a mapping or frame of item ratings, oldest first."""
        is_rating_series = isinstance(liked, pd.Series) and liked.name in (None, "rating")
        if is_rating_series and list(liked.index) != list(range(len(liked))):
            raise InputError("A Series may hold either items or their ratings. Pass its .tolist() or its .to_dict().")
        item_indices = self.get_item_indices(liked)
        is_rating_frame = isinstance(liked, pd.DataFrame) and {"item", "rating"} <= set(liked.columns)
        if isinstance(liked, Mapping) or (is_rating_frame and self.feedback != "binary"):
            pairs = zip(liked["item"], liked["rating"], strict=True) if is_rating_frame else liked.items()
            bounds = {"ratings": self.scale, "counts": (0, np.inf), "binary": (-np.inf, np.inf)}[self.feedback]
            values = [check_real(f"The rating of {item!r}", value, *bounds) for item, value in pairs]
        else:
            values = [self.positive_rating] * len(item_indices)
        last_positions = dict(sorted((index, position) for position, index in enumerate(item_indices.tolist())))
        arrays = [0, len(last_positions)], list(last_positions), list(last_positions.values())
        csr_index = CsrIndex(*(np.array(array, np.int32) for array in arrays))
        positions = np.arange(len(item_indices))
        timestamps = None if self.timestamp is None else self.timestamp.max() + positions
        ratings = None if self.rating is None else np.array(values)
        return Histories(
            csr_index, self.n_items, ratings, timestamps, None, positions if self.is_chronological else None
        )

    def get_time_order(self, purpose: str) -> np.ndarray:
        """Return `time_order`, or raise `NotApplicable` if the data has none."""
        if self.time_order is None:
            raise NotApplicable(
                f"{self.name} has no timestamps, which {purpose} needs. "
                "If its rows are in time order, load it with chronological=True."
            )
        return self.time_order

    def get_columns(self) -> dict[str, Any]:
        """Return the per-rating arrays that the data has, by name."""
        return {name: getattr(self, name) for name in COLUMNS if getattr(self, name) is not None}

    def take(self, positions: np.ndarray) -> Ratings:
        """Select ratings.

        Parameters
        ----------
        positions : ndarray of int or bool
            The positions of the ratings, or a mask.

        Returns
        -------
        Ratings
            Those ratings, with the same users and items as this data.
        """
        return replace(self, notes=(), **{name: column[positions] for name, column in self.get_columns().items()})

    def compact(self, *, users: bool = True, items: bool = True) -> Ratings:
        """Remove the users and the items that have no ratings."""
        if self.events is not self:
            return replace(self.events.compact(users=users, items=items).resolve_repeats(), notes=self.notes)
        changes: dict[str, Any] = {}
        for is_requested, column, id_map_name in ((users, "user", "people"), (items, "item", "catalogue")):
            if is_requested:
                is_present = np.bincount(getattr(self, column)) > 0
                changes[id_map_name] = getattr(self, id_map_name).take(np.flatnonzero(is_present))
                changes[column] = (np.cumsum(is_present, dtype=np.int32) - 1)[getattr(self, column)]
        return replace(self, **changes)

    def sample(self, users: int | None = None, items: int | None = None, seed: int = 0) -> Ratings:
        """Select a random sample of the users, and the most-rated items.

        Parameters
        ----------
        users, items : int, optional
            The maximum number of users and of items. The default is all.
        seed : int, default 0
            The random seed of the user sample.

        Returns
        -------
        Ratings
            The ratings of those users for those items. Users and items without ratings are removed.

        Raises
        ------
        InputError
            If `users` or `items` is not a positive integer.
        """
        for name, count in (("users", users), ("items", items)):
            if count is not None:
                check_integer(name, count)
        user_indices = np.random.default_rng(seed).permutation(self.n_users)[:users]
        item_indices = np.argsort(-self.item_counts, kind="stable")[:items]
        events = self.events
        sample = events.take(np.isin(events.user, user_indices) & np.isin(events.item, item_indices)).compact()
        return sample.resolve_repeats()

    def find_latest_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the ascending index of each pair's latest row (by time, then by position), and each pair's sum."""
        pairs = self.user.astype(np.int64) * self.n_items + self.item
        order = np.lexsort((pairs,) if self.time_order is None else (self.time_order, pairs))
        is_first = np.append(True, np.diff(pairs[order]) != 0)
        values = np.ones(len(self)) if self.rating is None else self.rating[order]
        totals = np.add.reduceat(values, np.flatnonzero(is_first))
        latest_indices = order[np.roll(is_first, -1)]
        by_position = np.argsort(latest_indices)
        return latest_indices[by_position], totals[by_position]

    def resolve_repeats(self) -> Ratings:
        """Keep the latest row of each pair, with the sum of its counts or with its latest rating."""
        if len(self.csr_index.indices) == len(self):
            return self
        latest_indices, totals = self.find_latest_rows()
        result = self.take(latest_indices)
        if self.feedback == "counts" or (self.feedback == "binary" and not self.is_feedback_declared):
            result = replace(result, rating=totals, feedback="counts")
        return replace(result, notes=self.notes, event_log=EventLog(self, result.get_columns()))

    def merge(self, other: Ratings) -> Ratings:
        """Append `other`, which may have new users and items. Ratings with no timestamp are the newest.

        This data's `feedback` decides how repeated pairs are resolved, also those within `other`.
        """
        new_events = other.events
        combined = concatenate_ratings(self, new_events)
        reuse_csr_index(combined, self)
        result = combined.resolve_repeats()
        if self.events is self:
            return result
        events = replace(concatenate_ratings(self.events, new_events), feedback=result.feedback)
        return replace(result, event_log=EventLog(events, result.get_columns()))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the ids and of all per-rating columns, in order. It excludes titles and other attributes."""
        digest = hashlib.sha256(repr((self.people.ids.tolist(), self.catalogue.ids.tolist())).encode())
        for column in self.get_columns().values():
            digest.update(np.ascontiguousarray(column).data)
        if self.feedback == "counts":  # the same values give other results as ratings
            digest.update(b"counts")
        return digest.hexdigest()[:16]

    def to_frame(self) -> pd.DataFrame:
        """Export the ratings.

        Returns
        -------
        pandas.DataFrame
            The columns `user` and `item` (ids), and `rating`, `timestamp` and `variable_0`, `variable_1` and so on if
            the data has them. `timestamp` is float64 if it has fractions of a second. `attrs` holds the feedback type
            for `recbook.load`.
        """
        columns = {"user": self.people.ids[self.user], "item": self.catalogue.ids[self.item]}
        if self.rating is not None:
            columns["rating"] = self.rating
        if self.timestamp is not None:
            columns["timestamp"] = self.timestamp
            if self.tie_breaker is not None and not self.is_chronological:
                upper_bounds = np.nextafter(self.timestamp + 1.0, -np.inf)  # rounding must not reach the next second
                columns["timestamp"] = np.minimum(self.timestamp + self.tie_breaker / 1e9, upper_bounds)
        if self.variables is not None:
            columns |= {f"variable_{index}": column for index, column in enumerate(self.variables.T)}
        frame = pd.DataFrame(columns)
        if len(self) and self.feedback != "binary":
            summary = {"row_count": len(self), "scale": self.scale, "mean": self.mean}
            frame.attrs["recbook"] = {"feedback": self.feedback, **summary}
        return frame

    def __getstate__(self) -> dict[str, Any]:
        # Jobs sent to other processes rebuild the matrices faster than they could receive them.
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    def __repr__(self) -> str:
        unit = "clicks" if self.rating is None else "counts" if self.feedback == "counts" else "ratings"
        scale = "" if self.rating is None or not len(self) else ", from {:g} to {:g}".format(*self.scale)
        timing = "no timestamps" if self.timestamp is None else "with timestamps"
        return f"{self.name}: {len(self):,} {unit} of {self.n_items:,} items by {self.n_users:,} users{scale}, {timing}"

    def _repr_html_(self) -> str:
        lines = "<br>".join(html.escape(line) for line in (repr(self), *self.notes))
        return f"<p>{lines}</p>{self.take(np.arange(min(5, len(self)))).to_frame().to_html(index=False)}"
