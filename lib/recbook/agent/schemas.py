"""The agent's response models. The gateway and the SDK share them, so this module imports only pydantic."""

from html import escape
from typing import Literal, get_args

from pydantic import BaseModel

Id = int | str
Tag = Literal["comfort", "discovery", "rewatch", "mood-light", "mood-dark", "context-late-night"]
Match = Literal["full", "partial", "none"]
TAGS: tuple[Tag, ...] = get_args(Tag)
FILTERS = ("genre", "exclude_genre", "year_min", "year_max", "mood", "discovery")
MAX_ITEMS = 1000
MAX_TEXT_LENGTH = 2000


def _format_paragraphs(*texts: str) -> str:
    return "".join(f"<p>{escape(text)}</p>" for text in texts)


class Plan(BaseModel):
    """A parsed request.

    Attributes
    ----------
    user_id : int, str or None
        The user, if any.
    k : int
        The requested length of the list.
    genres : list of list of str
        Genre groups. An item must have every genre of at least one group.
    exclude_genres : list of str
        Genres that an item must not have.
    year_min, year_max : int or None
        Inclusive bounds on the release year.
    exclude_years : list of (int, int)
        Inclusive ranges of excluded years.
    exclude_items : list of ids
        Excluded items.
    like, unlike : list of ids
        Items that the list should be similar, or dissimilar, to. They are excluded too.
    terms : list of str
        Words and phrases to search for in the items' text. Items that match more of them rank higher.
    exclude_terms : list of str
        Words and phrases that an item's text must not contain.
    proposed_items : list of ids
        Items that a model proposed for the request. They rank as matches do, if they are eligible.
    for_children : bool
        Whether to exclude the items whose text marks them as unsuitable for children. This is not an age rating.
    corrections : dict of str to str
        The search term that replaced each misspelled word.
    mood : str or None
        A mood, which reorders the candidates.
    discovery : bool
        Whether to prefer unfamiliar genres and less popular items.
    rewatch : {"no", "allowed", "wanted"}
        Whether items in the user's history are excluded, eligible, or listed first.
    not_understood : list of str
        The words of the message that neither the parser nor the items' text has.
    problems : list of str
        The constraints that are contradictory or cannot be satisfied.
    """

    user_id: Id | None = None
    k: int = 5
    genres: list[list[str]] = []
    exclude_genres: list[str] = []
    year_min: int | None = None
    year_max: int | None = None
    exclude_years: list[tuple[int, int]] = []
    exclude_items: list[Id] = []
    like: list[Id] = []
    unlike: list[Id] = []
    terms: list[str] = []
    exclude_terms: list[str] = []
    proposed_items: list[Id] = []
    for_children: bool = False
    corrections: dict[str, str] = {}
    mood: str | None = None
    discovery: bool = False
    rewatch: Literal["no", "allowed", "wanted"] = "no"
    not_understood: list[str] = []
    problems: list[str] = []


class ItemInfo(BaseModel):
    """An item's metadata.

    Attributes
    ----------
    item_id : int or str
        The item's id.
    title : str or None
        The title, if known.
    year : int or None
        The release year, if known.
    genres : list of str
        The item's genres.
    """

    item_id: Id
    title: str | None = None
    year: int | None = None
    genres: list[str] = []


class CatalogItem(ItemInfo):
    """An `ItemInfo` with rating statistics.

    Attributes
    ----------
    ratings : int
        The number of users who rated or interacted with the item.
    mean_rating : float or None
        The item's mean rating; None for implicit feedback or an unrated item.
    """

    ratings: int
    mean_rating: float | None


class Item(ItemInfo):
    """An `ItemInfo` in a recommended list.

    Attributes
    ----------
    rank : int
        The rank in the list, from 1.
    score : float
        The engine's score, or the item's rating count if the user has no history.
    tags : list of str
        Labels such as "comfort" and "discovery".
    reason : str
        A short justification.
    matched_terms : list of str
        The terms of the plan that the item's text matches.
    """

    rank: int
    score: float
    tags: list[Tag] = []
    reason: str = ""
    matched_terms: list[str] = []


