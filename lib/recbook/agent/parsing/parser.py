"""Parse a request into a plan."""

import re
from itertools import product

from recbook.agent.catalog import Catalog
from recbook.agent.conversation import Conversation
from recbook.agent.parsing.counts import parse_count, replace_number_words
from recbook.agent.parsing.genres import MAX_GENRE_GROUPS, set_genres
from recbook.agent.parsing.negation import set_polarities
from recbook.agent.parsing.terms import MAX_TERMS, expand_unknown_titles, inherit_terms, is_child_audience, set_terms
from recbook.agent.parsing.titles import TitleMatcher
from recbook.agent.parsing.tokens import Message
from recbook.agent.parsing.years import set_years, tag_years
from recbook.agent.schemas import Id, Plan
from recbook.agent.vocabulary import MOOD_PATTERNS, OPPOSITE_MOODS, Vocabulary
from recbook.data.titles import normalize_title

MAX_MESSAGE_COUNT = 100
ORDINALS = "first|1st second|2nd third|3rd fourth|4th fifth|5th sixth|6th seventh|7th eighth|8th ninth|9th tenth|10th"
_USER = re.compile(r"\buser(?:[ _-]?id| number)?(?:\s+is)?[\s:=#]*([\w-]*\d[\w-]*)", re.IGNORECASE)
_DISCOVERY = (
    r"surprise|surprising|(?:something|anything) (?:\w+ )?(?:different"
    r"|new|fresh|else entirely)(?! from T)|unusual|unexpected"
    r"|(?:out of|outside(?: of)?|beyond) my (?:comfort zone|usual\w*|bubble)"
    r"|hidden gems?|obscure|underrated|offbeat|discover\w*"
    r"|off the beaten (?:path|track)|(?:lesser|less|little) known|broaden"
    r"|branch out|change of pace|mix it up|adventurous"
    r"|(?:wouldnt|dont|not) (?:normally|usually) (?:watch|pick|choose)|deep cuts?|wild ?card"
)
_REWATCH = (
    r"re ?watch\w*|revisit\w*|(?:watch|see)(?: \w+)? again|old favou?rites?"
    r"|repeats|(?:already|previously) (?:seen|watched|rated)"
    r"(?! T)(?= (?:films|movies|ones|G\d|is|are))|(?:(?<=thing )|(?<=films )"
    r"|(?<=movies )|(?<=ones )|(?<=one )|(?<=movie )|(?<=film )"
    r"|(?<=stuff )|(?<=G\d )|(?<=that )|(?<=if )|(?<=what ))(?:ive|weve|i have"
    r"|we have|i|we)(?: already)? (?:seen|watched|rated|saw)(?! T)"
)
_IGNORED_PHRASES = (
    r"(?:kids|children|family) (?:are|is|arent|have gone|went) (?:\w+ )?(?:asleep"
    r"|in bed|to bed|away|out|gone|home|here)"
    r"|(?:havent|have not|never|not|hadnt) (?:already |yet )?(?:seen"
    r"|watched|rated)(?! an? | any | enough )(?: before| yet)?"
    r"|as long as|\d0s kid|(?:those|theyre|thats|its|they)(?: are| is)? (?:just )?for (?:kids"
    r"|children)|unseen|unwatched|no kidding|(?:when i was|as) a (?:kid|child)"
)
_FOLLOW_UP = (
    r"(?<=^ )(?:but|and|also|now|only|ok but|actually)|(?<!NOT )more(?! than)"
    r"|another|others|what else|instead|same|(?:try|go) again"
    r"|those|these|make (?:it|that|them)|different ones|(?:how|what) about"
)
_REFINEMENT = r"G\d+ (?:too|as well|ones)|(?:also|but|make (?:it|them)) (?:more |a bit )?G\d+"
_QUALIFIER = r"(?<=^ )(?:but|and|also|only|with|set in|by|starring|preferably|ideally)|(?:too|as well)(?= [,.]| $)"
_RESET = (
    r"start (?:over|again|afresh|fresh)|(?:start )?from scratch|(?:fresh|new) (?:start|search|request|topic)|reset"
    r"|(?:forget|scrap|scratch|ignore) (?:all (?:of )?)?(?:that|it|everything|what i said)(?= [,.-]| $| and )"
    r"|never ?mind|(?:clear|drop|remove|no) (?:all |the |my )*(?:filters|constraints|restrictions)"
)
# "5 films from the 60s" is a new request, whereas "5 from the 60s" is a follow-up.
_ANY_ITEM = r"anything(?! (?:else|more|other|similar|like|V\d+) )|whatever|(?<!just )C\d+ (?:films|movies)"
_WHOLE_LIST_REFERENCE = (
    r"(?:(?<=like )|(?<=similar to )|(?<=more of ))(?:that|this|those|these|them|it)(?: one| ones)?(?! to | [a-z]+er )"
)
_AGE_WITH_NOUN = r"(\d\d? (?:(?:year|yr)s? old|yo)) (?:girl|boy|son|daughter|niece|nephew|twin|triplet)s?"
_CONTINUATION = r"keep (?:going|(?:them|em) coming)|(?:go|carry) on|continue|(?<=^ )(?:nah|nope|meh)"


