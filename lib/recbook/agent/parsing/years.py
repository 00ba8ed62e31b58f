"""Parse years, decades and ranges into inclusive (first, last) spans."""

import re

from recbook.agent.parsing.tokens import Message
from recbook.agent.planning import MAX_YEAR
from recbook.agent.schemas import Plan

type Span = tuple[int, int]
DECADES = {"twenties": 1920, "thirties": 1930, "fou?rties": 1940, "fifties": 1950, "sixties": 1960, "seventies": 1970}
DECADES |= {"eighties": 1980, "ninet(?:ie|y)s": 1990, "noughties|aughts|two thousands": 2000, "twenty tens": 2010}
DECADE_PARTS = {"early": (0, 3), "start": (0, 3), "beginning": (0, 3), "mid": (4, 6), "middle": (4, 6), "late": (7, 9)}
DECADE_PARTS |= {"end": (7, 9), "first half": (0, 4), "second half": (5, 9), "latter half": (5, 9)}
CLASSIC_END_YEAR, RECENT_YEARS, MODERN_YEARS = 1970, 3, 15

_DECADE_PART = "|".join(DECADE_PARTS)
_YEAR = r"(?:the )?(?:years? )?(Y\d+)"
_RELEASE_WORDS = r"(?:(?:from|in|made|released) )*"
_LATER, _EARLIER = "later|after|newer|more recent|up|above|beyond|since", "earlier|before|older|prior|below|under"
_CLOSED_RANGES = (
    rf"between {_YEAR} (?:and|to|-) {_YEAR}",
    rf"{_YEAR} (?:-|to|through|thru|until|till?|up to|up until) {_YEAR}",
)
# "85-89" is years, and "10-15" or "80-90 minutes" is not.
_SHORT_RANGE = (
    r"(?:(?:from|between|in) (?=[3-9])|(?=[5-9]\d (?!and )))(\d\d) (?:-|to|and|through|thru|until) (\d\d)"
    r"(?! (?:min\w*|years?|yrs?|percent) )"
)
_SETTING = (
    r"(?:(?:set(?! of)|(?:takes?|taking) place) (?:[a-z]+ ){0,3}?(?<!made )(?<!released )(?:in|during)"
    r"|(?<!how )(?<!what )(?<!from )about(?= the))"
    r" (?:the )?(?:early |mid |late )?(\d{3}0s|\d{4}|\d\d(?:th|st) century)"
)
# Half-open ranges: a pattern, and the relation of the range to the span that the pattern contains.
_OPEN_RANGES = (
    (
        rf"{_YEAR} (?:(?:or|and) (?:{_LATER})(?! (?:the |than )?Y)|\+|onwards?|forwards?|upwards?|at the earliest)",
        "from",
    ),
    (rf"{_YEAR} (?:to|until|till?|through|up to|-) (?:the )?(?:now|today|present(?: day)?)", "from"),
    (rf"{_YEAR} (?:(?:or|and) (?:{_EARLIER})(?! (?:the |than |to )?Y)|at the latest|backwards?)", "until"),
    (rf"(?:in|on|during) or after {_YEAR}|from {_YEAR} (?:on|up)(?! to | until | the )", "from"),
    (rf"(?:in|on|during) or before {_YEAR}", "until"),
    (rf"(?:before|pre|prior to|(?:older|earlier) than|predat\w+|<) {_RELEASE_WORDS}{_YEAR}", "before"),
    (
        rf"(?:after|post|(?:newer|later|younger|more recent|more modern) than|past|beyond|>) {_RELEASE_WORDS}{_YEAR}",
        "after",
    ),
    (rf"(?:since|this side of|starting(?: with| at)?|at least|as of|>=|min(?:imum)?) {_RELEASE_WORDS}{_YEAR}", "from"),
    (rf"(?:up to(?: and including)?|(?:up )?until|till?|through|by|at most|<=|max(?:imum)?) {_YEAR}", "until"),
)


