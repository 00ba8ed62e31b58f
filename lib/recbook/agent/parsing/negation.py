"""Assign each mention its polarity, by finding negation cues and their scopes."""

import re
from collections.abc import Sequence
from dataclasses import replace

from recbook.agent.parsing.tokens import ITEM_NOUNS, STOP_WORDS, Mention, Message, Polarity, build_word_set

_NEGATIONS = (
    "not|dont|doesnt|didnt|do not|does not|isnt|arent|wont|wouldnt|never|shouldnt|mustnt|cant|cannot|aint|wasnt"
)
_ADVERBS = r"(?:(?:really|just|so|too|very|a bit|kind of|totally|definitely|absolutely|all|both|also|quite|usually) )*"
_SUBJECT = rf"([GMYVTR]\d+(?: (?:{'|'.join(sorted(ITEM_NOUNS))}))?) {_ADVERBS}"
_CLAUSE_END = r"(?= [,.?)-]| $| but | so | and | though | tonight )"
# Each pattern is replaced by a marker, in order, so a phrase must precede any shorter negation that it contains.
# NOT, NON, EXCEPT, MAY and WANT apply to the following mentions; ISOUT, ISFINE and ISFREE to the preceding ones.
CUES = (
    (
        rf"{_SUBJECT}(?:is|are|s|would be|will be) {_ADVERBS}(?:fine|ok|okay|alright|all right|acceptable|cool)",
        r"\1 ISFINE",
    ),
    (rf"{_SUBJECT}(?:fine|alright){_CLAUSE_END}", r"\1 ISFINE"),  # "drama's fine" has no apostrophe after tokenization
    (
        rf"{_SUBJECT}(?:or not|(?:is |are )?(?:optional|allowed|not (?:required|necessary|needed|a must|a problem)))",
        r"\1 ISFREE",
    ),
    (
        rf"{_SUBJECT}(?:free(?! to)|excluded|aside|sucks?|stinks?|bores?|annoys?|easily"
        r"|freaks? (?:me|us) out|not allowed"
        r"|(?:puts?|sends?) (?:me|us) (?:off|to sleep)|makes? (?:me|us) (?:sick|cringe|gag|yawn|anxious|uncomfortable)"
        r"|gives? (?:me|us|her|him) G\d+|G\d+ (?:me|us)|(?:leaves?) me cold|needs? not apply|off the table"
        r"|(?:i|we) (?:can|could) (?:do|live) without"
        rf"|(?:i|we) (?:hate|cant stand|dont (?:like|want|do)){_CLAUSE_END}"
        rf"|(?:isnt|arent|aint|(?:is |are )?{_ADVERBS}not) {_ADVERBS}(?:my|our"
        r"|for (?:me|us)|an option|wanted|welcome|ok|okay|what)"
        rf"|(?:doesnt|dont|does not|do not) {_ADVERBS}(?:do (?:it|much|anything)|interest|appeal|work|agree)"
        rf"|(?:(?:is |are )?{_ADVERBS}not|isnt|arent|aint)(?= [,.)]| $| though )"
        rf"|(?:[?,.-] )?(?:never(?: ever)? again|not (?:again|any ?more|a chance|a fan|interested)"
        rf"|no more){_CLAUSE_END}"
        rf"|(?:is|are|s|was|were) {_ADVERBS}(?:out|off|banned|boring|dull|awful|terrible|bad|rubbish"
        r"|overrated|the worst|the last thing|excluded|forbidden|lame"
        rf"|a (?:hard |big |definite )?(?:no(?: go| no)?|pass|deal ?breaker|turn ?off))"
        rf"|(?:[?,-] )?(?:no thanks|no thank you|no way|nope|nah|hard pass|ugh|yuck|not for (?:me|us)){_CLAUSE_END}"
        rf"|(?:[?-] )?(?:no|never|pass|not so much|not (?:tonight|today|really)|absolutely not){_CLAUSE_END})",
        r"\1 ISOUT",
    ),
    (r"ISOUT (?:[,.-] )?(?:and )?(?:(?:so|as) (?:is|are|do|does)|same (?:goes )?(?:for|with)|ditto)", "ISOUT . NOT"),
    (
        r"(?:wouldnt|would not) (?:mind|say no to)|(?:cant|cannot"
        r"|never) (?:get enough|go wrong|beat|resist|say no|wait)"
        r"|never (?:get )?(?:tired?|sick|bored)|nothing (?:beats|better than|like a)|why (?:not|dont)|not (?:only|just)"
        rf"|no (?:idea|clue|matter|doubt)|(?:{_NEGATIONS}) (?:know|sure|decide|choose)"
        r"|(?:havent|not) (?:seen|watched|had) (?:an?|any|enough)"
        r"|not enough|if (?:you )?dont mind|(?:instead|rather)(?! of| than| not)",
        "WANT",
    ),
    (
        rf"(?:{_NEGATIONS}) {_ADVERBS}(?:mind|care(?! for| much for)|matter|hate"
        r"|dislike|against|opposed|averse|fussy|picky|bothered"
        r"|necessarily|(?:have|need) to be|object|rule out|exclude|avoid"
        r"|skip)|no (?:problem|issue|objection|preference)s?"
        r"|nothing against|with or without|even if|(?:ok|okay|fine) (?:with"
        r"|if|to)|(?:usually|normally|typically|always)"
        r" (?:watch|go|pick|like|love|prefer)|been watching|(?:can|may) include",
        "MAY",
    ),
    (
        r"(anything|everything|any G\d+|any \w+|all|whatever|nothing|none)(?: else| at all"
        r"| really| goes)? (?:but|bar|save)(?! not| no| nothing| please| i )",
        r"\1 EXCEPT",
    ),
    (
        r"except(?:ing)?(?: for)?|(?:other|else) than|(?:apart|aside) from"
        r"|besides|barring|outside(?: of)?|with the exception of",
        "EXCEPT",
    ),
    (r"(?:that|which|thats|if it|if its)(?: is| are)? (?:isnt|arent|not)|without|w / o|sans|minus|lacking", "EXCEPT"),
    (r"non|anti|un", "NON"),
    (r"avoid|exclud(?:e|ing)", "NOT any"),
    (
        r"(?:cant|cannot|can not) (?:stand|bear|handle|do|watch|take|deal"
        r"|stomach|face|abide|be|have)|(?:rather than|instead of)"
        r"|(?:sick|tired|bored|weary|fed up|done|through|finished|burn(?:ed"
        r"|t) out) (?:and tired |to death )?(?:of|with|on|by)"
        r"|(?:had|seen|watched) enough|enough(?: of| with)?(?= [GMY]\d| the)"
        r"|too (?:many|much)|(?:im|am|so|were) (?:over|off)"
        r"|(?:hold|lose|cut|kill|drop|ditch|scrap|nix|axe|forget|ignore|remove|omit|ban|block|veto)(?:ping|ing)?"
        r"|(?:leave|leaving|rule|filter|keep|take|count|weed|strip)(?: me)? out"
        r"|(?:leave|keep|take|rule)(?= (?:the |any )?G\d+ (?:\w+ )?out )"
        r"|(?:steer|stay|keep|steering|staying)(?: me| us| well)? (?:clear"
        r"|away)|away from|spare (?:me|us)|get rid|pass on"
        r"|(?:gets?|getting|ha(?:s|ve)) G\d+ (?:from|after|with)"
        r"|(?:easy|low) on(?= the | G)|allergic|(?:a )?break from|free (?:of"
        r"|from)|devoid|afraid of|G\d+ of(?= G\d)|easily(?= G)"
        r"|(?:hat|dislik|despis|loath|refus)(?:e|es|ed|ing)|(?:detest|avoid|skip)(?:s|ed|ped|ing|ping)?|unlike"
        r"|(?:than|over)(?= (?:an? |another )?G)|(?<=prefer G\d )to|no longer"
        r"|(?:different|far) from|last thing|opposite of|no|nothing|none|neither|zero|less|fewer|nope|stop"
        rf"|(?:{_NEGATIONS.replace('|cant|cannot', '')})",
        "NOT",
    ),
)
SCOPE_TERMINATORS = build_word_set(". ? ) - but so because though although however yet then WANT")
REQUEST_VERBS = build_word_set("want need give gimme show recommend suggest find get prefer try id looking fancy")
LINKING_WORDS = ITEM_NOUNS | build_word_set(
    "film movie a an the any too very really overly remotely even other kind kinds sort type of related themed "
    "style at all please either"
)
LIST_CONNECTIVES = build_word_set("or nor / ( like such including especially eg")
_PENDING_CUE_CONTINUATION = re.compile(r"(?:, \w+ )*(?:, )?(?:or|nor) |, (?:NOT|ever|please ,|under) ")
POSTFIX_POLARITIES: dict[str, Polarity] = {"ISOUT": "excluded", "ISFINE": "accepted", "ISFREE": "allowed"}
_LIST_CONTINUATION = re.compile(
    r"(?:, (?:G|M|Y|T) )+(?:, )?(?:or|nor|and|/) |(?:, (?:G|M|Y|T) ){2,}(?:$|[.,)])|, (?:or|nor) "
)
_TERM_IS_OUT = (
    r"([a-z]+)(?: (?:films|movies|stuff))? (?:(?:is|are) (?:out|banned|excluded|not my thing)|(?:isnt|arent) my thing"
    r"|[?] (?:no thanks|no way|nope))(?= [,.?)-]| $| but | so | and )"
)


