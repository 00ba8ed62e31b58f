"""Patterns for genres and moods, and their mapping to a data set's genre names."""

import re
from collections.abc import Sequence

from recbook.data.titles import normalize_title
from recbook.errors import InputError

# Patterns match whole words of normalized text, with an optional plural "s". In a key, "+" joins genres.
GENRE_PATTERNS = {
    "Romance+Comedy": "rom ?com|(?<!non )romantic comed(?:y|ie)",
    "Comedy+Drama": "dramed(?:y|ie)|tragicomed(?:y|ie)",
    "Action": "action(?: packed)?|actioner|actiony",
    "Adventure": "adventure|adventury",
    "Animation": "animation|animated|cartoon(?:y|ish)?|toon",
    "Children's": "(?<!about a )"
    "(?:child(?:ren)?|kid(?:die|do|dy)?s?|(?<!my )(?<!our )(?<!dysfunctional )(?<!crime )family)"
    "(?: friendly)?(?! drama| hate| dont| abuse)|(?<!dysfunctional )families|toddler|preschooler|little ones|youngster"
    "|childish|grand(?:kid|children)|(?:[2-9]|1[0-2]) (?:(?:year|yr)s? old|yo)",
    "Comedy": "comed(?:y|ie|ic)|comic(?:al)?(?! book)|funn(?:y|ie|ier|iest)|hilarious|humou?r(?:ous)?|laugh(?:ing|ter)?"
    "|amusing|giggle|chuckle|lol|joke|cracks? me up",
    "Crime": "crime|criminal|cops? and robber",
    "Documentary": "documentar(?:y|ie)|docu?|doco|docuserie|non ?fiction|factual",
    "Drama": "drama|dramatic|melodrama",
    "Fantasy": "fantas(?:y|ie|tical)",
    "Film-Noir": "(?:films? ?|neo ?)?noir(?:ish)?|hard ?boiled",
    "Horror": "horror|scar(?:y|ey|ier|iest|e|ed|ing)|spook(?:y|ier)|creep(?:y|ier)|frighten(?:ing|ed)?|fright"
    "|(?:terr|horr|petr)if(?:y|ying|ie|ied)|horrific|spooked|gor(?:e|y)|nightmare|halloween|jump ?scare",
    "Musical": "musical|singing|song and dance|sing ?along|show ?tune|(?:burst|break)(?:s|ing)? into song",
    "Mystery": "myster(?:y|ie|ious)|murder myster(?:y|ie)|who ?dunn?it|who ?done ?it",
    "Romance": "romance|romantic|(?<=about )love|"
    "love stor(?:y|ie)|lovey dovey|mushy|soppy|sappy|kissing|fall(?:ing)? in love",
    "Sci-Fi": "s[cy]?[iy]? ?f[iy]|sf|science ?fiction",
    "Thriller": "thriller|suspense(?:ful)?|nail ?bit(?:er|ing)|edge of (?:my|your|the|our) seat",
    "War": "(?<!star )(?<!cold )(?:world )?war|wartime|battlefield",
    "Western": "western|cowboy|(?:wild|old) west|gunslinger",
}
# A topic is a search term. Only where no metadata mentions it is it read as its genre.
TOPIC_PATTERNS = {
    "Action": "martial art|kung fu|explosion|car chase|superhero(?:e)?|shootout",
    "Adventure": "swashbuckl(?:er|ing)|treasure hunt",
    "Animation": "anime|claymation|stop motion",
    "Comedy": "slapstick|satir(?:e|ical)|spoof|parod(?:y|ie)|screwball|farce",
    "Crime": "gangster|mafia|mob|mobster|heist|caper",
    "Drama": "tear ?jerker|weepie",
    "Fantasy": "fairy ?tale|wizard|dragon|magic",
    "Horror": "slasher|zombie|vampire|haunted house|ghost stor(?:y|ie)",
    "Mystery": "detective",
    "Romance": "chick flick",
    "Sci-Fi": "(?:outer )?space(?: opera| ?ship)?|futuristic|cyberpunk|aliens|robot|time travel",
    "War": "military|wwii?",
}
GENRE_SYNONYMS = {"children": "childrens", "family": "childrens", "kids": "childrens", "sciencefiction": "scifi"}

