"""The item catalog as arrays, so that a request's constraints cost a few vector operations."""

import threading
from collections.abc import Iterable, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from scipy import sparse

from recbook.agent.schemas import Id, Plan
from recbook.agent.search.index import TextIndex
from recbook.agent.search.metadata import load_item_attributes
from recbook.agent.search.thesaurus import list_excluded_terms
from recbook.data.ratings import Ratings
from recbook.data.titles import split_year

MAX_SAMPLED_RATERS = 400

type ItemSelector = Sequence[int] | np.ndarray | slice


class Catalog:
    """Titles, years and genres by item index. `genre_matrix` is a boolean array of shape (genres, items).

    With `add_metadata`, the text index of a MovieLens set includes the default metadata.
    """

    def __init__(self, data: Ratings, add_metadata: bool = False) -> None:
        self.data, self._add_metadata = data, add_metadata
        self._text_index: TextIndex | None = None
        self._text_index_lock = threading.Lock()
        self.ids: list[Id] = data.catalogue.ids.tolist()
        self.index_by_id = {item_id: index for index, item_id in enumerate(self.ids)}
        self.titles, self.years, genre_lists = (
            list(data.catalogue.attributes.get(name, [None] * data.n_items)) for name in ("title", "year", "genres")
        )
        self.item_genres: list[list[str]] = [list(genres or ()) for genres in genre_lists]
        flat_genres = [genre for genres in self.item_genres for genre in genres]
        self.genres = sorted(set(flat_genres))
        self.genre_indices = {genre: index for index, genre in enumerate(self.genres)}
        self.genre_matrix = np.zeros((len(self.genres), data.n_items), bool)
        item_indices = np.repeat(np.arange(data.n_items), [len(genres) for genres in self.item_genres])
        self.genre_matrix[[self.genre_indices[genre] for genre in flat_genres], item_indices] = True
        self.genre_counts = self.genre_matrix.sum(axis=0)
        self._year_array = np.array(self.years, float)  # An unknown year is NaN, which fails every comparison.
        self.canonical_indices = self._compute_canonical_indices()
        self._is_canonical = self.canonical_indices == np.arange(data.n_items)
        self.get_similarities = lru_cache(512)(self._compute_similarities)

    @property
    def text_index(self) -> TextIndex:
        """The index of the items' text. It is built at first use, so a request with no text never waits for it."""
        with self._text_index_lock:
            if self._text_index is None:
                attributes = load_item_attributes(self.data) if self._add_metadata else self.data.catalogue.attributes
                self._text_index = TextIndex(attributes, self.data.n_items)
            return self._text_index

    def _compute_canonical_indices(self) -> np.ndarray:
        """Map each item to its most-rated duplicate. MovieLens lists a few items under two ids."""
        index_by_metadata: dict[tuple, int] = {}
        canonical_indices = np.arange(self.data.n_items)
        for index in np.argsort(-self.data.item_counts, kind="stable").tolist():
            if self.titles[index] and self.years[index]:
                metadata = (self.titles[index], self.years[index], *self.item_genres[index])
                canonical_indices[index] = index_by_metadata.setdefault(metadata, index)
        return canonical_indices

    def get_indices(self, item_ids: Iterable[Id]) -> list[int]:
        """Return the indices of `item_ids`, skipping unknown ids, which stored preferences may contain."""
        return [self.index_by_id[item_id] for item_id in item_ids if item_id in self.index_by_id]

    def get_ids(self, item_indices: Iterable[int]) -> list[Id]:
        return [self.ids[index] for index in item_indices]

    def format_name(self, item_index: int) -> str:
        """Return the title with its year, or "item <id>" if there is no title."""
        if not self.titles[item_index]:
            return f"item {self.ids[item_index]}"
        title, year = str(self.titles[item_index]), self.years[item_index]
        return f"{title} ({year})" if year and split_year(title)[1] is None else title

    def format_names(self, item_ids: Iterable[Id]) -> list[str]:
        return [self.format_name(index) for index in self.get_indices(item_ids)]

    def get_item_fields(self, index: int) -> dict[str, Any]:
        """Return the fields of the item's `ItemInfo`."""
        title = self.titles[index] and str(self.titles[index])
        return {
            "item_id": self.ids[index],
            "title": title,
            "year": self.years[index],
            "genres": self.item_genres[index],
        }

    def get_mean_rating(self, item_index: int) -> float | None:
        """Return the item's mean rating; None for implicit feedback and for an item with no ratings."""
        has_ratings = self.data.feedback == "ratings" and self.data.item_counts[item_index]
        return float(self.data.item_means[item_index]) if has_ratings else None

    def format_popularity(self, item_index: int) -> str:
        count = int(self.data.item_counts[item_index])
        return f"It has {count:,} {'rating' if self.data.feedback == 'ratings' else 'user'}{'s' * (count != 1)}"

    def compute_plan_mask(self, plan: Plan) -> np.ndarray:
        """Compute a mask of the items that satisfy the genre, year and text constraints of `plan`."""
        mask = np.full(self.data.n_items, not plan.genres)
        for group in plan.genres:
            if all(genre in self.genre_indices for genre in group):
                mask |= self.genre_matrix[[self.genre_indices[genre] for genre in group]].all(axis=0)
        for genre in plan.exclude_genres:
            mask &= ~self.genre_matrix[self.genre_indices[genre]]
        if plan.year_min is not None:
            mask &= self._year_array >= plan.year_min
        if plan.year_max is not None:
            mask &= self._year_array <= plan.year_max
        for first_year, last_year in plan.exclude_years:
            mask &= (self._year_array < first_year) | (self._year_array > last_year)
        if plan.exclude_terms or plan.for_children:
            mask &= ~self.compute_text_exclusion_mask(plan)
        return mask

    def compute_text_exclusion_mask(self, plan: Plan) -> np.ndarray:
        """Compute a mask of the items that match an excluded term of `plan` under any of their ids."""
        mask = np.zeros(self.data.n_items, bool)
        for term in list_excluded_terms(plan):
            mask[self.canonical_indices[self.text_index.match_term(term).item_strengths > 0]] = True
        return mask[self.canonical_indices]

    def exclude_from_mask(self, mask: np.ndarray, item_indices: ItemSelector) -> np.ndarray:
        """Return `mask` without `item_indices` under any of their ids, and without duplicate items."""
        remaining_mask = mask & self._is_canonical
        remaining_mask[self.canonical_indices[item_indices]] = False
        return remaining_mask

    def compute_genre_jaccard(self, left_indices: ItemSelector, right_indices: ItemSelector) -> np.ndarray:
        """Compute the Jaccard similarity of the genre sets of each pair of items."""
        left = self.genre_matrix[:, left_indices].astype(np.float32)
        right = self.genre_matrix[:, right_indices].astype(np.float32)
        intersections = (left.T @ right).astype(float)
        return intersections / np.maximum(left.sum(axis=0)[:, None] + right.sum(axis=0) - intersections, 1)

    @cached_property
    def _interactions(self) -> sparse.csc_array:
        return self.data.histories.build_matrix(np.ones(len(self.data), bool)).tocsc()

    def _compute_similarities(self, item_index: int) -> np.ndarray:
        """Compute each item's similarity in [0, 1]: the cosine of the rater sets, halved if no genre is shared.

        The raters of a popular item are sampled at a fixed stride, which bounds the cost.
        """
        start, stop = self._interactions.indptr[item_index : item_index + 2]
        raters = self._interactions.indices[start:stop]
        sample = raters[:: len(raters) // MAX_SAMPLED_RATERS + 1]
        cooccurrences = np.bincount(self.data.histories.take(sample).csr_index.indices, minlength=self.data.n_items)
        cosine = cooccurrences / max(len(sample), 1) * np.sqrt(len(raters) / np.maximum(self.data.item_counts, 1))
        jaccard = self.compute_genre_jaccard([item_index], slice(None))[0] if self.genres else 1.0
        return (np.minimum(cosine, 1) * (1 + jaccard) / 2).astype(np.float32)
