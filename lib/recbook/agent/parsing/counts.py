"""Convert number words to digits, and find the requested list length."""

import re

from recbook.agent.parsing.tokens import ITEM_NOUNS, Message

_NUMBER_WORDS = (
    "one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen"
)
NUMBERS = {word: number for number, word in enumerate(f"{_NUMBER_WORDS} eighteen nineteen".split(), start=1)}
TENS = {"twenty": 20, "thirty": 30, "forty": 40, "fifty": 50, "sixty": 60, "seventy": 70, "eighty": 80, "ninety": 90}
QUANTIFIERS = {
    r"half (?:a )?dozen": 6,
    r"(?:2|a couple(?: of)?) dozen": 24,
    r"(?:a )?bakers dozen": 13,
    r"(?:a |one )?dozen": 12,
    r"(?:a |one )?hundred": 100,
    r"(?<!for )(?<!as )(?<!were )(?<!about )a couple|(?<!a )couple(?: of)?"
    r"|couple of|a pair|a duo|double (?:feature|bill)": 2,
    r"(?:a )?few|(?:a )?trio|triple (?:feature|bill)": 3,
    r"several|(?:a )?quartet": 4,
    r"(?:a )?handful": 5,
    r"(?:a|one) single|single (?:best|film|movie)|just the one": 1,
}
_ONE_AS_COUNT = (
    r"(?:(?<=^ )|(?<= [,.?-] )|(?<= just )|(?<= only )|(?<= me )|(?<= us )"
    r"|(?<= exactly )|(?<= recommend )|(?<= suggest )"
    r"|(?<= pick )|(?<= name )|(?<= need )|(?<= want )|(?<= top )"
    r"|(?<= id like )|(?<= it )|(?<= for ))one(?! of| that| with)"
    rf"|(?<!no )(?<!the )(?<!that )one(?= (?:more|good|great|or 2|{'|'.join(sorted(ITEM_NOUNS))})\b)"
)
_NON_COUNT_SUFFIX = re.compile(
    r" (?:\+ )?(?:stars?|hours?|hrs?|min\w*|years?|yrs?|yo|of us|people"
    r"|(?:(?:of )?(?:my|our) |other )?(?:friend|(?:flat|room|house)?mate|budd(?:y|ie)|pal|colleague|coworker|cousin"
    r"|brother|sister|son|daughter|guy|girl|boy|lad|teen(?:ager)?)s?(?! (?:films?|movies?|G\d+) )"
    r"|adults|guests|pm|am|oclock|point|out of|/"
    r"|times|rules?|things? (?:i|to|is|[,.])|conditions?|requests?|days?|weeks?|months?|nights?) "
)
_NON_COUNT_PREFIX = re.compile(r" (?:my|our|aged?|ages|point|rated|out of|/|seen|watched|saw|is|im|part|pg|set in) $")
_COUNTS_BY_GENRE = r"C\d+ (?:\w+ )?G\d+ (?:\w+ )?(?:and|,|, and|plus|\+) C\d+ (?:\w+ )?G\d+"
_COUNT_SUFFIX = re.compile(rf" (?:\w+ ){{0,3}}?(?:G\d+|{'|'.join(ITEM_NOUNS)}|more|others) ")


def replace_number_words(message: Message) -> None:
    """Replace number words with digits, except "one", which is usually a pronoun."""
    units = "|".join(list(NUMBERS)[:9])
    tens = rf"({'|'.join(TENS)})(?! tens)(?: ({units}))?"
    message.replace_pattern(tens, lambda match: str(TENS[match[1]] + NUMBERS.get(match[2], 0)))
    message.replace_pattern(rf"(?:{'|'.join(list(NUMBERS)[1:])})(?! thousands)", lambda match: str(NUMBERS[match[0]]))
    for pattern, amount in QUANTIFIERS.items():
        message.replace_pattern(pattern, str(amount))


def _is_audience(message: Message, before: str, after: str) -> bool:
    """Return whether the number between `before` and `after` counts people, as in "I have 2 kids"."""
    next_mention = message.mentions.get(next(iter(after.split()), ""))
    is_people = bool(next_mention and next_mention.text in ("kids", "children", "toddlers"))
    has_item_noun = not ITEM_NOUNS.isdisjoint(after.split()[:2])
    return is_people and before.endswith((" have ", " got ", " with ", " for ")) and not has_item_noun


def parse_count(message: Message) -> int | None:
    """Return the requested length: 4 for "3 or 4", 5 for "2 comedies and 3 westerns", and otherwise the last count."""
    message.replace_pattern(_ONE_AS_COUNT, "1")
    message.replace_pattern(r"(?<!no )(?<!not )one(?= G\d+)", "1")
    message.replace_pattern(r"x ?(\d+)|(\d+) ?x", lambda match: match[1] or match[2])
    message.replace_pattern(r"\d+ (?:or|to|-) (\d+)", r"\1")
    message.replace_pattern(r"(?:no|not) more than (?=\d)(\d+)", r"\1")
    message.replace_pattern(r"(?:fewer|less) than (\d{1,3})", lambda match: str(int(match[1]) - 1))

    def tag_count(match: re.Match[str]) -> str:
        before, after = match.string[: match.start()], match.string[match.end() :]
        is_certain = bool(_COUNT_SUFFIX.match(after)) or before.endswith((" top ", " make it ", " make that ", " k "))
        if (
            _is_audience(message, before, after)
            or _NON_COUNT_SUFFIX.match(after)
            or _NON_COUNT_PREFIX.search(before)
            or (not is_certain and re.search(r" (?:for|with|under|over|at|not) $", before))
        ):
            return match[0]
        return message.add_mention("C", (int(match[0]), is_certain), match[0])

    message.replace_pattern(r"[0-9]{1,9}", tag_count)
    counts = [mention.value for mention in message.get_mentions("C")]
    best_counts = [count for count, is_certain in counts if is_certain] or [count for count, _ in counts]
    if len(best_counts) > 1 and message.has_pattern(_COUNTS_BY_GENRE):
        return sum(best_counts)
    return best_counts[-1] if best_counts else None