def set_polarities(message: Message) -> None:
    """Set the polarity of each mention in `message`."""
    message.replace_pattern(  # "light on the horror" is a negation.
        r"(M\d+) on(?= the | G)", lambda match: "NOT" if message.mentions[match[1]].value == "light" else "WANT"
    )
    message.replace_pattern(_TERM_IS_OUT, lambda match: match[0] if match[1] in STOP_WORDS else f"{match[1]} ISOUT")
    for pattern, marker in CUES:
        message.replace_pattern(pattern, marker)
    words = message.text.split()
    _ScopeScanner(words, [message.mentions.get(word) for word in words]).scan_words()


def find_word_polarities(message: Message, is_term: Sequence[bool]) -> list[Polarity]:
    """Return the polarity of each word of `message`, after `set_polarities`, reading terms as genres are read.

    The scan uses copies of the mentions, so an unrecognized word never ends the scope of a cue for a genre.
    """
    words = message.text.split()
    mentions = [
        replace(message.mentions[word]) if word in message.mentions else Mention("G", [], word) if is_search else None
        for word, is_search in zip(words, is_term, strict=True)
    ]
    for mention in filter(None, mentions):
        mention.kind = "G" if mention.kind in "TM" else mention.kind
    _ScopeScanner(words, mentions).scan_words()
    return [mention.polarity if mention else "requested" for mention in mentions]


