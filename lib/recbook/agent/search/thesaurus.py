"""The relations between terms that co-occurrence cannot supply, because requests and tags use different words."""

import re
from functools import lru_cache

from recbook.agent.schemas import Plan

# A pattern of normalized words, with an optional plural "s", and the terms that also count as a match of it.
RELATED_TERMS = {
    # Audiences and occasions
    "teen(?:ager?)?|adolescent": "teen, high school, coming of age",
    "girls night|ladies night|bachelorette|sleepover": "chick flick, girlie",
    "first date|date night|anniversary|valentine": "romantic comedy, chick flick, romantic, love story",
    "film (?:student|buff|school)|cinephile|art ?house": "criterion, masterpiece, film theory",
    "grand(?:ma|pa|mother|father|parent|dad)|granny|elderly": "classic",
    "child(?:ren)?|kid": "children, kids, picture book",
    # Moods
    "violen(?:t|ce)|gor(?:e|y)|blood(?:y|shed)?|brutal|gruesome": "violent, ultraviolence, gore, gory, bloody,"
    " brutal, gruesome",
    "scar(?:y|ier)|frightening|terrifying|creepy": "scary, frightening, terrifying, creepy, horror",
    "feel ?good|cheer(?:ful|y|ing)?|happy|happier|upbeat|uplifting|heart ?warming|wholesome": "feel good, heartwarming,"
    " uplifting, upbeat, sweet",
    "inspir(?:ing|ational)|uplifting|motivational|underdog": "inspirational, uplifting, underdog",
    "co[sz]y|comfort(?:ing)?|relax(?:ing|ed)?|gentle|soothing|unwind": "gentle, warm, easygoing, heartwarming, sweet",
    "sad(?:der)?|cry|tear ?jerker|weepie|moving|emotional|heartbreaking|tragic": "sad, tearjerking, tearjerker,"
    " poignant, tragic, touching",
    "depressing|bleak|grim": "depressing, bleak, grim, downbeat",
    "mind ?(?:bending|bender|blowing)|trippy": "mindfuck, surreal, twist ending, hallucinatory, cerebral",
    "weird|strange|bizarre": "weird, surreal, quirky",
    "thoughtful|thought provoking|makes? me think|philosophical": "thought provoking, cerebral, reflective, philosophy",
    "silly|goofy|dumb|mindless|brainless|brain off": "silly, goofy, madcap, slapstick",
    # Synonyms and narrower terms
    "sex|sexual|nudity|explicit": "sex, sexual, nudity, erotic",
    "rude|crude|vulgar|swearing": "profanity, raunchy, vulgar, sex, nudity",
    "wwii": "world war ii, world war 2, ww2, nazi, holocaust",
    "wwi": "world war i, world war 1, ww1",
    "gangster|mafia|mob|mobster": "gangster, mafia, organized crime",
    "heist|caper|robbery|bank robber(?:y|ie)": "heist, caper, robbery",
    "spy|spie|espionage|secret agent": "spy, espionage, secret agent, james bond",
    "kung fu|karate|martial art": "martial arts, kung fu, karate",
    "superhero(?:e)?|comic book": "superhero, comic book, from comic",
    "court ?room|legal|lawyer|trial": "courtroom, lawyer, trial",
    "cop|police": "cop, police",
    "grow(?:ing|s)? up": "coming of age, childhood",
    "jail": "prison",
    "outer space|space ?ship|astronaut": "space",
    "sport": "baseball, basketball, boxing, football, golf, hockey, soccer",
    "animal|pet": "animal, dog, cat, horse",
    "cooking|chef": "food",
    "true stor(?:y|ie)|(?:real|true) event|biopic|biograph(?:y|ie)": "true story, biopic, biography",
    "lgbtq?|queer": "gay, lesbian, queer, transgender",
    "period (?:drama|piece|film|movie)|costume(?: drama)?": "period piece, costume drama, 18th century, 19th century",
    "road trip": "road movie, road",
    "back in time": "time travel",
    "xmas": "christmas",
    "french": "france",
    "british|english": "uk, england, britain",
    "spanish": "spain",
    "irish": "ireland",
    "scottish": "scotland",
    "chinese": "china, hong kong",
    "dutch": "netherlands",
    "danish": "denmark",
    "norwegian": "norway",
    "finnish": "finland",
    "polish": "poland",
    "greek": "greece",
    "swiss": "switzerland",
    "portuguese": "portugal",
}
UNSUITABLE_FOR_CHILDREN = [
    *("violence", "sex", "rape", "drugs", "horror", "disturbing", "serial killer", "torture", "suicide", "profanity"),
    *("raunchy", "not for kids"),
]
_PATTERNS = [(re.compile(f"(?:{pattern})s?"), terms.split(", ")) for pattern, terms in RELATED_TERMS.items()]


@lru_cache(4096)
def get_related_terms(term: str) -> tuple[str, ...]:
    """Return the terms that count as a match of the normalized `term`."""
    return tuple(related for pattern, terms in _PATTERNS if pattern.fullmatch(term) for related in terms)


def is_violence_term(term: str) -> bool:
    return "gore" in get_related_terms(term)


def is_fear_term(term: str) -> bool:
    return "frightening" in get_related_terms(term)


def list_excluded_terms(plan: Plan) -> list[str]:
    """Return the terms that no item of a list for `plan` may match."""
    return plan.exclude_terms + UNSUITABLE_FOR_CHILDREN * plan.for_children
