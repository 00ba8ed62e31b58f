"""A full-text index of the items' text columns.

SQLite FTS5 holds one row for each distinct value of a column, such as one tag or one name, and a sparse matrix maps
values to items. A phrase therefore never spans two values, and a match can name the value that it came from.
"""

import bisect
import re
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np
from scipy import sparse

from recbook.agent.search.spelling import SpellingCorrector
from recbook.agent.search.thesaurus import get_related_terms
from recbook.data.attributes import TAG_WEIGHTS, AttributeColumn
from recbook.data.titles import normalize_title, split_year

# The factors of a match's strength. A word in a title says less about an item's subject than a tag or a name does.
TITLE_WEIGHT, STEM_WEIGHT, RELATED_WEIGHT = 0.2, 0.6, 0.7
# A match of m words in a value of n words has the strength (m / n) ** LENGTH_EXPONENT.
LENGTH_EXPONENT = 0.3
# Lists are assumed to be in descending order of importance. The value at this position has half the first's weight.
HALF_WEIGHT_POSITION = 15
TAG_COUNT_EXPONENT = 0.25
MIN_PREFIX_LENGTH = 6
_PLURAL = re.compile(r"(?<=\w\w[^\Ws])s\b")
_INFLECTION = re.compile(r"(?<=\w{3})(?:ing|ed|ie|e|y)$")
_AGENT_SUFFIX = re.compile(r"(?<=\w{3})ers?$")
_DEMONYM = re.compile(r"(\w{4,}?)(?:i?an|ese|ish|i)")
_PERSON_FIELD = re.compile(r"(?:director|actor|author|artist|writer|composer)s?|cast", re.IGNORECASE)
_SEQUEL_SUFFIX = re.compile(r"(?:\d|i{2,3}|iv|part|and the|return|forever) ")
_URL = re.compile(r"\w+://\S*|www\.\S+")


class TermMatch(NamedTuple):
    """The strength of each matching value, by value index, and the sum of strength × weight for each item."""

    value_strengths: dict[int, float]
    item_strengths: np.ndarray


def normalize_text(text: str) -> str:
    """Return the lowercase words of `text` without accents, punctuation or a plural "s"."""
    return _PLURAL.sub("", normalize_title(text))


def _list_values(field: str, cell: object) -> list[str]:
    if isinstance(cell, str):
        return [] if _URL.fullmatch(cell) else [split_year(cell)[0]] if field == "title" else cell.split("|")
    return [value for value in cell if isinstance(value, str)] if isinstance(cell, tuple | list) else []


