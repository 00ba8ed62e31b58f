"""Group the words that no rule recognizes into search terms, and find whether each is requested or excluded."""

import re
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from recbook.agent.catalog import Catalog
from recbook.agent.parsing.background import find_background_words
from recbook.agent.parsing.negation import find_word_polarities
from recbook.agent.parsing.tokens import ITEM_NOUNS, STOP_WORDS, Mention, Message, Polarity, build_word_set
from recbook.agent.schemas import Plan
from recbook.agent.search.index import TextIndex, normalize_text
from recbook.agent.search.relevance import MAX_PHRASE_WORDS
from recbook.agent.search.thesaurus import get_related_terms, is_fear_term, is_violence_term
from recbook.agent.vocabulary import GENRE_PATTERNS, TOPIC_PATTERNS
from recbook.data.titles import normalize_title

MAX_TERMS, MAX_INHERITED_EXCLUSIONS, MAX_CORRECTIONS = 12, 300, 20
MIN_COMMON_ITEMS = 3
# Words that are a term only as part of a phrase, such as "comic book" or "rock star".
PHRASE_ONLY_WORDS = build_word_set(
    "book books novel novels read reading song songs track tracks album albums artist artists listen listening "
    "star stars night age period"
)
# Words that never start or end a phrase, though tags such as "very violent" and "disney movie" do.
MODIFIERS = ITEM_NOUNS | build_word_set(
    "a an the some my our very too so really good great best more and or of to in on with for is i film movie "
    "scene scenes content"
)
# These are no subject either, but unlike stop words they can be the object of a negation: "not boring, from the 80s".
_NON_TERMS = (STOP_WORDS | PHRASE_ONLY_WORDS) | build_word_set(
    """actor actress adaptation adaptations adores against age aged ages appropriate bad bored boring bunch centered
    centred character characters dealing deals different directed director directors doing down end ends enjoys
    features first focused full gotta guess happens hasnt havent heres hes him himself hour hours itself lately
    likes main minutes myself near obsessed own people place played playing plays plenty plot probably proper
    recommended says seriously shes smth starring subject suitable takes taking theme themes theres through thx
    together tomorrow topic totally truly turn ur wants watches whos whose why within wondering written youre
    direct directs write writes wrote early late earlier later winning won starred scene scenes content cinema"""
)
_COMPANION = (
    r"(?:(?<=my )|(?<=our ))(G\d+ )?(?:(?:best|little|elderly|young) )?"
    r"(?:wife|husband|partner|(?:girl|boy)?friend|mate|budd(?:y|ie)|son"
    r"|daughter|mom|mum|mother|dad|father|parent|brother|sister|niece|nephew|uncle|aunt|cousin|family|roommate|boss"
    r"|colleague|coworker|class|student|grandson|granddaughter)s?"
)
_SEEN_SERIES = r"(?<!havent )(?<!NOT )(?:seen|watched) (?:(?:all|every)(?: of)?(?: the)?|the)(?= [a-z])"
_VERB_PARTICLES = build_word_set("up off out away")
_SERIES_NOUNS = ITEM_NOUNS | build_word_set("series trilogy franchise sequels saga books")
_CHILD_AUDIENCE = re.compile(f"(?:{GENRE_PATTERNS["Children's"]})s?")
_TOPIC = re.compile(f"(?:{'|'.join(TOPIC_PATTERNS.values())})s?")


class Word(NamedTuple):
    """A word or mention. Alone, a "term" is searched for, and a "mood" only if the metadata has it."""

    text: str
    role: Literal["term", "mood", "part", "stop", "boundary"]
    polarity: Polarity


def is_child_audience(mention: Mention) -> bool:
    return bool(_CHILD_AUDIENCE.fullmatch(mention.text))


def expand_unknown_titles(message: Message, catalog: Catalog) -> None:
    """Turn an unknown title back into words if the index has it, as in "not Disney" or "like Hitchcock"."""
    for placeholder, mention in list(message.mentions.items()):
        if mention.kind == "T" and not mention.value[0] and not mention.is_reference:
            index, words = catalog.text_index, normalize_title(mention.text).split()
            is_descriptor = index.count_described_items(" ".join(_correct_word(index, word) for word in words))
            if is_descriptor or (mention.polarity == "excluded" and not message.has_pattern("like|similar")):
                message.replace_pattern(placeholder, " ".join(["NOT"] * mention.value[1] + words))


def set_terms(message: Message, plan: Plan, catalog: Catalog) -> set[str]:
    """Set the text fields of `plan`, and return every term that `message` mentions, with any polarity."""
    message.replace_pattern(_COMPANION, lambda match: match[1] or "")
    message.replace_pattern(_SEEN_SERIES, "NOT")
    plan.for_children = any(map(is_child_audience, message.get_mentions("G", "requested", "accepted")))
    words = _remove_background_terms(_classify_words(message, catalog), message, catalog)
    terms = list(_list_series(message, catalog))
    if any(word.role in ("term", "mood") or word.text in PHRASE_ONLY_WORDS for word in words):
        index = catalog.text_index
        for position, word in enumerate(words):
            if word.role == "term" and len(plan.corrections) < MAX_CORRECTIONS:
                text = _correct_word(index, word.text, message.is_translated)
                words[position] = Word(text, "stop" if text in _NON_TERMS else "term", word.polarity)
                plan.corrections |= {word.text: text} if text != word.text else {}
        terms += _group_phrases(_remove_phrasal_verbs(words, index), index, message.capitalized_words)
    plan.exclude_terms = list(dict.fromkeys(text for text, polarity in terms if polarity == "excluded"))
    requested = dict.fromkeys(text for text, polarity in terms if polarity == "requested")
    requested_terms = [term for term in requested if term not in plan.exclude_terms]
    unknown_terms = [
        term for term in requested_terms + plan.exclude_terms if not catalog.text_index.match_term(term).value_strengths
    ]
    plan.terms = sorted(requested_terms, key=unknown_terms.__contains__)[:MAX_TERMS]
    plan.not_understood += unknown_terms + [term for term in requested_terms if term not in plan.terms]
    return {text for text, _ in terms}


def inherit_terms(plan: Plan, previous: Plan, mentioned_terms: set[str], is_refinement: bool) -> None:
    """Copy the terms of `previous` that a follow-up does not mention. New terms replace the old, or refine them."""
    mentioned = set(map(normalize_text, mentioned_terms))
    terms, exclusions = (
        [term for term in old_terms if normalize_text(term) not in mentioned]
        for old_terms in (previous.terms, previous.exclude_terms)
    )
    if is_refinement or set(plan.terms) <= set(plan.not_understood):
        plan.terms = (plan.terms + terms)[:MAX_TERMS]
        plan.proposed_items = list(previous.proposed_items)
    plan.exclude_terms = exclusions[-MAX_INHERITED_EXCLUSIONS:] + plan.exclude_terms


def _correct_word(index: TextIndex, word: str, is_foreign: bool = False) -> str:
    if index.find_values(word) or get_related_terms(word):
        return word
    correction = index.spelling_corrector.correct_word(normalize_text(word), is_foreign) or word
    is_false_cognate = is_foreign and not index.given_names.isdisjoint((correction, f"{correction}s"))
    return word if is_false_cognate else correction  # "français" is not "Francis".


def _classify_words(message: Message, catalog: Catalog) -> list[Word]:
    texts = message.text.split()
    is_term = [text.isalnum() and text == text.lower() and text not in _NON_TERMS for text in texts]
    polarities: list[Polarity] = find_word_polarities(message, is_term) if any(is_term) else ["requested"] * len(texts)
    requested_genres = {genre for mention in message.get_mentions("G", "requested") for genre in mention.value}
    words: list[Word] = []
    for text, is_content, polarity in zip(texts, is_term, polarities, strict=True):
        if mention := message.mentions.get(text):
            is_narrowed = words and words[-1].role == "term" and words[-1].polarity == mention.polarity == "excluded"
            if mention.kind == "G" and is_narrowed and requested_genres.intersection(mention.value):
                mention.polarity = "allowed"  # "cartoons, but no Disney cartoons"
            elif mention.kind == "G" and mention.polarity == "excluded" and _TOPIC.fullmatch(mention.text):
                # "horror, but no slashers" does not exclude the genre that substitutes for the topic.
                mention.value = [genre for genre in mention.value if genre not in requested_genres]
            words.append(_classify_mention(mention, catalog, message.is_translated))
        elif is_content:
            # A single letter is no subject, nor is a number, such as an age, except the year of "set in 1492".
            is_number = text.isdigit() and f" set in {text} " not in message.text
            words.append(Word(text, "stop" if is_number or (len(text) < 2 and text < "\u4e00") else "term", polarity))
        elif text.isalnum() and text == text.lower():
            words.append(Word(text, "part" if text in PHRASE_ONLY_WORDS else "stop", "requested"))
        else:
            words.append(Word(text, "boundary", "requested"))
    return words


def _remove_background_terms(words: list[Word], message: Message, catalog: Catalog) -> list[Word]:
    """Make the requested terms of background clauses stop words, if another clause requests something.

    If that is only a genre, common descriptors stay terms: "we're going to Italy, something romantic".
    """
    positions = {i for i, word in enumerate(words) if (word.role, word.polarity) == ("term", "requested")}
    background = {i for i, is_background in enumerate(find_background_words(message)) if is_background} & positions
    if not (positions - background or message.get_mentions("MTD", "requested")):
        if not any(mention.value for mention in message.get_mentions("G", "requested")):
            return words
        background = {i for i in background if not _is_common_descriptor(catalog.text_index, words[i].text)}
    return [word._replace(role="stop") if i in background else word for i, word in enumerate(words)]


def _remove_phrasal_verbs(words: list[Word], index: TextIndex) -> list[Word]:
    """Make the verb of "catch up" or "pulling off" a stop word, unless it is a descriptor or no other term remains."""
    positions = {i for i, word in enumerate(words) if (word.role, word.polarity) == ("term", "requested")}
    verb_positions = set()
    for position in positions - {len(words) - 1}:
        verb, particle = words[position].text, words[position + 1].text
        if particle in _VERB_PARTICLES and verb.isalpha() and index.find_values(verb):
            texts = (verb, f"{verb} {particle}")
            if not any(index.has_descriptor(text) or get_related_terms(text) for text in texts):
                verb_positions.add(position)
    if verb_positions == positions:
        return words
    return [word._replace(role="stop") if i in verb_positions else word for i, word in enumerate(words)]


def _is_common_descriptor(index: TextIndex, text: str) -> bool:
    return index.has_descriptor(text) and index.count_described_items(text) >= MIN_COMMON_ITEMS


def _classify_mention(mention: Mention, catalog: Catalog, is_translated: bool) -> Word:
    text, polarity = mention.text, mention.polarity
    is_content_warning = is_violence_term(text) or (polarity == "excluded" and is_fear_term(text))
    if mention.kind == "M" or (mention.kind == "G" and is_content_warning):
        return Word(text, "mood", polarity)
    if mention.kind != "G":
        return Word(text, "boundary", polarity)
    if not mention.value or _TOPIC.fullmatch(text):
        return Word(text, "term", polarity)
    if is_translated and polarity == "requested" and catalog.text_index.count_described_items(text):
        return Word(text, "term", polarity)
    if not catalog.genre_indices.keys() >= set(mention.value):  # A genre that the data lacks may be a tag.
        name = "children" if is_child_audience(mention) else normalize_title(mention.value[0])
        for term in (text, name):
            if catalog.text_index.count_described_items(term):
                mention.value = []
                return Word(term, "term", polarity)
    return Word(text, "part" if polarity == "requested" else "boundary", polarity)


def _list_series(message: Message, catalog: Catalog) -> Iterator[tuple[str, Polarity]]:
    """Yield the excluded titles that name a series: "no Star Trek", or "I've seen the Alien films"."""
    texts = message.text.split()
    for position, text in enumerate(texts):
        mention = message.mentions.get(text)
        if mention and mention.kind == "T" and mention.value[0] and not mention.is_reference:
            name = normalize_title(mention.text).removeprefix("the ")
            is_plural = not _SERIES_NOUNS.isdisjoint(texts[position + 1 : position + 2])
            if mention.polarity == "excluded":
                is_prefix = not catalog.data.titles.find_exact_matches(mention.text)
                if is_plural or is_prefix or mention.follows_determiner or catalog.text_index.is_series_name(name):
                    yield name, "excluded"
            elif is_plural and mention.value[1]:
                yield name, "excluded"


def _group_phrases(words: Sequence[Word], index: TextIndex, capitalized: set[str]) -> Iterator[tuple[str, Polarity]]:
    """Yield each term and its polarity, taking the longest phrase at each position."""
    position = 0
    while position < len(words):
        spans = (words[position : position + length] for length in range(MAX_PHRASE_WORDS, 1, -1))
        span = next((span for span in spans if _is_phrase(span, index, capitalized)), words[position : position + 1])
        head = next((word for word in span if word.role in ("term", "mood")), span[0])
        if len(span) > 1 or head.role == "term":
            yield " ".join(word.text for word in span), head.polarity
        for word in span:  # "no graphic violence" excludes all violence.
            if word.role == "mood" and (len(span) == 1 or word.polarity == "excluded"):
                is_described = index.count_described_items(word.text) >= MIN_COMMON_ITEMS
                if is_described or (word.polarity == "excluded" and is_violence_term(word.text)):
                    yield word.text, word.polarity
        position += len(span)


def _is_phrase(span: Sequence[Word], index: TextIndex, capitalized: set[str]) -> bool:
    heads = [word for word in span if word.role in ("term", "mood")]
    first, last, text = span[0], span[-1], " ".join(word.text for word in span)
    if len(span) < 2 or any(word.role == "boundary" for word in span) or len({word.polarity for word in heads}) > 1:
        return False
    if get_related_terms(text):
        return True
    if first.text in MODIFIERS or last.text in MODIFIERS or not (heads or last.text in PHRASE_ONLY_WORDS):
        return False
    if any(word.text in ("and", "or") for word in span) and len(heads) > 1:
        return index.has_descriptor(text) and not all(index.has_descriptor(word.text) for word in heads)
    if index.has_descriptor(text):
        return True
    if not all(word.role == "term" or word.text in PHRASE_ONLY_WORDS for word in (first, last)):
        return False
    # An unknown name stays whole, so that "Tom Selleck" does not match Tom Hanks.
    is_name = len(span) == 2 and not index.has_descriptor(last.text)
    is_capitalized = first.text in capitalized and last.text in capitalized and not index.has_descriptor(first.text)
    is_name &= is_capitalized or first.text in index.given_names
    return is_name or bool(heads and index.find_values(text))