class _ScopeScanner:
    """Scans left to right. A cue's scope extends to its first mention, and then for as long as a list continues."""

    def __init__(self, words: Sequence[str], mentions: Sequence[Mention | None]) -> None:
        self.words, self.mentions = words, mentions
        self.polarity: Polarity = "requested"
        self.last_mention: Mention | None = None  # in the current scope
        self.cue_index = 0
        self.is_in_request = False  # after a request verb or a count
        self.is_prefix_cue = False  # "non-" covers one mention
        self.is_cue_consumed = False  # by an unrecognized word, as in "not too long"
        self.expects_mention = False

    def scan_words(self) -> None:
        for index, (word, mention) in enumerate(zip(self.words, self.mentions, strict=True)):
            has_cue = self.polarity != "requested"
            if word in POSTFIX_POLARITIES:
                self._apply_postfix_cue(index, POSTFIX_POLARITIES[word])
            elif word in ("NOT", "NON", "EXCEPT", "MAY", "unless") or (word == "nor" and not has_cue):
                self._apply_prefix_cue(index, word)
            elif mention and mention.kind != "C":
                self._assign_polarity(index, mention)
            elif word == "but" and self._is_exception(index):
                self._start_scope(index, "excluded")
            elif has_cue and self._is_scope_end(index, word):
                self._start_scope(index, "requested")
            if word in REQUEST_VERBS or (mention and mention.kind == "C"):
                self.is_in_request = True
            elif word in SCOPE_TERMINATORS or word == ",":
                self.is_in_request = False

    def _start_scope(self, index: int, polarity: Polarity) -> None:
        self.polarity, self.last_mention, self.cue_index = polarity, None, index
        self.is_prefix_cue = self.is_cue_consumed = False
        self.expects_mention = True

    def _apply_prefix_cue(self, index: int, word: str) -> None:
        is_cue_pending = self.polarity == "excluded" and self.last_mention is None and not self.is_cue_consumed
        if word == "MAY" or (word == "unless" and not is_cue_pending):
            self._start_scope(index, "allowed" if word == "MAY" or self.polarity == "excluded" else "excluded")
        elif is_cue_pending and word != "NOT":
            self._start_scope(index, "requested")  # "nothing that isn't a comedy"
        else:
            self._start_scope(index, "excluded")
            self.is_prefix_cue = word == "NON"

    def _is_exception(self, index: int) -> bool:
        """Return whether the "but" at `index` means "except", as in "anything from the 90s but horror"."""
        next_mention = next(iter(self.mentions[index + 1 : index + 2]), None)
        is_noun = bool(next_mention and next_mention.kind == "G" and not next_mention.is_adjective)
        is_first_genre = not any(mention and mention.kind == "G" for mention in self.mentions[:index])
        has_quantifier = not {"anything", "everything", "any"}.isdisjoint(self.words[:index])
        return is_noun and is_first_genre and has_quantifier and self.polarity == "requested"

    def _assign_polarity(self, index: int, mention: Mention) -> None:
        if self.polarity != "requested" and not self.expects_mention and self.last_mention:
            has_degree_adverb = self.words[self.cue_index + 1] in ("too", "so", "very", "overly", "that")
            is_new_kind = mention.kind in "DR" or (mention.kind in "YVT" and mention.kind != self.last_mention.kind)
            if self.is_prefix_cue or has_degree_adverb or is_new_kind:
                self._start_scope(index, "requested")
            else:
                mention.is_compound = self.last_mention.is_compound = True
        elif self.is_cue_consumed and mention.kind in "YV":  # "not too long from the 80s"
            self._start_scope(index, "requested")
        mention.polarity, mention.is_explicit = self.polarity, self.is_in_request
        self.last_mention, self.expects_mention = mention, False

    def _is_scope_end(self, index: int, word: str) -> bool:
        """Return whether `word` ends the current scope, and update the scope's flags."""
        if word in SCOPE_TERMINATORS or (self.is_prefix_cue and word.isalpha() and word not in STOP_WORDS):
            return True  # "a non-Disney cartoon" requests a cartoon.
        # After a mention, "like" continues a list only if a genre follows.
        is_comparison = word == "like" and self.last_mention and not self._format_lookahead(index + 1).startswith("G")
        if word in LIST_CONNECTIVES and not is_comparison:
            self.expects_mention, self.is_cue_consumed = True, False
            return False
        if self.last_mention is None or self.expects_mention:
            self.is_cue_consumed |= word.isalpha() and word.islower() and word not in STOP_WORDS
            if word == ",":
                return not _PENDING_CUE_CONTINUATION.match(self._format_lookahead(index))
            if word == "and":  # "without blood and gore"
                return not (self.is_cue_consumed and self._format_lookahead(index).startswith("and G "))
            previous_word, cue_distance = self.words[index - 1], index - self.cue_index
            is_new_request = word in REQUEST_VERBS - {"want", "need", "looking", "get"} and cue_distance > 3
            is_new_subject = word in ("i", "we", "im") and previous_word not in ("think", "thing", "if")
            is_contrast = word == "maybe" or (word in ("just", "only") and cue_distance > 1)
            return is_contrast or is_new_subject or (is_new_request and previous_word != "to")
        if word in (",", "and"):
            self.expects_mention = self._is_list_continued(index, word)
            return not self.expects_mention
        return word not in LINKING_WORDS or (word in ("a", "an") and self.words[index - 1] == "please")

    def _format_lookahead(self, index: int) -> str:
        """Return the words from `index` on, with each mention as its kind and without linking words."""
        ignored_words = LINKING_WORDS - {"a", "an", "please"}
        pairs = zip(self.words[index : index + 30], self.mentions[index : index + 30], strict=True)
        return "".join(f"{mention.kind if mention else word} " for word, mention in pairs if word not in ignored_words)

    def _is_list_continued(self, index: int, word: str) -> bool:
        """Return whether the "," or "and" at `index` continues the list of mentions in the current scope."""
        next_mention = next(filter(None, self.mentions[index:]), None)
        if self.is_prefix_cue or self.last_mention is None or next_mention is None:
            return False
        lookahead, kind = self._format_lookahead(index), next_mention.kind
        is_parallel = kind == self.last_mention.kind and (
            self.last_mention.is_adjective or not next_mention.is_adjective
        )
        if word == "and":
            return is_parallel and lookahead.startswith(f"and {kind} ")
        has_comma = "," in self.words[self.cue_index : index]
        if has_comma and lookahead.startswith(", and "):
            return is_parallel and lookahead.startswith(f", and {kind} ")
        if has_comma and re.match(rf", {kind} (?:$|[.,)])", lookahead):
            return is_parallel
        previous_mentions = filter(None, self.mentions[: self.cue_index])
        has_genre = any(mention.kind == "G" and mention.polarity == "requested" for mention in previous_mentions)
        # "No horror, comedy" requests comedy, and "avoid horror, comedy" does not.
        is_bare_negation = self.words[self.cue_index] == "NOT" and self.mentions[self.cue_index + 1] is not None
        last_element = r", G (?:please )?(?:$|[.,)])" if has_genre else r", G (?:$|[.,)])"
        is_last_element = (has_genre or not is_bare_negation) and bool(re.match(last_element, lookahead))
        is_list = is_last_element or bool(_LIST_CONTINUATION.match(lookahead))
        return is_list and (is_parallel or lookahead.startswith((", or", ", nor")))

    def _apply_postfix_cue(self, index: int, polarity: Polarity) -> None:
        """Apply a cue to the preceding list, as in "horror and romance are out", up to an explicit request."""
        is_first, is_in_list = True, False
        for word, mention in zip(reversed(self.words[:index]), reversed(self.mentions[:index]), strict=True):
            if mention and (is_first or (is_in_list and (polarity == "accepted" or not mention.is_explicit))):
                mention.polarity, is_first = polarity, False
            elif word in ("and", "or", "/"):
                is_in_list = True
            elif mention or (word not in LINKING_WORDS and not (word == "," and is_in_list)):
                break
        self._start_scope(index, "requested")
