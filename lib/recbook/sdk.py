"""The gateway's client, with the methods of `RecClient`. It loads neither numba nor pandas."""

import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, Self

import httpx

from recbook.agent import schemas
from recbook.agent.schemas import Recommendations
from recbook.aliases import EntityId, FilePath, ItemIds
from recbook.errors import InputError
from recbook.http.auth import resolve_token
from recbook.http.client import LOOPBACK_HOSTS, create_client


class RecommendClient:
    """A thread-safe HTTP client of the gateway, with the methods, arguments and result types of `RecClient`.

    Every method raises InputError, with the gateway's message, for invalid input, and ConnectionError for a timeout or
    a server failure. No request is retried, because most change a conversation or a preference.

    Parameters
    ----------
    url : str, default "http://127.0.0.1:8000"
        The gateway's URL.
    timeout : float, default 120.0
        The limit on each request's total duration, in seconds.
    token : str, optional
        The gateway's bearer token. For a loopback `url` only, it defaults to RECBOOK_TOKEN.

    Raises
    ------
    InputError
        If `url` or `token` is malformed.
    """

    def __init__(self, url: str = "http://127.0.0.1:8000", timeout: float = 120.0, token: str | None = None) -> None:
        self._http = create_client(url, timeout, is_scheme_required=True)
        if token is not None or self._http.base_url.host in LOOPBACK_HOSTS:
            token = resolve_token(token)
        if token:
            self._http.headers["Authorization"] = f"Bearer {token}"

    def recommend(
        self,
        user_id: EntityId | None = None,
        k: int = 5,
        filters: Mapping[str, object] | None = None,
        remember: bool = True,
        reflect: bool = False,
        diversity: bool = False,
        lambda_param: float = 0.5,
        like: ItemIds = (),
    ) -> Recommendations:
        """Recommend items for a user, or items similar to `like`.

        Parameters
        ----------
        user_id : id, optional
            The user.
        k : int, default 5
            The number of items.
        filters : mapping, optional
            Values of `genre`, `exclude_genre`, `year_min`, `year_max`, `mood` and `discovery`.
        remember : bool, default True
            Whether the request reads and extends the user's conversation.
        reflect : bool, default False
            Whether to run the reflection stage.
        diversity : bool, default False
            Whether to rerank for diversity.
        lambda_param : float, default 0.5
            The weight of relevance against diversity, in [0, 1].
        like : id, title or iterable of them, default ()
            Items that the recommendations should resemble.

        Returns
        -------
        Recommendations
            The ranked items, with the plan and the trace.
        """
        options = {"remember": remember, "reflect": reflect, "diversity": diversity, "lambda_param": lambda_param}
        return Recommendations(**self._send("recommend", user_id=user_id, k=k, filters=filters, like=like, **options))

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
        """Recommend items for a natural-language request.

        Parameters
        ----------
        message : str
            The request, in English.
        user_id : id, optional
            The user.
        k : int, default 5
            The number of items.
        remember : bool, default True
            Whether the request reads and extends the user's conversation.
        reflect : bool, default False
            Whether to run the reflection stage.
        diversity : bool, default False
            Whether to rerank for diversity.
        lambda_param : float, default 0.5
            The weight of relevance against diversity, in [0, 1].

        Returns
        -------
        Recommendations
            The ranked items, with the plan and the trace.
        """
        options = {"remember": remember, "reflect": reflect, "diversity": diversity, "lambda_param": lambda_param}
        return Recommendations(**self._send("chat", message=message, user_id=user_id, k=k, **options))

    def explain(
        self, user_id: EntityId, item_id: EntityId, recommended_ids: ItemIds | None = None
    ) -> schemas.Explanation:
        """Explain an item's score for a user.

        Parameters
        ----------
        user_id : id
            The user.
        item_id : id or str
            The item, by id or title.
        recommended_ids : iterable of ids, optional
            The recommended list, to contrast the item with the best item outside it.

        Returns
        -------
        Explanation
            The text and its evidence.
        """
        response = self._send("explain", user_id=user_id, item_id=item_id, recommended_ids=recommended_ids)
        return schemas.Explanation(**response)

    def verify(self, answer: Recommendations) -> list[str]:
        """Check recommendations and their trace against the data.

        Parameters
        ----------
        answer : Recommendations
            A result of `recommend` or `chat`.

        Returns
        -------
        list of str
            The violations; empty if there are none.
        """
        return list(self._send("verify", **answer.model_dump(mode="json")))

    def save_preference(
        self, user_id: EntityId, category: str, item_ids: ItemIds, note: str | None = "", source: str = "user"
    ) -> schemas.Saved:
        """Store items in a preference category.

        Parameters
        ----------
        user_id : id
            The user.
        category : str
            The preference category, such as "loved" or "disliked".
        item_ids : id, title or iterable of them
            The items.
        note : str or None, default ""
            Text stored with each item.
        source : str, default "user"
            The origin of the preference.

        Returns
        -------
        Saved
            The items, and how many were new to the category.
        """
        fields = {"category": category, "item_ids": item_ids, "note": note, "source": source}
        return schemas.Saved(**self._send("save_preference", user_id=user_id, **fields))

    def delete_preference(self, user_id: EntityId, category: str, item_ids: ItemIds) -> schemas.Deleted:
        """Delete items from a preference category.

        Parameters
        ----------
        user_id : id
            The user.
        category : str
            The preference category, such as "loved" or "disliked".
        item_ids : id, title or iterable of them
            The items.

        Returns
        -------
        Deleted
            The items, and how many were in the category.
        """
        return schemas.Deleted(**self._send("delete_preference", user_id=user_id, category=category, item_ids=item_ids))

    def feedback(self, user_id: EntityId, item_id: EntityId, liked: bool) -> schemas.Saved:
        """Store one like or dislike.

        Parameters
        ----------
        user_id : id
            The user.
        item_id : id or str
            The item, by id or title.
        liked : bool
            True for a like, False for a dislike.

        Returns
        -------
        Saved
            The stored preference.
        """
        return schemas.Saved(**self._send("feedback", user_id=user_id, item_id=item_id, liked=liked))

    def ingest_feedback(self, feedback_path: FilePath | None = None) -> schemas.Ingested:
        """Store the feedback in a file on the server. A repeated call adds nothing.

        Parameters
        ----------
        feedback_path : path, optional
            A JSON Lines file in the gateway's state directory; by default feedback.jsonl.

        Returns
        -------
        Ingested
            The counts of new and known lines, and the invalid lines.
        """
        return schemas.Ingested(**self._send("ingest_feedback", feedback_path=feedback_path))

    def get_preferences(self, user_id: EntityId) -> schemas.Preferences:
        """Return a user's stored preferences.

        Parameters
        ----------
        user_id : id
            The user.

        Returns
        -------
        Preferences
            The preferences by category, oldest first.
        """
        return schemas.Preferences(**self._send("get_preferences", user_id=user_id))

    def get_preference_summary(self, user_id: EntityId) -> str:
        """Summarize a user's stored preferences.

        Parameters
        ----------
        user_id : id
            The user.

        Returns
        -------
        str
            One line for each category.
        """
        return str(self._send("get_preference_summary", user_id=user_id)["summary"])

    def session_summary(self, user_id: EntityId) -> str:
        """Summarize a user's conversation.

        Parameters
        ----------
        user_id : id
            The user.

        Returns
        -------
        str
            The items that the user was shown, liked and rejected.
        """
        return str(self._send("session_summary", user_id=user_id)["summary"])

    def reset_session(self, user_id: EntityId) -> None:
        """Clear a user's conversation. Stored preferences are kept.

        Parameters
        ----------
        user_id : id
            The user.
        """
        self._send("reset_session", user_id=user_id)

    def catalog(self, item_id: EntityId) -> schemas.CatalogItem:
        """Look up one item in the catalog.

        Parameters
        ----------
        item_id : id or str
            The item, by id or title.

        Returns
        -------
        CatalogItem
            The item's metadata, rating count and mean rating.
        """
        return schemas.CatalogItem(**self._send("catalog", item_id=item_id))

    def health(self) -> schemas.Health:
        """Return the gateway's status.

        Returns
        -------
        Health
            The data set, the engine and the state of the language model.
        """
        return schemas.Health(**self._send("health"))

    def close(self) -> None:
        """Close the connections."""
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.close()

    def _send(self, route: str, **body: object) -> Any:
        address = self._http.base_url.netloc.decode()
        method, content = ("POST", json.dumps(body, default=_to_json_value)) if body else ("GET", None)
        try:
            response = self._http.request(method, route, content=content, headers={"content-type": "application/json"})
        except httpx.TransportError as error:
            raise ConnectionError(f"No response from {address} ({error}). Is `recbook serve` running?") from error
        is_json = response.headers.get("content-type", "").startswith("application/json")
        if response.status_code == 401:
            raise InputError(f"{address} requires a valid token. Pass its RECBOOK_TOKEN as token=.")
        if response.status_code in (400, 403, 413, 422):
            raise InputError(response.json()["detail"] if is_json else response.text)
        if not (response.is_success and is_json):
            raise ConnectionError(f"{address} sent no valid response to /{route} (status {response.status_code}).")
        return response.json()


def _to_json_value(value: object) -> object:
    """Convert a numpy or pandas value, a collection or a path to a JSON type."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, Iterable) and not isinstance(value, bytes):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise InputError(f"Arguments must be serializable as JSON; got a value of type {type(value).__name__}.")
