"""Lookup of items by title. An ambiguous or approximate match is an error that lists the candidates."""

import difflib
import re
import unicodedata
from collections.abc import Callable, Iterable
from functools import cached_property

import numpy as np

from recbook.data.id_map import Id, IdMap
from recbook.errors import InputError

type IndicesByKey = dict[str, list[int]]
type Matches = tuple[list[int], list[int]]  # the item indices of primary and of secondary matches

MAX_LISTED_ITEMS = 8
MAX_TITLE_LENGTH = 500
ARTICLES = "the|a|an|le|la|les|l'|un|une|il|lo|i|gli|una|uno|el|los|las|der|die|das|ein|eine|den|det|de|het|een|en|ett|o|os|as|um"  # noqa: E501  # fmt: skip

_YEAR = re.compile(r"\(((?:18|19|20)\d\d)(?:[-–]\d{0,4})?\)+(?:\s*\(T?V\))?\s*$")
_BARE_YEAR = re.compile(r"(?<=\S)[\s,]+\[?((?:18|19|20)\d\d)\]?\s*$")
_TRAILING_ARTICLE = re.compile(rf"^(.+?), ({ARTICLES})\s*(:.*)?$", re.IGNORECASE)
_LEADING_ARTICLE = re.compile(r"^(?:the|an?) (?=\S)", re.IGNORECASE)
_PARENTHESIS = re.compile(r"\((?:a\.?k\.?a\.? )?([^()]*)\)")
_SUBTITLE = re.compile(r": | - |,? or:? (?=[A-Z])")
_EPISODE = re.compile(r"\bEpisode [IVX\d]+\b")
SPELLINGS = str.maketrans({"&": " and ", "'": "", "’": "", "`": "", "ø": "o", "æ": "ae", "œ": "oe", "ł": "l"})
NUMBERS = {
    word: str(number)
    for words in ("one two three four five six seven eight nine ten eleven twelve", "_ ii iii iv v vi vii viii ix")
    for number, word in enumerate(words.split(), start=1)
}


def split_year(title: str) -> tuple[str, int | None]:
    """Split "Fargo (1996)" into "Fargo" and 1996."""
    match = _YEAR.search(title)
    return (title[: match.start()].strip(), int(match[1])) if match else (title.strip(), None)


def normalize_title(text: str) -> str:
    """Return the lowercase words of `text`, without accents or punctuation."""
    if not text.isascii():
        text = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    return " ".join(re.findall(r"[^\W_]+", text.casefold().translate(SPELLINGS)))


def _build_key(text: str) -> str:
    """Normalize and remove spaces, so that "Spiderman" is "Spider-Man", except between digits: "9 1/2" is not "912"."""
    return re.sub(r"(?<!\d) | (?!\d)", "", normalize_title(text)) or text.strip()


def _build_loose_key(text: str) -> str:
    """Build a key that also equates "Twelve" with "12", and "II" and "Part 2" with "2"."""
    words = " ".join(NUMBERS.get(word, word) for word in normalize_title(text).split())
    return _build_key(re.sub(r"\b(?:part|vol|volume) (?=\d)", "", words))


def _move_article(name: str) -> str:
    """Convert "Matrix, The" to "The Matrix"."""
    match = _TRAILING_ARTICLE.match(name.strip())
    return f"{match[2]} {match[1]}{match[3] or ''}" if match else name.strip()


def _remove_article(name: str) -> str:
    """Convert "Matrix, The" and "The Matrix" to "Matrix"."""
    match = _TRAILING_ARTICLE.match(name.strip())
    return match[1] + (match[3] or "") if match else _LEADING_ARTICLE.sub("", name.strip())


def split_names(title: str) -> list[str]:
    """Return the main name, then the alternative names in parentheses. A leading parenthesis is part of the name."""
    main_name, _, remainder = title.partition(" (")
    return [main_name, *_PARENTHESIS.findall(f"({remainder}")]


def _add_keys(mapping: IndicesByKey, index: int, keys: Iterable[str]) -> None:
    for key in set(keys) - {""}:
        mapping.setdefault(key, []).append(index)