class Evidence(BaseModel):
    """The user profile and the candidates that a list was selected from.

    Attributes
    ----------
    source : {"engine", "popularity"}
        The origin of `scores`.
    ratings : int
        The length of the user's history in the data.
    mean_rating : float or None
        The user's mean rating; None for implicit feedback or an empty history.
    favourite_genres : list of str
        The user's top three genres.
    liked, disliked : list of ids
        The user's stored preferences.
    already_shown : list of ids
        The items that were shown or excluded earlier in the conversation.
    eligible : int
        The number of items that satisfy every constraint.
    candidates : list of ids
        The best eligible items, in order.
    scores : list of float
        The score of each candidate.
    """

    source: Literal["engine", "popularity"]
    ratings: int
    mean_rating: float | None
    favourite_genres: list[str]
    liked: list[Id]
    disliked: list[Id]
    already_shown: list[Id]
    eligible: int
    candidates: list[Id]
    scores: list[float]


class Stage(BaseModel):
    """The output of one pipeline stage.

    Attributes
    ----------
    name : str
        "plan", "evidence", "model", "reflect", "repair", "fuse", "diversify" or "guard".
    items : list of ids
        The list after the stage.
    note : str
        What the stage found or changed.
    """

    name: str
    items: list[Id]
    note: str = ""


class Trace(BaseModel):
    """A record of one request, which `RecClient.verify` checks.

    Attributes
    ----------
    plan : Plan
        The parsed request.
    engine : str
        The engine's kind and settings.
    model : str or None
        The language model's name.
    weight : float
        The model's fusion weight, in [0, 1].
    evidence : Evidence
        The user profile and the candidates.
    stages : list of Stage
        The stages, in order.
    fallbacks : list of str
        Each failure, and what replaced the failed step.
    """

    plan: Plan
    engine: str
    model: str | None = None
    weight: float = 0.0
    evidence: Evidence
    stages: list[Stage] = []
    fallbacks: list[str] = []


class Recommendations(BaseModel):
    """The result of `RecClient.recommend` and `RecClient.chat`.

    Attributes
    ----------
    user_id : int, str or None
        The user, if any.
    match : {"full", "partial", "none"} or None
        "full" if every item matches every search term, and "none" if no item matches any; None if the plan has no
        terms. For "partial" and "none", the first of `notes` says what is missing.
    items : list of Item
        The list, best first.
    source : {"engine", "popularity", "model", "fallback"}
        "model" if the model influenced the order, and "fallback" if it returned nothing usable.
    plan : Plan
        The parsed request.
    notes : list of str
        Unrecognized words, contradictory or unsatisfiable constraints, and fallbacks.
    trace : Trace
        The record of each stage.
    """

    user_id: Id | None
    match: Match | None = None
    items: list[Item]
    source: Literal["engine", "popularity", "model", "fallback"]
    plan: Plan
    notes: list[str]
    trace: Trace

    def _repr_html_(self) -> str:
        list_items = "".join(
            f"<li><b>{escape(item.title or str(item.item_id))}</b> "
            f"<i>{escape(', '.join([*item.genres, *item.tags]))}</i>"
            f"<br>{escape(item.reason)}</li>"
            for item in self.items
        )
        leading_count = int(self.match in ("partial", "none"))
        footer = _format_paragraphs(*self.notes[leading_count:], f"Source: {self.source}.")
        return f"{_format_paragraphs(*self.notes[:leading_count])}<ol>{list_items}</ol>{footer}"


class RatedItem(ItemInfo):
    """An `ItemInfo` that the user liked.

    Attributes
    ----------
    rating : float or None
        The user's rating; None for implicit feedback or a stated preference.
    similarity : float
        The similarity to the explained item, in [0, 1].
    """

    rating: float | None
    similarity: float


class Contrast(BaseModel):
    """A comparison with the best item that shares a genre and was not recommended.

    Attributes
    ----------
    alternative : ItemInfo
        That item.
    margin : float
        The explained item's score minus the alternative's.
    text : str
        The comparison, as a sentence.
    """

    alternative: ItemInfo
    margin: float
    text: str