def find_user_id(text: str) -> str | None:
    """Return the id in a phrase such as "user 196", if `text` has one."""
    return next(iter(_USER.findall(text)), None)


class RequestParser:
    """Parses messages about one catalog."""

    def __init__(self, catalog: Catalog, vocabulary: Vocabulary) -> None:
        self.catalog, self.vocabulary, self.title_matcher = catalog, vocabulary, TitleMatcher(catalog, vocabulary)
        self.latest_year = max((year for year in catalog.years if year), default=2000)
        self._topic_pattern = f"(?:{'|'.join(vocabulary.genres_by_topic)})s?"

    def parse_message(self, text: str, user_id: Id | None, k: int, conversation: Conversation) -> Plan:
        """Parse `text`, inheriting constraints from `conversation` if it is a follow-up."""
        plan, stated_id = Plan(user_id=user_id, k=k), find_user_id(text)
        if stated_id and self.catalog.data.people.canonicalize(stated_id) != user_id:
            plan.problems.append(f"The message names user {stated_id:.40}, but the request is user {user_id}'s.")
        message = self.title_matcher.build_message(_USER.sub(" ", text))
        is_reset = message.has_pattern(_RESET)
        message.replace_pattern(f"{_RESET}|{_CONTINUATION}", "")
        has_reference = self._tag_mentions(message, conversation.last_list)
        count = parse_count(message)
        has_instead = message.has_pattern("instead(?! of)")  # `set_polarities` replaces the word.
        set_polarities(message)
        expand_unknown_titles(message, self.catalog)
        mentioned_terms = set_terms(message, plan, self.catalog)
        set_genres(message, plan, self.catalog)
        set_years(message, plan)
        conversation.pending_seen = self._set_titles(message, plan)
        _set_soft_preferences(message, plan, self.catalog)
        # A count, years and exclusions do not start a new subject.
        is_new_subject = plan.like or message.has_pattern(_ANY_ITEM) or message.get_mentions("GMDR", "requested")
        has_new_terms = not set(plan.terms) <= set(plan.not_understood)
        is_new_topic = has_new_terms and not message.has_pattern(_QUALIFIER)
        is_follow_up = has_reference or has_instead or message.has_pattern(_FOLLOW_UP)
        is_follow_up = is_follow_up or not (is_new_subject or is_new_topic)
        if conversation.plan and is_follow_up and not is_reset:
            _inherit_constraints(plan, conversation.plan, message)
            inherit_terms(plan, conversation.plan, mentioned_terms, message.has_pattern(_QUALIFIER))
        if count is not None:
            plan.k = min(max(count, 1), MAX_MESSAGE_COUNT)
            if plan.k != count:
                plan.problems.append(f"A message can ask for 1 to {MAX_MESSAGE_COUNT} films, not {count}.")
        plan.not_understood = list(dict.fromkeys(plan.not_understood))[:20]
        return plan

    def _tag_mentions(self, message: Message, last_list: list[Id]) -> bool:
        """Replace recognized phrases with placeholders, and return whether any refers to `last_list`."""
        message.replace_pattern(_IGNORED_PHRASES, "")
        message.replace_pattern("live action", "non animated")
        message.replace_pattern("cult classics?", "cult")
        message.replace_pattern(
            r"(?:along|on) (?:those|these|the same|similar) lines|in (?:that|the same) vein", "similar"
        )
        if not message.has_pattern("kids?|child(?:ren)?|family"):
            message.replace_pattern(r"for (?:adults|grown ?ups)(?! too| as well)", ", non children ,")
        message.tag_pattern(_DISCOVERY, "D", True)
        replace_number_words(message)
        if message.is_translated:  # "años 80", "80er" and "de 8 años"
            message.replace_pattern(r"years (\d0)|(\d0)er(?: years)?", lambda match: f"{match[1] or match[2]}s")
            message.replace_pattern(r"(\d\d?) years", r"\1 years old")
        message.replace_pattern(r"(?:world war|ww) ?(?:2|ii)|(?:second|2nd) (?:world war|war world)", "wwii")
        message.replace_pattern(r"(?:world war|ww) ?(?:1|i|one)|(?:first|1st) (?:world war|war world)", "wwi")
        message.replace_pattern(r"(?:scared|terrified|frightened) of", "afraid of")
        message.replace_pattern(_AGE_WITH_NOUN, r"\1")
        message.replace_pattern(r"1[3-7] (?:(?:year|yr)s? olds?|yo)", "teenager")
        tag_years(message, self.latest_year)
        has_reference = _tag_references(message, self.catalog.get_indices(last_list))
        for pattern, genres in self.vocabulary.genres_by_pattern.items():
            message.tag_pattern(rf"(?:{pattern})s?", "G", genres)
        message.tag_pattern(self._topic_pattern, "G", lambda match: self._find_topic_genres(match[0]))
        message.tag_pattern(_REWATCH, "R", True)
        for mood, pattern in MOOD_PATTERNS.items():
            message.tag_pattern(pattern, "M", mood)
        return has_reference

    def _find_topic_genres(self, topic: str) -> list[str]:
        """Return the genre that substitutes for `topic`, if the data has it and no metadata mentions `topic`."""
        if self.catalog.text_index.count_described_items(topic):
            return []
        patterns = self.vocabulary.genres_by_topic.items()
        genres = next(genres for pattern, genres in patterns if re.fullmatch(f"(?:{pattern})s?", topic))
        return [genre for genre in genres if genre in self.catalog.genre_indices]

    def _set_titles(self, message: Message, plan: Plan) -> list[Id]:
        """Add the title mentions to `plan`, and return the items that are excluded only because they were seen."""
        seen_ids: list[Id] = []
        for mention in message.get_mentions("T"):
            item_indices, is_seen = mention.value
            item_ids = self.catalog.get_ids(item_indices)
            is_only_seen = is_seen and not message.has_pattern("like|liked|loved?|enjoyed|similar|more")
            if not item_ids:
                plan.not_understood.append(f'"{mention.text:.80}" (no such film in the catalogue or the last list)')
                if mention.polarity == "requested" and not (is_only_seen or mention.is_reference):
                    plan.terms = [*plan.terms, normalize_title(mention.text)][:MAX_TERMS]  # It is reported as no match.
            elif mention.polarity == "excluded":
                plan.exclude_items += item_ids
                if message.has_pattern("like|similar|liked") or mention.text.startswith("the "):
                    plan.unlike += item_ids
            elif mention.polarity == "allowed" or is_only_seen:
                plan.exclude_items += item_ids
                seen_ids += item_ids if is_seen else []
            elif mention.is_compound:
                plan.like += item_ids
            else:
                plan.like += item_ids[:1]
                plan.exclude_items += item_ids[1:]
                if len(item_ids) > 1:
                    title = self.catalog.format_name(item_indices[0])
                    plan.problems.append(f"{mention.text!r} names {len(item_ids)} films. It was read as {title}.")
        return seen_ids


