"""`RecClient`, the agent's public interface."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path

import recbook as rb
from recbook.agent import schemas
from recbook.agent.conversation import Conversation, ConversationCache, join_latest
from recbook.agent.explanations import build_explanation, reword_explanation
from recbook.agent.feedback import FEEDBACK_FILE as FEEDBACK_FILE
from recbook.agent.feedback import ingest_feedback_file, parse_user_id
from recbook.agent.llm.rewriting import needs_rewrite, rewrite_plan
from recbook.agent.models import ModelSpec, ModelTask, open_model, run_batched
from recbook.agent.parsing.parser import RequestParser, find_user_id
from recbook.agent.pipeline import Pipeline, Request
from recbook.agent.planning import Filters, parse_filters
from recbook.agent.preferences.state_directory import StateDirectory
from recbook.agent.preferences.store import NewFeedbackError, PreferenceEntry, PreferenceStore, parse_category
from recbook.agent.preferences.weight_keys import build_weight_key, find_weight
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.retrieval.user_profile import UserProfile
from recbook.agent.schemas import MAX_ITEMS, MAX_TEXT_LENGTH, Id, Recommendations
from recbook.agent.verification import find_violations
from recbook.aliases import DataSource, EngineSpec, EntityId, FilePath
from recbook.core.engine import Engine
from recbook.data.id_map import to_sequence
from recbook.errors import InputError
from recbook.validation import check_boolean, check_integer, check_real

MAX_ITEM_IDS = 10 * MAX_ITEMS
MAX_PROMPT_SUMMARY_LENGTH = 600

type ItemIdsOrTitles = EntityId | Iterable[EntityId]


class RecClient:
    """A recommendation agent that satisfies a request's constraints, with or without a language model.

    One client is safe to share between threads.

    Parameters
    ----------
    data : Ratings, str, path or data frame, optional
        Anything that `recbook.load` accepts. By default, the data of a fitted `engine`, or else ml-100k.
    engine : str or Engine
        A kind, or an engine, fitted or not. The client uses a copy.
    llm : str, Model or None
        "env" for the setting in the environment or `./.env`, a server's URL, "local", "local:<name>", or a model.
    state : str, path or None
        The directory for preferences, created at the first write. With None, nothing is written to disk.
    store : str, optional
        The name of the preference store in `state` to use or create. By default it is selected by the data's content.
    metadata : bool
        Whether text search on a MovieLens set adds the directors, countries and tags of "hetrec-movielens". They are
        read, or downloaded, at the first request that has text to search for.

    Attributes
    ----------
    data : Ratings
        The ratings that `engine` is fitted on.
    engine : Engine
        The fitted engine.
    model : Model or None
        The language model.

    Raises
    ------
    InputError
        If an argument is invalid, or the preference store is damaged or cannot be selected unambiguously.
    """

    def __init__(
        self,
        data: DataSource | None = None,
        engine: EngineSpec = "ease",
        llm: ModelSpec = "env",
        state: FilePath | None = ".recbook",
        store: str | None = None,
        metadata: bool = True,
    ) -> None:
        if state is None and store is not None:
            raise InputError(f"store={store!r:.60} requires a state directory, and state is None.")
        self.model = open_model(llm)
        self.engine = _build_fitted_engine(engine, data)
        self.data = self.engine.data
        self.retriever = CandidateRetriever(self.engine, add_metadata=check_boolean("metadata", metadata))
        self._catalog = self.retriever.catalog
        self._parser = RequestParser(self._catalog, self.retriever.vocabulary)
        self._conversations = ConversationCache()
        directory = None if state is None else StateDirectory(state, self.data, store)
        self.preference_store = PreferenceStore(directory)
        self.preference_store.read_weights()  # Opens an existing store, so that a damaged one fails at start-up.
        if directory and (directory.path / FEEDBACK_FILE).exists():
            self._ingest_at_startup(directory)

    def _ingest_at_startup(self, directory: StateDirectory) -> None:
        path = directory.path / FEEDBACK_FILE
        try:
            result = ingest_feedback_file(path, self.data, self.preference_store, not directory.has_ambiguous_feedback)
        except NewFeedbackError:
            warnings.warn(
                f"Not reading the new lines in {path}: several data sets use {directory.root}. If the lines are for "
                f"{self.data.name}, call ingest_feedback() or pass store='default' (--store default).",
                stacklevel=3,
            )
            return
        if result.bad_lines:
            lines = "; ".join(f"line {bad_line.line} ({bad_line.problem})" for bad_line in result.bad_lines[:10])
            warnings.warn(f"Skipped {len(result.bad_lines)} of the lines in {FEEDBACK_FILE}: {lines}", stacklevel=3)

    @property
    def state(self) -> Path | None:
        """The directory of this data set's preference store, or None if nothing is written to disk."""
        return self.preference_store.directory.path if self.preference_store.directory else None

    @property
    def fusion_weight_key(self) -> str:
        """The key under which the fusion weight of this model and engine is stored."""
        return build_weight_key(self.model.name if self.model else None, self.engine)

    @property
    def weight(self) -> float | None:
        """The model's fusion weight, in [0, 1], or None until `evaluate_agent` has tuned it."""
        return find_weight(self.preference_store.read_weights(), self.model.name, self.engine) if self.model else None

    def recommend(
        self,
        user_id: EntityId | None = None,
        k: int = 5,
        filters: Filters | None = None,
        remember: bool = True,
        reflect: bool = False,
        diversity: bool = False,
        lambda_param: float = 0.5,
        like: ItemIdsOrTitles = (),
    ) -> Recommendations:
        """Recommend items for a user, or items similar to `like`.

        Parameters
        ----------
        user_id : int or str, optional
            The user. A cold-start user gets popular items, or items similar to their stored preferences.
        k : int
            The length of the list, from 1 to 1,000.
        filters : mapping, optional
            Values for any of "genre", "exclude_genre", "year_min", "year_max", "mood" and "discovery".
        remember : bool
            Whether to read and update the user's conversation, which excludes the items already shown.
        reflect : bool
            Whether to check the list and repair it, with at most one more model call.
        diversity : bool
            Whether to rerank by maximal marginal relevance (MMR) on genres.
        lambda_param : float
            MMR's weight on relevance, in [0, 1]. It requires `diversity` or `reflect`.
        like : id, title, iterable of them, or mapping
            Seed items that the list should be similar to. In a mapping from items to ratings, the liked items are the
            seeds, the dislikes lower similar items, and no item is recommended.

        Returns
        -------
        Recommendations
            The list, with its plan, notes and trace.

        Raises
        ------
        InputError
            If an argument is invalid, or `like` has an unknown item.
        """
        plan = parse_filters(filters, self.retriever.vocabulary)
        plan.user_id = None if user_id is None else parse_user_id(self.data, user_id)
        plan.k, plan.like = _check_list_length(k), self._resolve_items(like, "like")
        if isinstance(like, Mapping) and like:
            profile = UserProfile(self._catalog, self.data.build_history(like), [], [], None)
            liked = set(self._catalog.get_ids(profile.item_indices[profile.is_liked]))
            disliked = set(self._catalog.get_ids(profile.item_indices[profile.is_low_rated]))
            plan.exclude_items = [item for item in plan.like if item not in liked]
            plan.unlike = [item for item in plan.exclude_items if item in disliked]
            plan.like = [item for item in plan.like if item in liked]
        conversation = self._conversations.get_conversation(plan.user_id if remember else None)
        with conversation.lock:
            return self._run_turn(Request(plan, reflect=reflect, diversity=diversity), lambda_param, conversation)

    def chat(
        self,
        message: str,
        user_id: EntityId | None = None,
        k: int = 5,
        remember: bool = True,
        reflect: bool = False,
        diversity: bool = False,
        lambda_param: float = 0.5,
    ) -> Recommendations:
        """Recommend items for a request in words.

        Parameters
        ----------
        message : str
            The request, of at most 2,000 characters.
        user_id : int or str, optional
            The user. By default, the one that `message` names, as in "user 196".
        k : int
            The length of the list, if `message` states none.
        remember : bool
            Whether to read and update the user's conversation, which follow-up requests depend on.
        reflect, diversity : bool
            As in `recommend`.
        lambda_param : float
            As in `recommend`.

        Returns
        -------
        Recommendations
            The list. Its `plan` is the parsed request, and its `match` and `notes` say what was not found.

        Raises
        ------
        InputError
            If `message` is empty or too long, or another argument is invalid.
        """
        if not _check_text("message", message).strip():
            raise InputError("message is empty; it must contain a request, such as 'three comedies'.")
        raw_id = find_user_id(message) if user_id is None else user_id
        user = None if raw_id is None else parse_user_id(self.data, raw_id)
        conversation = self._conversations.get_conversation(user if remember else None)
        with conversation.lock:
            plan = self._parser.parse_message(message, user, _check_list_length(k), conversation)
            request = Request(plan, message, reflect=reflect, diversity=diversity)
            return self._run_turn(request, lambda_param, conversation)

    def _run_turn(self, request: Request, lambda_param: float, conversation: Conversation) -> Recommendations:
        request.lambda_param = check_real("lambda_param", lambda_param, 0, 1)
        if lambda_param != 0.5 and not (request.diversity or request.reflect):
            raise InputError(f"lambda_param={lambda_param!r} applies only with diversity=True or reflect=True.")
        user = request.plan.user_id
        request.liked, request.disliked = self._read_likes_and_dislikes(user, request.plan.mood)
        request.shown = list(dict.fromkeys([*conversation.excluded, *conversation.shown]))
        if self.model:
            self.model.resolve_name()
            request.fusion_weight = self.weight
            if user is not None:
                request.preference_summary = self._format_preferences(user)[:MAX_PROMPT_SUMMARY_LENGTH]
        response = run_batched([self._run_request(request)], self.model)[0]
        conversation.record_turn(response)
        return response

    def _run_request(self, request: Request) -> ModelTask[Recommendations]:
        if self.model and needs_rewrite(request.plan, request.message, self._parser):
            profile = self.retriever.build_profile(request.plan.user_id, request.liked, request.disliked)
            compute_mask = partial(self.retriever.compute_eligible_mask, profile=profile, shown_ids=request.shown)
            request.rewrite = yield from rewrite_plan(request.plan, request.message, self._parser, compute_mask)
        return (yield from Pipeline(self.retriever, self.model, request).run_stages())

    def explain(
        self, user_id: EntityId, item_id: EntityId, recommended_ids: ItemIdsOrTitles | None = None
    ) -> schemas.Explanation:
        """Explain how an item relates to a user's history.

        Parameters
        ----------
        user_id : int or str
            The user.
        item_id : int or str
            The item's id or title.
        recommended_ids : iterable of ids or titles, optional
            The recommended list. It adds a contrast with the best item of a shared genre that is not in the list.

        Returns
        -------
        Explanation
            The text and its evidence.

        Raises
        ------
        InputError
            If `user_id` is invalid or an item is unknown.
        """
        user = parse_user_id(self.data, user_id)
        item_index = int(self.data.get_item_indices([item_id])[0])
        recommended = None if recommended_ids is None else self._resolve_items(recommended_ids, "recommended_ids")
        profile = self.retriever.build_profile(user, *self._read_likes_and_dislikes(user))
        explanation = build_explanation(self.retriever, user, profile, item_index, recommended)
        if self.model:
            run_batched([reword_explanation(self._catalog, explanation)], self.model)
        return explanation

    def verify(self, answer: Recommendations) -> list[str]:
        """Check a response and its trace against the data and the engine's scores.

        Parameters
        ----------
        answer : Recommendations
            A result of `recommend` or `chat`.

        Returns
        -------
        list of str
            One sentence for each violation; empty if there is none.

        Raises
        ------
        InputError
            If `answer` has another type.
        """
        if not isinstance(answer, Recommendations):
            raise InputError(f"answer must be the result of recommend or chat; got a {type(answer).__name__}.")
        return find_violations(self.retriever, answer)

    def save_preference(
        self, user_id: EntityId, category: str, item_ids: ItemIdsOrTitles, note: str | None = "", source: str = "user"
    ) -> schemas.Saved:
        """Store items under a category. They apply from the next request, with no refit.

        Parameters
        ----------
        user_id : int or str
            The user.
        category : str
            "loved", "disliked", "comfort", "discovery", "mood:<name>", "context:<name>" or "genre:<name>".
        item_ids : id, title or iterable of them
            From 1 to 10,000 items.
        note : str, optional
            A note to store with each item.
        source : str
            A label for the origin of the preference.

        Returns
        -------
        Saved
            The stored items. The write is on disk when the call returns.

        Raises
        ------
        InputError
            If an argument is invalid or an item is unknown. Nothing is stored in that case.
        """
        user, category = parse_user_id(self.data, user_id), parse_category(category)
        items = self._resolve_items(item_ids, "item_ids", min_count=1)
        source, note = _check_text("source", source), _check_text("note", note or "")
        added_count = self.preference_store.save_entries(user, category, items, source, note)
        return schemas.Saved(user_id=user, category=category, item_ids=items, added=added_count)

    def delete_preference(self, user_id: EntityId, category: str, item_ids: ItemIdsOrTitles) -> schemas.Deleted:
        """Delete items from a category, with their notes.

        Parameters
        ----------
        user_id : int or str
            The user.
        category : str
            As in `save_preference`.
        item_ids : id, title or iterable of them
            From 1 to 10,000 items. A stored id need not be in the catalog.

        Returns
        -------
        Deleted
            The requested items, and the number of entries deleted.

        Raises
        ------
        InputError
            If an argument is invalid, or an item is neither stored nor in the catalog.
        """
        user, category = parse_user_id(self.data, user_id), parse_category(category)
        requested = _check_item_count("item_ids", item_ids, min_count=1)
        stored_ids = [entry.item for entry in self._read_entries(user)]
        orphans = {str(item): item for item in stored_ids if item not in self._catalog.index_by_id}
        items = [orphans[str(item)] for item in requested if str(item) in orphans]
        items += self._resolve_items([item for item in requested if str(item) not in orphans], "item_ids")
        deleted_count = self.preference_store.delete_entries(user, category, items)
        if category in ("loved", "disliked"):
            conversation = self._conversations.get_conversation(user)
            with conversation.lock:
                conversation.remove_feedback(items, liked=category == "loved")
        return schemas.Deleted(user_id=user, category=category, item_ids=items, deleted=deleted_count)

    def feedback(self, user_id: EntityId, item_id: EntityId, liked: bool) -> schemas.Saved:
        """Store one like or dislike.

        Parameters
        ----------
        user_id : int or str
            The user.
        item_id : int or str
            The item's id or title.
        liked : bool
            True stores the item as "loved", and False as "disliked".

        Returns
        -------
        Saved
            The stored item.

        Raises
        ------
        InputError
            If an argument is invalid or the item is unknown.
        """
        category = "loved" if check_boolean("liked", liked) else "disliked"
        saved = self.save_preference(user_id, category, [item_id], source="feedback")
        conversation = self._conversations.get_conversation(saved.user_id)
        with conversation.lock:
            conversation.add_feedback(saved.item_ids, liked)
        return saved

    def ingest_feedback(self, feedback_path: FilePath | None = None) -> schemas.Ingested:
        """Store the likes and dislikes in a JSON Lines file. Reading an unchanged file again adds nothing.

        Parameters
        ----------
        feedback_path : str or path, optional
            A file of objects with "user_id", "item_id" and "liked". By default, `feedback.jsonl` in `state`.

        Returns
        -------
        Ingested
            The counts of new and known lines, and the invalid lines.

        Raises
        ------
        InputError
            If the file cannot be read, or both `feedback_path` and `state` are None.
        """
        path = feedback_path or (self.state and self.state / FEEDBACK_FILE)
        if not path:
            raise InputError("feedback_path is required, because the client has no state directory.")
        return ingest_feedback_file(Path(path), self.data, self.preference_store)

    def get_preferences(self, user_id: EntityId) -> schemas.Preferences:
        """Return a user's stored preferences.

        Parameters
        ----------
        user_id : int or str
            The user.

        Returns
        -------
        Preferences
            The entries by category, oldest first.
        """
        result = schemas.Preferences(user_id=parse_user_id(self.data, user_id), preferences={})
        for category, item, added_at, source, note in self._read_entries(result.user_id):
            title = next(iter(self._catalog.format_names([item])), None)
            preference = schemas.Preference(item_id=item, title=title, added_at=added_at, source=source, note=note)
            result.preferences.setdefault(category, []).append(preference)
        return result

    def get_preference_summary(self, user_id: EntityId) -> str:
        """Summarize a user's stored preferences.

        Parameters
        ----------
        user_id : int or str
            The user.

        Returns
        -------
        str
            One line for each category, with its latest titles and notes.
        """
        return self._format_preferences(user_id) or "No preferences are stored."

    def _format_preferences(self, user_id: EntityId) -> str:
        lines = []
        for category, entries in self.get_preferences(user_id).preferences.items():
            notes = join_latest(list(dict.fromkeys(entry.note for entry in entries if entry.note)), 3)
            titles = join_latest([entry.title or f"item {entry.item_id}" for entry in entries])
            lines.append(f"{category}: {titles}{notes and f' (notes: {notes})'}")
        return "\n".join(lines)

    def session_summary(self, user_id: EntityId) -> str:
        """Summarize a user's conversation, which is kept in memory only.

        Parameters
        ----------
        user_id : int or str
            The user.

        Returns
        -------
        str
            The request count, and the items that were recommended, liked, already seen and excluded.
        """
        conversation = self._conversations.get_conversation(parse_user_id(self.data, user_id))
        with conversation.lock:
            return conversation.format_summary(self._catalog)

    def reset_session(self, user_id: EntityId) -> None:
        """Clear a user's conversation. Stored preferences are unchanged.

        Parameters
        ----------
        user_id : int or str
            The user.
        """
        self._conversations.delete_conversation(parse_user_id(self.data, user_id))

    def catalog(self, item_id: EntityId) -> schemas.CatalogItem:
        """Look up one item.

        Parameters
        ----------
        item_id : int or str
            The item's id or title.

        Returns
        -------
        CatalogItem
            Its metadata, rating count and mean rating.

        Raises
        ------
        InputError
            If the item is unknown.
        """
        index = int(self.data.get_item_indices([item_id])[0])
        fields, mean_rating = self._catalog.get_item_fields(index), self._catalog.get_mean_rating(index)
        return schemas.CatalogItem(**fields, ratings=self.data.item_counts[index], mean_rating=mean_rating)

    def health(self) -> schemas.Health:
        """Report the client's status, without calling the model.

        Returns
        -------
        Health
            The data, engine and model in use, and the state of the circuit breaker.
        """
        is_degraded = bool(self.model and self.model.breaker_open)
        return schemas.Health(
            status="degraded" if is_degraded else "ok",
            data=self.data.name,
            users=self.data.n_users,
            items=self.data.n_items,
            engine=self.engine.kind,
            model=self.model.name if self.model else None,
            breaker_open=is_degraded,
            schemas_enforced=self.model.schemas_enforced if self.model else None,
            weight=self.weight,
        )

    def close(self) -> None:
        """Close the connection to the preference store."""
        self.preference_store.close()

    def _read_entries(self, user: Id) -> list[PreferenceEntry]:
        entries = self.preference_store.read_entries(user)
        has_string_ids = self.data.catalogue.ids.dtype == object
        return [entry._replace(item=str(entry.item)) for entry in entries] if has_string_ids else entries

    def _read_likes_and_dislikes(self, user: Id | None, mood: str | None = None) -> tuple[list[Id], list[Id]]:
        """Return liked and disliked item ids. The last likes have the most weight, so those for `mood` come last."""
        entries = [] if user is None else self._read_entries(user)
        disliked = dict.fromkeys(entry.item for entry in entries if entry.category == "disliked")
        entries.sort(key=lambda entry: entry.category.rpartition(":")[2] == mood)
        return [entry.item for entry in entries if entry.item not in disliked], list(disliked)

    def _resolve_items(self, items: ItemIdsOrTitles, name: str, min_count: int = 0) -> list[Id]:
        """Convert the ids or titles in the argument `name` to distinct ids."""
        requested = _check_item_count(name, items, min_count)
        item_indices = self.data.get_item_indices(requested).tolist() if requested else []
        return self._catalog.get_ids(dict.fromkeys(item_indices))


