"""Match titles in a message. They are tagged first, so that "Star Wars" is not a genre and "2001" is not a year."""

import bisect
import re
from collections.abc import Sequence
from functools import cached_property
from itertools import takewhile

from recbook.agent.catalog import Catalog
from recbook.agent.parsing.languages import translate_tokens
from recbook.agent.parsing.tokens import (
    ITEM_NOUNS,
    STOP_WORDS,
    Message,
    Token,
    build_word_set,
    correct_spelling,
    tokenize_message,
)
from recbook.agent.vocabulary import MOOD_PATTERNS, Vocabulary
from recbook.data.titles import normalize_title, split_year

MAX_TITLE_TOKENS, MAX_NAME_TOKENS = 14, 4
NO_CUE, WEAK_CUE, STRONG_CUE = range(3)  # how strongly the preceding words indicate a title
_WOULD_LIKE = re.compile(
    r"\b(?:id|wed|would|d|feel|feeling|felt|me|us|maybe)(?: really| also| just| quite)? (?:like|love)$"
)
_LIKE_AS_VERB = re.compile(r"\b(?:i|we|you|they|he|she|dont|didnt|not|never|do)(?: really| also| just| quite)? like$")
_COMPARISON_CUE = re.compile(
    r"\b(?:like|unlike|similar to|akin to|close to|comparable to"
    r"|resembl\w+|(?:vein|lines|style|spirit|mou?ld|reminiscent"
    r"|reminds? me) of|same \w+ as|such as|a la|based on)(?: the (?:film|movie))?$"
)
_OPINION_CUE = re.compile(
    r"\b(?:(?:dis)?liked|likes|love[ds]?|enjoy(?:ed)?|adored?|hate[ds]?|seen|saw|(?:re)?watched|rewatch|fans? of|not|no"
    r"|finished|rented|adores|enjoys|loving|(?:obsessed|in love) with|(?:crazy|mad|nuts) about|(?:hooked|keen) on"
    r"|except|but|without|than|skip|exclude|excluding|besides|avoid|minus|(?:leave|rule) out|(?:apart|aside) from"
    r"|favou?rite(?: \w+)? is|T\d+ (?:and|or|nor|,|, and|, or))$"
)
# A cue that follows its title, matched against the raw message.
_POSTFIX_CUE = re.compile(
    r"-(?:like|ish|esque|style|type)\b|\s+(?:vibes?|esque|ish|(?:like|style|type|kind of) (?:film|movie|stuff|thing))"
    r"|(?:\s+(?:is|was)|['’]s)\s+(?:(?:really|so|just|pretty|absolutely|such|still|one of|an?|the|my|our|all.time) )*"
    r"(?:great|good|amazing|awesome|brilliant|fantastic|excellent|perfect|superb|wonderful|incredible|fun|best|fav"
    r"|masterpiece|awful|terrible|boring|dull|bad|rubbish)|\s+(?:blew (?:me|my|us)|rocked|ruled)"
    r"|[\s,.!?-]+(?:(?:i )?(?:loved?|liked|enjoyed) it|(?:anything|something|more) (?:similar|like (?:it|that)))",
    re.IGNORECASE,
)
_PERSON_CUE = re.compile(
    r"\b(?:friend|mate|husband|wife|partner|brother|sister|son|daughter|uncle"
    r"|im|am|its|is|hi|hey|thanks|with|for|me and)$"
)
_TOPIC_CUES = ("about", " in", " by", " with", "starring")
_DETERMINER = re.compile(r"\b(?:no|no more|any|without)(?: T\d+ (?:or|nor|and|,))*$")
_SEEN_CUE = re.compile(r"\b(?:seen|saw|watched|finished|rented)(?:(?: all)?(?: of)? the)?$")
_ORDINAL_REFERENCE = re.compile(r"(?:the )?(?:first|second|third|last)(?: one)?")
_ALWAYS_CAPITAL = build_word_set("i ive im id ill")
_DELIMITERS = build_word_set(
    ", . ? ( ) - but and or from with without that which please made released before after since for no not only"
)
_NON_TITLE_WORD = re.compile(
    r"\d{1,2}|\d+s|\w+ties|\w+teen|two|three|four|five|six|seven|eight"
    r"|nine|eleven|twelve|twenty|dozen|couple|no|not|nothing"
    r"|first|second|third|fourth|fifth|number|old|older|new|newer"
    r"|classics?|early|late|mid|recent|different|surprise|\W+"
)