def _tag_references(message: Message, last_list: list[int]) -> bool:
    """Tag references to `last_list`, such as "the second one", as titles. Return whether there are any."""
    previous_count = len(message.mentions)

    def tag_reference(pattern: str, item_indices: list[int]) -> None:
        message.tag_pattern(
            pattern, "T", lambda match: (item_indices, match.string[: match.start()].endswith((" seen ", " watched ")))
        )

    for rank, ordinal in enumerate(ORDINALS.split(), start=1):
        pattern = rf"the (?:{ordinal})(?: one)?(?! time| half)|(?:{ordinal}) one|(?:number|#) {rank}"
        tag_reference(pattern, last_list[rank - 1 : rank])
    message.replace_pattern(r"number one", "the top one")
    tag_reference(r"the top one", last_list[:1])
    tag_reference(r"(?:the|that) last one", last_list[-1:])
    tag_reference(_WHOLE_LIST_REFERENCE, last_list)
    references = list(message.mentions.values())[previous_count:]
    for mention in references:
        mention.is_reference, mention.is_compound = True, len(mention.value[0]) > 1
    return bool(references)


def _set_soft_preferences(message: Message, plan: Plan, catalog: Catalog) -> None:
    moods = [mention.value for mention in message.get_mentions("M", "requested", "accepted")]
    for mention in message.get_mentions("M", "excluded"):
        # "A thriller with no violence" asks for no light mood, if the metadata can exclude the violent ones.
        is_narrowed = plan.genres and mention.text in plan.exclude_terms
        if not (is_narrowed and catalog.text_index.count_described_items(mention.text)):
            moods.append(OPPOSITE_MOODS.get(mention.value, "light"))
    plan.mood, plan.discovery = next(iter(moods), None), bool(message.get_mentions("D", "requested"))
    if message.get_mentions("R") and not message.get_mentions("R", "excluded"):
        is_requested = message.get_mentions("R", "requested") and not message.has_pattern("include|including")
        plan.rewatch = "wanted" if is_requested else "allowed"