def _build_fitted_engine(spec: EngineSpec, data: DataSource | None) -> Engine:
    """Return a fitted copy, so that the caller's engine is unchanged and its later updates do not affect the client."""
    engine = spec if isinstance(spec, Engine) else rb.engine(spec)
    if engine.is_fitted and data is None:
        return copy.copy(engine)
    ratings = rb.load("ml-100k" if data is None else data)
    if engine.is_fitted and (ratings is engine.data or ratings.fingerprint == engine.data.fingerprint):
        return copy.copy(engine)
    return engine.clone_unfitted().fit(ratings)


def _check_item_count(name: str, items: ItemIdsOrTitles, min_count: int) -> list[EntityId]:
    sequence = to_sequence(items)
    if not min_count <= len(sequence) <= MAX_ITEM_IDS:
        raise InputError(f"{name} must have {min_count} to {MAX_ITEM_IDS:,} items; got {len(sequence):,}.")
    return list(sequence)


def _check_list_length(k: int) -> int:
    if check_integer("k", k) > MAX_ITEMS:
        raise InputError(f"k must be at most {MAX_ITEMS:,}; got {k!r:.60}.")
    return int(k)


def _check_text(name: str, value: object) -> str:
    """Return `value` with its lone surrogates replaced, which SQLite cannot store."""
    if not isinstance(value, str):
        raise InputError(f"{name} must be a string; got {value!r:.60}.")
    if len(value) > MAX_TEXT_LENGTH:
        raise InputError(f"{name} must have at most {MAX_TEXT_LENGTH:,} characters; got {len(value):,}.")
    return value.encode(errors="replace").decode()