def tag_years(message: Message, latest_year: int) -> None:
    """Tag year mentions, after `replace_number_words`. "Recent" is relative to `latest_year`, the catalog's last."""

    def get_span(placeholder: str) -> Span:
        return message.mentions[placeholder].value

    def merge_spans(match: re.Match[str]) -> Span:
        years = (*get_span(match[1]), *get_span(match[2]))
        return min(years), max(years)

    message.replace_pattern(r"(?:my|our|his|her|their) (?:early |mid |late )?(?:\d0s|\w+ties)", "")
    message.replace_pattern(r"19 (\d\d|\w+ties)", lambda match: f"19{match[1]}" if match[1].isdigit() else match[1])
    for pattern, start in DECADES.items():
        message.replace_pattern(pattern, f"{start}s")
    message.replace_pattern(r"(\d0) ?(?:s|ies)", lambda match: f"{19 if match[1] >= '20' else 20}{match[1]}s")
    message.replace_pattern(_SHORT_RANGE, lambda match: f"19{match[1]} - {19 + (match[2] < match[1])}{match[2]}")
    message.replace_pattern(r"(from|in|before|after|since) ([3-9]\d)(?= [,.?]| $| and | or | to | on)", r"\1 19\2")
    message.replace_pattern(r"((?:18|19|20)\d)0 ?s", r"\g<1>0s")
    # The period of a story is a search term. Until the years are tagged, an underscore keeps it from being one of them.
    message.replace_pattern(_SETTING, r"set in _\1")
    message.replace_pattern(
        r"(19|20)(\d\d) (-|to|and|or|/) (\d\d)(?= [,.]| $)|(19|20)(\d\d) - (\d\d)", _expand_second_year
    )
    message.tag_pattern(
        rf"(?:({_DECADE_PART}) (?:to |or |and |/ )?)?(?:({_DECADE_PART}) (?:of )?(?:the )?)?(\d{{3}}0)s",
        "Y",
        _parse_decade,
    )
    message.tag_pattern(r"(?:20th|twentieth|last) century", "Y", (1900, 1999))
    message.tag_pattern(r"(?:21st|20 first|this) (?:century|millennium)", "Y", (2000, 2099))
    message.replace_pattern(r"(?:turn of the century|(?:new )?millennium)", "2000")
    message.tag_pattern(
        r"(?:around|circa|about|roughly) ((?:19|20)\d\d)", "Y", lambda match: (int(match[1]) - 2, int(match[1]) + 2)
    )
    message.tag_pattern(r"(?:18[89]|19\d|20\d)\d", "Y", lambda match: (int(match[0]), int(match[0])))
    message.replace_pattern(r"(last|past) decade", "last 10 years")
    message.tag_pattern(
        r"(?:last|past) (\d{1,3}) years", "Y", lambda match: (latest_year - int(match[1]) + 1, MAX_YEAR)
    )
    message.tag_pattern(
        r"(?:at least|over|more than) (\d{2,3}) years old", "Y", lambda match: (0, latest_year - int(match[1]))
    )
    message.replace_pattern(r"(?:i|we) (?:was|were) born(?: in| [(,-])? (Y\d+)(?: \))?", r"\1")
    for pattern in _CLOSED_RANGES:
        message.tag_pattern(pattern, "Y", merge_spans)
    for pattern, relation in _OPEN_RANGES:
        message.tag_pattern(
            pattern, "Y", lambda match, relation=relation: _build_open_span(get_span(match[match.lastindex]), relation)
        )
    message.tag_pattern(
        r"(?:more )?recent(?:ly)?(?! seen| watched)|newer|newest|latest|new releases?",
        "V",
        (latest_year - RECENT_YEARS, MAX_YEAR),
    )
    message.tag_pattern(r"modern|contemporary", "V", (latest_year - MODERN_YEARS, MAX_YEAR))
    old_pattern = (
        r"(?<!year )(?<!years )(?<!good )(?<!same )old(?:er|ies?"
        r"| school)?(?! favou?rite| west )|classics?|vintage|golden age"
    )
    # In "not the old stuff from before 1980" the year overrides "old".
    message.replace_pattern(
        rf"(?:the )?(?:{old_pattern}) (?:stuff|ones|movies|films) (?:from|made) (?P<year>Y\d+)", r"\g<year>"
    )
    message.tag_pattern(old_pattern, "V", (0, CLASSIC_END_YEAR - 1))
    message.replace_pattern(r"_(\w+)", r"\1")


def _expand_second_year(match: re.Match[str]) -> str:
    century, first, separator, second = match.group(1, 2, 3, 4) if match[1] else (match[5], match[6], "-", match[7])
    return f"{century}{first} {separator} {int(century) + (second < first)}{second}"


def _parse_decade(match: re.Match[str]) -> Span:
    parts = [DECADE_PARTS[name] for name in match.group(1, 2) if name] or [(0, 9)]
    return int(match[3]) + parts[0][0], int(match[3]) + parts[-1][1]


def _build_open_span(span: Span, relation: str) -> Span:
    first, last = span
    spans = {"from": (first, MAX_YEAR), "after": (last + 1, MAX_YEAR), "until": (0, last), "before": (0, first - 1)}
    return spans[relation]


def set_years(message: Message, plan: Plan) -> None:
    """Set the years of `plan`. Closed spans and spans joined by "or" form a union, which half-open spans intersect.

    A vague mention, such as "classic", applies only if the message states no year.
    """
    kind = "Y" if message.get_mentions("Y", "requested", "excluded", "accepted") else "V"
    unions: list[list[Span]] = []
    closed_spans: list[Span] = []
    words, previous_index = message.text.split(), 0
    for index, mention in enumerate(map(message.mentions.get, words)):
        if mention and mention.kind == kind and mention.polarity in ("requested", "accepted"):
            first, last = span = mention.value
            if unions and "or" in words[previous_index:index]:
                unions[-1].append(span)
            elif first > 0 and last < MAX_YEAR:
                if not closed_spans:
                    unions.append(closed_spans)
                closed_spans.append(span)
            else:
                unions.append([span])
            previous_index = index
    year_min, year_max = 0, MAX_YEAR
    excluded_spans = [mention.value for mention in message.get_mentions(kind, "excluded")]
    for spans in map(sorted, unions):
        first_year, covered_until = spans[0]
        for first, last in spans[1:]:
            if covered_until + 1 < first:
                excluded_spans.append((covered_until + 1, first - 1))
            covered_until = max(covered_until, last)
        year_min, year_max = max(year_min, first_year), min(year_max, covered_until)
    for first, last in excluded_spans:
        if first == 0:
            year_min = max(year_min, last + 1)
        elif last == MAX_YEAR:
            year_max = min(year_max, first - 1)
        else:
            plan.exclude_years.append((first, last))
    plan.year_min, plan.year_max = year_min or None, None if year_max == MAX_YEAR else year_max