def _inherit_constraints(plan: Plan, previous: Plan, message: Message) -> None:
    """Copy to `plan` the constraints of `previous` that the follow-up `message` does not mention."""
    mentioned_genres = {genre for mention in message.get_mentions("G") for genre in mention.value}
    plan.k = previous.k
    inherited_groups = [group for group in previous.genres if not mentioned_genres.intersection(group)]
    has_only_adjectives = all(mention.is_adjective for mention in message.get_mentions("G", "requested"))
    if inherited_groups and plan.genres and message.has_pattern(_REFINEMENT) and has_only_adjectives:
        plan.genres = [old + new for old, new in product(inherited_groups, plan.genres)][:MAX_GENRE_GROUPS]
    plan.genres = plan.genres or inherited_groups
    plan.exclude_genres += [genre for genre in previous.exclude_genres if genre not in mentioned_genres]
    if not message.get_mentions("YV", "requested", "accepted", "allowed"):
        year_min, year_max = plan.year_min or previous.year_min, plan.year_max or previous.year_max
        if not (year_min and year_max and year_min > year_max):
            plan.year_min, plan.year_max = year_min, year_max
        plan.exclude_years += previous.exclude_years
    plan.like = plan.like or [item for item in previous.like if item not in plan.exclude_items]
    plan.for_children |= (
        previous.for_children
        and not message.has_pattern("adults?|grown ?ups?")
        and not any(map(is_child_audience, message.get_mentions("G")))
    )
    plan.mood, plan.discovery = plan.mood or previous.mood, plan.discovery or previous.discovery
    plan.rewatch = plan.rewatch if message.get_mentions("R") else previous.rewatch