class TextIndex:
    """An index of every column in `attributes` that holds strings or tuples of strings, except URLs. Thread-safe.

    `values` lists the distinct (field, text) pairs, and `weights` has the shape (values, items). A *descriptor* is a
    value of any field but the title.
    """

    def __init__(self, attributes: Mapping[str, AttributeColumn], item_count: int) -> None:
        self._lock = threading.Lock()
        self._connection = sqlite3.connect(":memory:", check_same_thread=False)
        weakref.finalize(self, self._connection.close)
        self.attributes = attributes
        value_indices: dict[tuple[str, str], int] = {}
        entries = [
            (value_indices.setdefault((field, value), len(value_indices)), item_index, weight)
            for field, column in attributes.items()
            if field != TAG_WEIGHTS and (not isinstance(column, np.ndarray) or column.dtype == object)
            for item_index, cell in enumerate(column)
            for value, weight in self._weigh_values(field, item_index, _list_values(field, cell))
        ]
        rows, columns, weights = np.array(entries, float).reshape(-1, 3).T
        coordinates = rows.astype(np.int32), columns.astype(np.int32)
        self.values = list(value_indices)
        self.fields = list(dict.fromkeys(field for field, _ in self.values))
        self.weights = sparse.csr_array((weights.astype(np.float32), coordinates), shape=(len(self.values), item_count))
        self.weights_by_item = self.weights.T.tocsr()
        self.item_counts = np.diff(self.weights.indptr)
        self.field_indices = np.array([self.fields.index(field) for field, _ in self.values], int)
        # Each value's fraction of all the occurrences of its field's values.
        field_totals = np.bincount(self.field_indices, self.item_counts)
        self.value_frequencies = self.item_counts / field_totals[self.field_indices]
        self.is_descriptor = np.array([field != "title" for field, _ in self.values], bool)
        self._country_indices = [i for i, (field, _) in enumerate(self.values) if field.lower().startswith("countr")]
        words = [normalize_title(value) for _, value in self.values]
        self._texts = [f" {_PLURAL.sub('', text)} " for text in words]
        self._descriptors = {self._texts[index] for index in np.flatnonzero(self.is_descriptor).tolist()}
        with self._connection:
            self._connection.execute("CREATE VIRTUAL TABLE texts USING fts5(text, content='', tokenize='porter ascii')")
            self._connection.executemany("INSERT INTO texts(rowid, text) VALUES (?, ?)", enumerate(words))
        self.find_values = lru_cache(4096)(self._find_values)
        self.match_term = lru_cache(128)(self._match_term)

    def _weigh_values(self, field: str, item_index: int, values: list[str]) -> list[tuple[str, float]]:
        """Weigh tags by their counts, if these are known, and other lists by position. Genres have no order."""
        if field == "tags" and TAG_WEIGHTS in self.attributes and (counts := self.attributes[TAG_WEIGHTS][item_index]):
            top_count = max(*counts, 1)
            weights = [(count / top_count) ** TAG_COUNT_EXPONENT * count / (count + 0.5) for count in counts]
            return list(zip(values, weights, strict=False))
        decay = (field != "genres") / HALF_WEIGHT_POSITION
        return [(value, 1 / (1 + decay * position)) for position, value in enumerate(values)]

    @cached_property
    def spelling_corrector(self) -> SpellingCorrector:
        """A corrector to the words of descriptors, and of titles if there is no other text than genres."""
        has_metadata = not {"title", "genres"}.issuperset(self.fields)
        indices = np.flatnonzero(self.is_descriptor | (not has_metadata))
        return SpellingCorrector((self._texts[index], int(self.item_counts[index])) for index in indices.tolist())

    @cached_property
    def given_names(self) -> frozenset[str]:
        """The first words of the names in columns of people, except those that are a descriptor themselves."""
        fields = set(filter(_PERSON_FIELD.fullmatch, self.fields))
        names = (normalize_title(value).split() for field, value in self.values if field in fields)
        return frozenset(word for word in {name[0] for name in names if name[1:]} if not self.has_descriptor(word))

    def has_descriptor(self, phrase: str) -> bool:
        """Return whether `phrase` is a whole descriptor, such as one tag or one name."""
        return f" {normalize_text(phrase)} " in self._descriptors

    def count_described_items(self, term: str) -> int:
        """Count the (descriptor, item) pairs that match `term`."""
        indices = list(self.match_term(term).value_strengths)
        return int(self.item_counts[indices] @ self.is_descriptor[indices])

    @cached_property
    def _item_titles(self) -> tuple[dict[int, str], list[tuple[str, int]]]:
        """The normalized title of each item, and the sorted (title, item index) pairs."""
        value_indices = np.flatnonzero(~self.is_descriptor)
        rows, item_indices = self.weights[value_indices].tocoo().coords
        texts = [self._texts[index].removesuffix("the ") for index in value_indices[rows].tolist()]
        return dict(zip(item_indices.tolist(), texts, strict=True)), sorted(
            zip(texts, item_indices.tolist(), strict=True)
        )

    def find_sequels(self, item_indices: np.ndarray) -> list[int]:
        """Return the items whose title is that of one of `item_indices`, followed by a number, "part" or "and the"."""
        titles, pairs = self._item_titles
        return [
            item_index
            for title in filter(None, map(titles.get, item_indices.tolist()))
            for text, item_index in pairs[
                bisect.bisect_left(pairs, (title,)) : bisect.bisect_left(pairs, (f"{title}~",))
            ]
            if _SEQUEL_SUFFIX.match(text, len(title))
        ]

    def is_series_name(self, name: str) -> bool:
        """Return whether at least two titles consist of the multiword `name`, a colon and a subtitle."""
        titles = (self.values[index][1] for index in self.find_values(name) if not self.is_descriptor[index])
        prefixes = [normalize_title(title.partition(":")[0]).removeprefix("the ") for title in titles if ":" in title]
        return " " in name and prefixes.count(name) >= 2

    def get_item_texts(self, item_index: int) -> Iterator[str]:
        """Yield the item's values from the columns, without using the index."""
        for field, column in self.attributes.items():
            yield from _list_values(field, column[item_index])

    def _find_values(self, phrase: str) -> dict[int, float]:
        """Return the strength, in (0, 1], of each value that contains `phrase` or an inflection of it."""
        words, text = normalize_title(phrase).split(), normalize_text(phrase)
        if not words:
            return {}
        # The words are alphanumeric, and in quotes FTS5 reads none of them as an operator or a column.
        queries = [f'"{" ".join(words)}"', f'"{text}"', f'"{"".join(words)}"']
        # Porter's stemmer equates "animal" with "animation", so a match must also contain `root`.
        root = _INFLECTION.sub("", text.split()[0])
        if len(words) == 1 and len(text) > MIN_PREFIX_LENGTH:  # It does not equate "violent" with "violence".
            root = text[: max(MIN_PREFIX_LENGTH, len(text) - 2)]
            queries.append(f'"{root}"*')
        elif text.endswith("ia"):  # "Russia" finds "Russian".
            queries.append(f'"{text}n"')
        with self._lock:
            rows = self._connection.execute("SELECT rowid FROM texts(?)", [" OR ".join(queries)]).fetchall()
        return {
            index: (1 if f" {text} " in self._texts[index] else STEM_WEIGHT)
            * (1 if self.values[index][0] != "title" else TITLE_WEIGHT)
            * min(len(words) / (self._texts[index].count(" ") - 1), 1) ** LENGTH_EXPONENT
            for (index,) in rows
            if f" {root[:MIN_PREFIX_LENGTH]}" in self._texts[index]
        }

    def _match_term(self, term: str) -> TermMatch:
        """Match `term` in all values, and its related terms in descriptors."""
        strengths = dict(self.find_values(term))
        activity = _AGENT_SUFFIX.sub("ing", term)  # "surfers" finds "surfing".
        activities = [activity] if activity != term and self.has_descriptor(activity) else []
        for related_term in (*get_related_terms(normalize_title(term)), *activities):
            for index, strength in self.find_values(related_term).items():
                if self.is_descriptor[index]:
                    strengths[index] = max(strengths.get(index, 0), RELATED_WEIGHT * strength)
        strengths |= dict.fromkeys(self._find_countries(term), RELATED_WEIGHT)
        return TermMatch(strengths, self.sum_weights(list(strengths), np.array(list(strengths.values()))))

    def _find_countries(self, term: str) -> list[int]:
        """Return the values of a country column that `term` is the regular adjective of: "Korean", "South Korea"."""
        if not (match := _DEMONYM.fullmatch(term)):
            return []
        country = re.compile(f" {match[1]}(?:i?a|any|en|o|y)? $")
        return [index for index in self._country_indices if country.search(self._texts[index])]

    def sum_weights(self, value_indices: list[int] | np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Return, for each item, the sum of its weights for `value_indices`, each multiplied by its coefficient."""
        return coefficients.astype(np.float32) @ self.weights[np.asarray(value_indices, np.int32)]