# Each genre's weight for a mood. The weights are set by hand, not learned. An item's sum is clipped to [-1, 1].
MOODS: dict[str, dict[str, float]] = {
    "light": {"Comedy": 1, "Animation": 0.7, "Musical": 0.7, "Children's": 0.6, "Romance": 0.3, "Drama": -0.4}
    | {"Horror": -1.5, "War": -1, "Crime": -0.8, "Thriller": -0.8, "Film-Noir": -1},
    "dark": {"Film-Noir": 1, "Horror": 1, "Crime": 0.8, "Thriller": 0.7, "Mystery": 0.5, "War": 0.4, "Drama": 0.1}
    | {"Comedy": -1, "Children's": -1.5, "Musical": -1, "Animation": -1, "Romance": -0.5},
    "late-night": {"Thriller": 0.8, "Horror": 0.8, "Film-Noir": 1, "Mystery": 0.8, "Sci-Fi": 0.4, "Children's": -1.5}
    | {"Documentary": -0.5, "Musical": -0.7, "War": -0.5},
    "comfort": {"Comedy": 0.6, "Romance": 0.6, "Children's": 0.7, "Animation": 0.6, "Musical": 0.6, "Fantasy": 0.4}
    | {"Horror": -1.5, "Thriller": -1, "War": -1, "Crime": -0.8},
    "exciting": {"Action": 1, "Thriller": 0.7, "Adventure": 0.7, "Documentary": -1, "Drama": -0.4, "Romance": -0.4},
    "thoughtful": {"Drama": 0.8, "Documentary": 1, "Mystery": 0.5, "Action": -0.8, "Comedy": -0.5, "Children's": -1},
    "romantic": {"Romance": 1, "Comedy": 0.2, "Horror": -1.5, "War": -0.5, "Children's": -1},
    "sad": {"Drama": 0.8, "Romance": 0.3, "War": 0.4, "Comedy": -1, "Action": -0.8, "Horror": -0.8},
}
MOOD_PATTERNS = {
    "light": "light(?:er| ?hearted)?|feel ?good|cheer(?:ful|y|ing)?|happy|happier|upbeat|uplifting|fun|silly"
    "|goofy|breezy|easy ?(?:going|watch(?:ing)?)|mindless|(?:feel|feeling"
    "|im|am) (?:a bit |so |really )?(?:down|sad|low|blue)",
    "dark": "dark(?:er)?|gritt(?:y|ier)|bleak|grim|heavy|heavier|disturbing|twisted|moody|brooding|sinister|violent"
    "|violence|depressing|edgy",
    "late-night": "late ?(?:at )?night|midnight|after dark|cant sleep",
    "comfort": "comfort(?:ing)?|co[sz]y|wholesome|heart ?warming|gentle|relax(?:ing|ed)?|unwind|chill|soothing|rainy",
    "exciting": "exciting|thrilling|intense|tense|gripping|adrenaline|fast paced|high octane|epic|stressful",
    "thoughtful": "thoughtful|thought provoking|cerebral|serious|deep|smart|intelligent|mind ?bending|makes? me think",
    "romantic": "romantic|date night",
    "sad": "sad(?:der)?|cry|moving|emotional|melanchol(?:y|ic)|tragic|touching|bittersweet",
}
OPPOSITE_MOODS = {"light": "dark", "comfort": "dark", "exciting": "comfort"}


def _normalize_genre(name: str) -> str:
    key = normalize_title(name).replace(" ", "")
    return GENRE_SYNONYMS.get(key, key)


class Vocabulary:
    """A data set's genres. A standard genre that the data lacks keeps its standard name, and matches no item."""

    def __init__(self, genres: Sequence[str]) -> None:
        self.genres = list(genres)
        self._genres_by_key = {_normalize_genre(genre): genre for genre in genres}
        standard = {pattern: [*map(self.resolve_genre, key.split("+"))] for key, pattern in GENRE_PATTERNS.items()}
        custom_genres = [genre for genre in genres if normalize_title(genre) and [genre] not in standard.values()]
        custom_genres.sort(key=len, reverse=True)
        custom = {re.escape(normalize_title(genre)).replace("\\ ", " ?"): [genre] for genre in custom_genres}
        self.genres_by_pattern = custom | standard
        self.genres_by_topic = {pattern: [self.resolve_genre(genre)] for genre, pattern in TOPIC_PATTERNS.items()}
        self._regexes = {
            re.compile(rf"\b(?:{pattern})s?\b"): group
            for pattern, group in (self.genres_by_pattern | self.genres_by_topic).items()
        }

    def resolve_genre(self, name: str) -> str:
        """Return the data set's spelling of a genre, or `name` if the data set lacks it."""
        return self._genres_by_key.get(_normalize_genre(name), name)

    def parse_genres(self, text: object) -> list[str]:
        """Return the genres that a filter value names, such as "Sci-Fi", "comedies", "rom-com" or "Action+Comedy"."""
        if not self.genres:
            raise InputError(f"A genre filter requires data with genres, and this data has none; got {text!r:.60}.")
        if text in self.genres:
            return [str(text)]
        genres: list[str] = []
        for part in text.split("+") if isinstance(text, str) and len(text) < 200 else [""]:
            words = normalize_title(part)
            group = next((group for regex, group in self._regexes.items() if regex.fullmatch(words)), [])
            if not group or not set(group) <= set(self.genres):
                raise InputError(f"Unknown genre {text!r:.60}. Choose from: {', '.join(self.genres)}.")
            genres += group
        return genres


def parse_mood(text: object) -> str:
    words = normalize_title(text[:200]).removeprefix("mood ").removeprefix("context ") if isinstance(text, str) else ""
    for mood, pattern in MOOD_PATTERNS.items():
        if re.fullmatch(pattern, words):
            return mood
    raise InputError(f"Unknown mood {text!r:.60}. Choose from: {', '.join(MOODS)}.")