class Explanation(ItemInfo):
    """The result of `RecClient.explain`: an `ItemInfo` with the evidence that relates it to a user.

    Attributes
    ----------
    user_id : int or str
        The user.
    text : str
        The model's rewording if it is grounded in the evidence, and otherwise `plain_text`.
    plain_text : str
        The explanation generated from templates.
    source : {"evidence", "model"}
        The origin of `text`.
    cold_start : bool
        Whether the user has no history in the data.
    score : float
        The engine's score, or the item's rating count if the user has no history.
    genre_affinity : dict of str to float
        For each of the item's genres, its weighted fraction of the user's history.
    user_mean : float or None
        The user's mean rating.
    predicted_rating : float or None
        The predicted rating, if the engine predicts ratings.
    boost : float or None
        `predicted_rating` minus `user_mean`.
    similar_rated : list of RatedItem
        Up to three liked items, most similar first.
    contrast : Contrast or None
        The comparison that `recommended_ids` requests.
    ratings : int
        The number of users who rated or interacted with the item.
    mean_rating : float or None
        The item's mean rating.
    fallbacks : list of str
        Why the model's rewording was not used.
    """

    user_id: Id
    text: str
    plain_text: str
    source: Literal["evidence", "model"] = "evidence"
    cold_start: bool
    score: float
    genre_affinity: dict[str, float]
    user_mean: float | None
    predicted_rating: float | None
    boost: float | None
    similar_rated: list[RatedItem]
    contrast: Contrast | None
    ratings: int
    mean_rating: float | None
    fallbacks: list[str] = []

    def _repr_html_(self) -> str:
        return _format_paragraphs(self.text)


class Preference(BaseModel):
    """One stored item.

    Attributes
    ----------
    item_id : int or str
        The item's id.
    title : str or None
        The display name; None if the item is not in the catalog.
    added_at : str
        The UTC time of the first save, in ISO 8601.
    source : str
        The origin of the entry, such as "user" or "feedback".
    note : str
        The user's note.
    """

    item_id: Id
    title: str | None
    added_at: str
    source: str
    note: str


class Preferences(BaseModel):
    """The result of `RecClient.get_preferences`.

    Attributes
    ----------
    user_id : int or str
        The user.
    preferences : dict of str to list of Preference
        The entries by category, oldest first.
    """

    user_id: Id
    preferences: dict[str, list[Preference]]


class Saved(BaseModel):
    """The result of `RecClient.save_preference` and `RecClient.feedback`.

    Attributes
    ----------
    user_id : int or str
        The user.
    category : str
        The normalized category.
    item_ids : list of ids
        The requested items.
    added : int
        The number of them that were new to the category.
    """

    user_id: Id
    category: str
    item_ids: list[Id]
    added: int


class Deleted(BaseModel):
    """The result of `RecClient.delete_preference`.

    Attributes
    ----------
    user_id : int or str
        The user.
    category : str
        The normalized category.
    item_ids : list of ids
        The requested items.
    deleted : int
        The number of them that were in the category.
    """

    user_id: Id
    category: str
    item_ids: list[Id]
    deleted: int


class BadLine(BaseModel):
    """An invalid line of a feedback file.

    Attributes
    ----------
    line : int
        The line number, from 1.
    problem : str
        The validation error.
    """

    line: int
    problem: str


class Ingested(BaseModel):
    """The result of `RecClient.ingest_feedback`.

    Attributes
    ----------
    added : int
        The number of new lines.
    known : int
        The number of lines that a previous call had read.
    bad_lines : list of BadLine
        The lines that were skipped.
    """

    added: int
    known: int
    bad_lines: list[BadLine]


class Health(BaseModel):
    """The result of `RecClient.health`.

    Attributes
    ----------
    status : {"ok", "degraded"}
        "degraded" while the circuit breaker is open.
    data : str
        The data set's name.
    users, items : int
        The numbers of users and items.
    engine : str
        The engine's kind.
    model : str or None
        The language model's name.
    breaker_open : bool
        Whether model calls are suspended after consecutive failures.
    schemas_enforced : bool or None
        Whether the model's output is constrained to JSON schemas; None until its first use.
    weight : float or None
        The model's fusion weight; None until it is tuned.
    """

    status: Literal["ok", "degraded"]
    data: str
    users: int
    items: int
    engine: str
    model: str | None
    breaker_open: bool
    schemas_enforced: bool | None
    weight: float | None