class TitleIndex:
    """An index of items by title. `counts` holds each item's number of ratings, by which matches are ordered."""

    def __init__(self, catalog: IdMap, counts: np.ndarray) -> None:
        self._catalog, self._counts = catalog, counts
        titles = catalog.attributes.get("title", [])
        years = catalog.attributes.get("year", [None] * len(titles))
        self._titles: dict[int, str] = {}  # without the year
        self._years: dict[int, int | None] = {}
        self._primary_index: IndicesByKey = {}
        self._secondary_index: IndicesByKey = {}
        for index in np.argsort(-counts[: len(titles)], kind="stable").tolist():
            if titles[index]:
                title, year = split_year(str(titles[index]))
                self._titles[index], self._years[index] = title, year or years[index]
                main_name, *aliases = split_names(title)
                primary_forms = {title, main_name, _move_article(main_name)}
                forms = {*aliases, *map(_move_article, aliases), *map(_remove_article, [main_name, *aliases])}
                _add_keys(self._primary_index, index, map(_build_key, primary_forms))
                _add_keys(self._secondary_index, index, map(_build_key, forms - primary_forms))

    def find(self, text: str) -> Id:
        """Return the id of the only item whose title matches `text`."""
        if not self._titles:
            raise InputError(f"The data has no titles, so {text!r} can't be looked up. Give ids.")
        if not isinstance(text, str) or not text.strip() or len(text) > MAX_TITLE_LENGTH:
            raise InputError(f"title must be a string of 1 to {MAX_TITLE_LENGTH} characters; got {text!r:.60}.")
        matches = self.find_exact_matches(text) or self._search_title(text, self._match_loosely)
        if len(matches) == 1:
            return self._catalog.ids.item(matches[0])
        if matches:
            listing = self._format_items(matches)
            raise InputError(f"{text!r} matches {len(matches)} titles: {listing}. Add the year, or give the id.")
        listing = self._format_items(self._find_suggestions(text))
        raise InputError(f"No title matches {text!r}." + (f" Did you mean: {listing}?" if listing else ""))

    def resolve_id(self, text: str) -> Id:
        """Return the id for a title or an id. A string that is both ("1984") is a title if the ids are integers."""
        index = self._catalog.get(text)
        if index >= 0 and (self._catalog.ids.dtype == object or not self.find_exact_matches(text)):
            return self._catalog.ids.item(index)
        return self.find(text)

    def find_index(self, name: str, year: int | None) -> int:
        """Return the index of the only item called `name`, or -1. Its year may be unknown, or `year` ± 1."""
        texts = [name] if year is None else [f"{name} ({year + offset})" for offset in (0, -1, 1)]
        for text in texts if name.strip() and len(name) <= MAX_TITLE_LENGTH else ():
            if matches := self.find_exact_matches(text) or self._search_title(text, self._match_loosely):
                return matches[0] if len(matches) == 1 else -1
        matches = [index for index in self.find_exact_matches(name) if self._years[index] is None]
        return matches[0] if len(matches) == 1 else -1

    def find_exact_matches(self, text: str) -> list[int]:
        """Return the indices of exact matches, most rated first. Of duplicate items, only the most rated is listed."""
        return self._search_title(text, self._match_exactly) if text.strip() and len(text) <= MAX_TITLE_LENGTH else []

    def _search_title(self, text: str, match_name: Callable[[str, int | None], Matches]) -> list[int]:
        """Search with `match_name`. A trailing number is tried as part of the title, then as the year."""
        queries = [split_year(text)]
        year_match = _BARE_YEAR.search(text)
        if queries[0][1] is None and year_match:
            queries.append((text[: year_match.start()], int(year_match[1])))
        for name, year in queries:
            primary, secondary = (
                [index for index in indices if year in (None, self._years[index])] for indices in match_name(name, year)
            )
            if primary:
                # A rarely rated "Prestige" must not silently take priority over "The Prestige".
                primary_count = self._counts[primary[0]]
                secondary = [index for index in secondary if year is None and self._counts[index] > primary_count]
            if primary or secondary:
                return self._remove_duplicates(secondary + primary)
        return []

    def _match_exactly(self, name: str, year: int | None) -> Matches:
        """Match the main title; secondarily, the title without its article, or an alternative title."""
        return self._primary_index.get(_build_key(name), []), self._secondary_index.get(_build_key(name), [])

    def _match_loosely(self, name: str, year: int | None) -> Matches:
        """Match the loose key of each name in `name`; secondarily, a part of a title that has a subtitle."""
        keys = [_build_loose_key(_remove_article(part)) for part in split_names(name)]
        candidates, *alias_matches = (self._loose_index.get(key, []) for key in keys)
        key = _build_loose_key(_remove_article(name))
        partial_matches = self._subtitle_index.get(key, []) + self._subtitle_index.get(f"{key} in {year}", [])
        return [index for index in candidates if all(index in matches for matches in alias_matches)], partial_matches

    @cached_property
    def _loose_index(self) -> IndicesByKey:
        mapping: IndicesByKey = {}
        for index, title in self._titles.items():
            names = split_names(title)
            _add_keys(mapping, index, map(_build_loose_key, {*map(_move_article, names), *map(_remove_article, names)}))
        return mapping

    @cached_property
    def _subtitle_index(self) -> IndicesByKey:
        """Items by the parts of their title that identify them: "Terminator 2", "Star Wars (1977)", "A New Hope"."""
        mapping: IndicesByKey = {}
        for index, title in self._titles.items():
            name, year = _remove_article(split_names(title)[0]), self._years[index]
            parts = _SUBTITLE.split(name)
            if len(parts) > 1:
                # By itself, a prefix may be another item of the series, and a subtitle may be a common phrase.
                prefixes = [_build_loose_key(name[: match.start()]) for match in _SUBTITLE.finditer(name)]
                keys = [prefix for prefix in prefixes if re.search(r"\D\d$", prefix)]
                keys += [f"{prefix} in {year}" for prefix in prefixes if year]
                subtitle = _remove_article(parts[-1])
                if len(subtitle.split()) >= 3 or _EPISODE.search(name):
                    keys += [_build_loose_key(subtitle), _build_loose_key(f"{parts[0]} {parts[-1]}")]
                _add_keys(mapping, index, keys)
        return mapping

    @cached_property
    def _search_texts(self) -> dict[int, str]:
        return {
            index: f" {normalize_title(_move_article(split_names(title)[0]))} {normalize_title(title)} "
            for index, title in self._titles.items()
        }

    def _find_suggestions(self, text: str) -> list[int]:
        """Find the title in another year, then titles that contain every word, then titles with a similar spelling."""
        name = _BARE_YEAR.sub("", split_year(text)[0])
        words = [f" {word}" for word in normalize_title(_remove_article(name)).split()]
        texts = self._search_texts.items()
        word_matches = [index for index, title in texts if words and all(word in title for word in words)]
        query, mappings = _build_key(name), (self._primary_index, self._secondary_index)
        keys = [key for key in mappings[0] | mappings[1] if abs(len(key) - len(query)) <= 2 + len(query) // 4]
        keys = difflib.get_close_matches(query, keys, n=4, cutoff=0.75)
        spelling_matches = [index for key in keys for mapping in mappings for index in mapping.get(key, ())]
        return self._remove_duplicates([*self.find_exact_matches(name), *word_matches[:5], *spelling_matches])[
            :MAX_LISTED_ITEMS
        ]

    def _remove_duplicates(self, indices: Iterable[int]) -> list[int]:
        """Keep the first item of each title and year. Items that have no year are all distinct."""
        first_indices: dict[tuple[str, int], int] = {}
        for index in indices:
            key = _build_key(_move_article(self._titles[index]))
            first_indices.setdefault((key, self._years[index] or -1 - index), index)
        return list(first_indices.values())

    def _format_items(self, indices: list[int]) -> str:
        entries = []
        for index in indices[:MAX_LISTED_ITEMS]:
            year = f" ({self._years[index]})" if self._years[index] else ""
            entries.append(f"{self._titles[index]}{year}, id {self._catalog.ids.item(index)!r}")
        if len(indices) > MAX_LISTED_ITEMS:
            entries.append(f"and {len(indices) - MAX_LISTED_ITEMS} more")
        return "; ".join(entries)