def _classify_cue(before: str) -> int:
    if _WOULD_LIKE.search(before):
        return NO_CUE
    if _LIKE_AS_VERB.search(before):
        return WEAK_CUE
    if _COMPARISON_CUE.search(before):
        return STRONG_CUE
    return WEAK_CUE if _OPINION_CUE.search(before) else NO_CUE


def _is_capitalized_title(raw: str, token: Token, before: str) -> bool:
    """Return whether capitalization marks a title. At the start of a sentence, only a long, isolated word qualifies."""
    if not raw[token.start : token.end].istitle() or _PERSON_CUE.search(before):
        return False
    if before[-1:] in ("", ".", "?"):
        return len(token.text) > 6 and raw[token.end :].strip(" .?!").lower() in ("", "please")
    return not raw.istitle()


class TitleMatcher:
    """Finds the titles of one catalog in messages."""

    def __init__(self, catalog: Catalog, vocabulary: Vocabulary) -> None:
        self.catalog = catalog
        genre_pattern = "|".join(re.escape(normalize_title(genre)) for genre in catalog.genres)
        self._genre_names = re.compile(rf"(?:an? )?(?:{genre_pattern})s?")
        patterns = [*vocabulary.genres_by_pattern, *vocabulary.genres_by_topic, *MOOD_PATTERNS.values()]
        self._keywords = re.compile(rf"\b(?:{'|'.join(patterns)})s?\b")

    @cached_property
    def _sorted_titles(self) -> list[tuple[str, int]]:
        titles = enumerate(self.catalog.titles)
        return sorted((f"{normalize_title(split_year(str(title))[0])} ", index) for index, title in titles if title)

    def build_message(self, raw: str) -> Message:
        """Tokenize `raw`, tag its titles, and correct the spelling of its other words.

        A title's value is its item indices, most rated first (empty if unknown), and whether it follows "seen".
        """
        tokens, message, position = tokenize_message(raw), Message(), 0
        words: list[str] = []
        translations = translate_tokens(raw, tokens)
        message.is_translated = bool(translations)
        if not raw.isupper():
            message.capitalized_words = {token.text for token in tokens if raw[token.start].isupper()}
        while position < len(tokens):
            token, before = tokens[position], " ".join(words[-5:])
            length, item_indices = self._match_title(raw, tokens[position : position + MAX_TITLE_TOKENS], before)
            name_tokens = tokens[position : position + MAX_NAME_TOKENS]
            is_topic = before.endswith(_TOPIC_CUES) and _classify_cue(before) == NO_CUE
            is_ambiguous = length and (is_topic or self._has_content_word(tokens[position + length :][:1]))
            name_length = self._measure_name(name_tokens) if is_ambiguous else 0
            if length == 1 and self._is_unknown_name(raw, tokens[position : position + 2]):
                name_length = max(name_length, 2)
            if name_length > length or (name_length == length > 0 and is_topic):
                length = name_length  # "Emma Thompson" is not the title "Emma".
                words += [token.text for token in tokens[position : position + length]]
            elif length:
                text = raw[token.start : tokens[position + length - 1].end]
                words.append(message.add_mention("T", (item_indices, bool(_SEEN_CUE.search(before))), text))
                message.mentions[words[-1]].follows_determiner = bool(_DETERMINER.search(before))
            else:
                words += (
                    translations[position].split() if position in translations else [self._correct_keyword(token.text)]
                )
            position += length or 1
        message.text = f" {' '.join(words)} "
        return message

    def _correct_keyword(self, word: str) -> str:
        """Correct a misspelled keyword, unless `word` is a keyword itself or a descriptor, such as a name."""
        corrected = word if self._keywords.fullmatch(word) else correct_spelling(word)
        return word if corrected == word or self.catalog.text_index.has_descriptor(word) else corrected

    def _is_unknown_name(self, raw: str, tokens: Sequence[Token]) -> bool:
        """Return whether `tokens` are a given name and a capitalized word: "Michael Douglas" is not "Michael"."""
        if len(tokens) < 2 or not raw[tokens[1].start : tokens[1].end].istitle():
            return False
        return self._has_content_word(tokens[1:]) and tokens[0].text in self.catalog.text_index.given_names

    def _measure_name(self, tokens: Sequence[Token]) -> int:
        """Return the token count of the longest descriptor at the start of `tokens` that ends in a content word."""
        for length in range(len(tokens), 0, -1):
            words = [token.text for token in tokens[:length]]
            is_name = all(map(str.isalpha, words)) and self._has_content_word(tokens[length - 1 : length])
            if is_name and self.catalog.text_index.has_descriptor(" ".join(words)):
                return length
        return 0

    def _match_title(self, raw: str, tokens: Sequence[Token], before: str) -> tuple[int, list[int]]:
        """Return the token count and item indices of the longest title at the start of `tokens`.

        The weaker the cue in `before`, the more evidence is required from capitalization and content words.
        """
        cue, first = _classify_cue(before), tokens[0]
        is_quoted = raw[: first.start][-1:] in tuple("\"“'‘")
        has_postfix_cue = _POSTFIX_CUE.search(raw, first.end, tokens[-1].end + 60)
        if not first.text[0].isalnum() or not (cue or is_quoted or has_postfix_cue or raw[first.start].isupper()):
            return 0, []
        has_case = not raw.isupper() and not (raw.istitle() and cue < STRONG_CUE)
        capitals = [has_case and raw[token.start].isupper() and token.text not in _ALWAYS_CAPITAL for token in tokens]
        for length in range(len(tokens) if self.catalog.data.has_titles else 0, 0, -1):
            span, end = tokens[:length], tokens[length - 1].end
            text, capital_count = raw[first.start : end], sum(capitals[:length])
            if re.search(r"[,;!?] *\d|\W$(?<!\d\))", text) or self._genre_names.fullmatch(normalize_title(text)):
                continue
            is_delimited = length == len(tokens) or tokens[length].text in _DELIMITERS
            has_content = self._has_content_word(span)
            is_name = has_content and not text.isdigit()
            if (is_quoted and raw[end:][:1] in tuple("\"”'’")) or (is_name and _POSTFIX_CUE.match(raw, end)):
                is_title = True
            elif cue == STRONG_CUE:
                is_title = has_content or (is_delimited and not all(token.text in STOP_WORDS for token in span))
                is_title &= not _ORDINAL_REFERENCE.fullmatch(normalize_title(text))
            elif cue == WEAK_CUE:
                is_title = is_name and (capital_count > 0 or length > 1 or is_delimited)
                is_title |= is_delimited and capital_count > (0 if _SEEN_CUE.search(before) else 1)
            else:
                is_capitalized = capital_count > 1 or (length == 1 and _is_capitalized_title(raw, first, before))
                is_title = has_content and is_capitalized
            if not is_title:
                continue
            is_prefix = cue and has_content and is_delimited and (capital_count or length > 1 or cue == STRONG_CUE)
            item_indices = self.catalog.data.titles.find_exact_matches(text) or (
                self._find_by_prefix(text) if is_prefix else []
            )
            if item_indices:
                return length, item_indices
        if cue == STRONG_CUE or (cue and capitals[0]):
            return self._measure_unknown_title(raw, tokens, has_case), []
        return 0, []

    def _has_content_word(self, tokens: Sequence[Token]) -> bool:
        """Return whether `tokens` have a word that is not a keyword, a stop word or a number."""
        words = self._keywords.sub(" ", " ".join(correct_spelling(token.text) for token in tokens)).split()
        return any(word not in STOP_WORDS and not _NON_TITLE_WORD.fullmatch(word) for word in words)

    def _find_by_prefix(self, text: str) -> list[int]:
        """Return the most-rated item whose title starts with `text`, such as "2001" or "Dr. Strangelove", if any."""
        prefix = normalize_title(text).removeprefix("the ") + " "
        start, stop = (bisect.bisect_left(self._sorted_titles, (key,)) for key in (prefix, prefix + "\uffff"))
        item_indices = [index for _, index in self._sorted_titles[start:stop]]
        return sorted(item_indices, key=lambda index: -self.catalog.data.item_counts[index])[:1]

    def _measure_unknown_title(self, raw: str, tokens: Sequence[Token], has_case: bool) -> int:
        """Return the token count of an apparent title that is not in the catalog, or 0."""
        span = list(takewhile(lambda token: token.text not in _DELIMITERS and token.text not in ITEM_NOUNS, tokens))
        capital_indices = [index for index, token in enumerate(span) if has_case and raw[token.start].isupper()]
        if capital_indices:
            length = capital_indices[-1] + 1
            has_sequel_number = length < len(span) and span[length].text.isdigit()
            span = span[: length + has_sequel_number]
        elif not span or span[0].text in ("a", "an", "some") or self._keywords.fullmatch(span[-1].text):
            return 0
        return len(span) if self._has_content_word(span) else 0
