"""Find the clauses that describe the user's situation, whose words are no search terms."""

import re
from itertools import pairwise

from recbook.agent.parsing.tokens import ITEM_NOUNS, Message, build_word_set

_SUBJECTS = "i|im|ive|we|were|weve|its|it (?:is|was|has)|my|our|work|today|hes|shes"
_CLAUSE_START = re.compile(rf"(?<= )(?:[,.?()-] |(?:and|but|so|because|since|as|while) (?=(?:{_SUBJECTS}|need|want) ))")
_STATEMENT = re.compile(rf"(?:(?:[,.?()-]|and|but|so|because|since|as|while|ok|okay|well|hi|hey) )*(?:{_SUBJECTS}) ")
# A statement with no subject, such as "rough week" or "after a long shift".
_SITUATION = re.compile(r"\b(?:long|hard|rough|tough|bad|busy|tiring|exhausting) (?:day|week|month|shift)\b")
# A statement with one of these words states a wish, a taste or a subject.
_INTEREST_WORDS = ITEM_NOUNS | build_word_set(
    """WANT want wants wanna need needs looking searching after fancy like likes love loves adore adores enjoy enjoys
    prefer into fan fans obsessed crazy interested fascinated curious keen mood craving feel feeling favorite favourite
    something anything watch see read reading listen about thinking"""
)


def find_background_words(message: Message) -> list[bool]:
    """Return whether each word of `message` is in a clause such as "I had a long day" or "it's raining"."""
    starts = [0, *(match.start() for match in _CLAUSE_START.finditer(message.text)), len(message.text)]
    flags: list[bool] = []
    for start, stop in pairwise(starts):
        clause = message.text[start:stop].lstrip()
        words = clause.split()
        is_statement = bool(_STATEMENT.match(clause) or _SITUATION.search(clause))
        flags += [is_statement and _INTEREST_WORDS.isdisjoint(words)] * len(words)
    return flags
