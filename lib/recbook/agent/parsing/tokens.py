"""Tokenization, spelling correction, and the mentions recognized in a message."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Literal

from recbook.agent.search.spelling import compute_edit_distance
from recbook.data.titles import normalize_title


def build_word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())


ITEM_NOUNS = build_word_set(
    "film films movie movies flick flicks title titles pic pics picture pictures ones stuff things pick picks option "
    "options rec recs recommendation recommendations suggestion suggestions idea ideas results choices genre genres"
)
STOP_WORDS = ITEM_NOUNS | build_word_set(
    """a about absolutely actually after again ago all also always am amazing an and another any anymore anything are
    around as at awesome based be because been before being belonging best between big bit both bother but by came can
    care case category cheers choose come comes coming containing cool could course crazy date dated dating day decade
    decent definitely did do does during each either elements else enjoy enjoyed era especially even evening ever
    every everything exactly excellent fan fancy fans favorite favourite featuring feel feeling few filmed find fine
    fond for friday from get getting gimme give go goes going gonna good got great had half has have he hello help her
    here hey hi his hit hmm how huge i id ideally if ill im in include including instead interest interested into
    involving is it its ive just keen keep kind kinda kinds know last least let lets like liked list little ll look
    looking lot lots love loved loves made make makes many may maybe me might mind mix mood more most much must my
    name need needs next nice night nights nor now of off oh ok okay on once one only open or other others our out
    over overly particularly perhaps period person please pls plus plz possible prefer preferably pretty produced put
    quite rather really recommend related release released remotely right rule same saturday say see seeing seen set
    she shot should show similar since so solid some somebody someone something sort sorts sound sounds still stories
    story style such suggest sunday sure take taste tell than thank thanks that thats the their them themed then there
    these they theyre thing think this those though time to today tonight too top try type types up us use very vibe
    vibes wanna want wanted wants was watch watched watching way we wed weekend well were weve what whatever whats
    whatsoever when where which while who whole will wish with would yeah year years yes yet you youd your
    finished rented"""
)
SPELLING_TARGETS = build_word_set(
    "action adventure adventures animation animated cartoon cartoons children childrens comedy comedies crime "
    "documentary documentaries drama dramas fantasy fantasies horror "
    "horrors musical musicals mystery mysteries romance "
    "romances romantic science fiction scifi thriller thrillers western westerns scary funny whodunit anything nothing "
    "without except before between eighties nineties seventies something movies"
)
# Valid words within the correction distance of a spelling target.
VALID_NEAR_WORDS = build_word_set(
    "auction chime crimes crimp comely fantastic thrilled mastery fanny scare scarf scars friction faction expect "
    "excerpt noting moves mysterious romans musician musicians comedian comedians carton cartons dramatic adventurer "
    "adventurous excepting nineteen seventeen eighteen sometime sometimes functions adventurers thrills animator"
)
_TOKEN = re.compile(r"['‘’]\d\d\b(?!['’]?s)|[^\W_]+(?:['’`][^\W_]+)*|\.\.+|[<>]=?|[,.;!?()/+&\n—–#-]")
_PUNCTUATION = {"&": "and", "!": ".", "\n": ".", ";": ".", "—": "-", "–": "-"}

type Polarity = Literal["requested", "excluded", "allowed", "accepted"]
"""How a mention constrains the plan. An "allowed" one does not, and an "accepted" one is an optional alternative."""


@dataclass(frozen=True)
class Token:
    """Normalized text, and its character offsets in the raw message."""

    text: str
    start: int
    end: int


@dataclass
class Mention:
    """A recognized phrase. `kind` is its placeholder's letter.

    The kinds are Genre, Mood, Years, Vague years, Title, Count, Discovery and Rewatch. `is_compound` marks a mention
    that is adjacent to another under one negation, or that refers to a whole list. `is_explicit` marks one that follows
    a request verb or a count. A title `is_reference` if it refers to the last list, and `follows_determiner` after "no"
    or "any", where it names a series.
    """

    kind: str
    value: Any
    text: str
    polarity: Polarity = "requested"
    is_compound: bool = False
    is_explicit: bool = False
    is_reference: bool = False
    follows_determiner: bool = False

    @property
    def is_adjective(self) -> bool:
        return bool(re.fullmatch(r".*(?:nny|ary|ky|py|ic|ed|ing|ous|ful|ier|iest|friendly)", self.text))


class Message:
    """`text` consists of words and placeholders, each between single spaces. Patterns match whole words only."""

    def __init__(self) -> None:
        self.text = ""
        self.mentions: dict[str, Mention] = {}
        self.capitalized_words: set[str] = set()
        self.is_translated = False

    def add_mention(self, kind: str, value: object, text: str) -> str:
        """Register a mention, and return its placeholder."""
        placeholder = f"{kind}{len(self.mentions)}"
        self.mentions[placeholder] = Mention(kind, value, text)
        return placeholder

    def replace_pattern(self, pattern: str, replacement: str | Callable[[re.Match[str]], str]) -> None:
        words = _compile_word_pattern(pattern).sub(replacement, self.text).split()
        self.text = f" {' '.join(words)} "

    def tag_pattern(self, pattern: str, kind: str, value: Any) -> None:
        """Replace each match with the placeholder of a new mention. `value` may be a function of the match."""
        get_value = value if callable(value) else lambda _: value
        self.replace_pattern(pattern, lambda match: self.add_mention(kind, get_value(match), match[0]))

    def has_pattern(self, pattern: str) -> bool:
        return bool(_compile_word_pattern(pattern).search(self.text))

    def get_mentions(self, kinds: str, *polarities: Polarity) -> list[Mention]:
        """Return the mentions with one of the letters in `kinds` and one of `polarities` (default: any), in order."""
        mentions = [self.mentions[word] for word in self.text.split() if word in self.mentions]
        return [
            mention
            for mention in mentions
            if mention.kind in kinds and (not polarities or mention.polarity in polarities)
        ]


@lru_cache(2048)
def _compile_word_pattern(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<= )(?:{pattern})(?= )")


def tokenize_message(message: str) -> list[Token]:
    """Split `message` into tokens. A hyphen is kept only between numbers or as a dash, and '95 becomes 1995."""
    tokens = []
    for match in _TOKEN.finditer(message):
        raw, before, after = match[0], message[: match.start()][-3:], message[match.end() :][:1]
        if raw == "-" and after.isalnum() and not (re.search(r"\d['’]?s? ?$", before) and after.isdigit()):
            text = "no" if after.isalpha() and not before[-1:].strip() else ""  # search syntax: comedy -romance
        elif raw == "." and before[-1:].isdigit() and after.isdigit():
            text = "point"
        elif raw[0] in "'‘’":
            text = ("19" if raw[1:] >= "30" else "20") + raw[1:]
        elif raw[0].isalnum():
            text = normalize_title(raw).replace(" ", "")
        else:
            text = "." if raw[0] == "." else _PUNCTUATION.get(raw, raw)
        if text:
            tokens.append(Token(text, *match.span()))
    return tokens


@lru_cache(4096)
def correct_spelling(word: str) -> str:
    """Return the spelling target with the same first letter that is one edit away (two for a long word), or `word`."""
    if len(word) < 5 or len(word) > 15 or word in STOP_WORDS or word in SPELLING_TARGETS or word in VALID_NEAR_WORDS:
        return word
    candidates = [
        (compute_edit_distance(word, target), target)
        for target in SPELLING_TARGETS
        if target[0] == word[0] and abs(len(target) - len(word)) <= 2
    ]
    distance, target = min(candidates, default=(9, word))
    return target if distance <= 1 + (min(len(word), len(target)) >= 8) else word
