"""The agent as an online recommender."""

from __future__ import annotations

from typing import TYPE_CHECKING, override

import numpy as np

from recbook.aliases import EngineSpec
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.online.exploration import ScoredSlates
from recbook.online.observations import append_ratings
from recbook.online.recommenders.base import EngineRec
from recbook.online.worlds.base import ParameterValue
from recbook.validation import check_choice

if TYPE_CHECKING:
    from recbook.agent import RecClient
    from recbook.agent.models import ModelSpec


class AgentRec(EngineRec):
    """Request each slate from a `RecClient`, and send it each rating as a like or a dislike.

    A like is a rating of at least the mean of the engine's training data. As in serving, the agent learns through its
    preference store: the engine is refitted only when users or items arrive, or the number of ratings has doubled.
    The store is never written to disk.

    Parameters
    ----------
    engine : Engine or str, default="ease"
        An engine, which is cloned, or the name of a kind.
    llm : Model or str, optional
        The language model, as in `RecClient`.
    seed : int, default=0
        A number that is added to the engine's seed.
    **request
        The arguments `filters`, `reflect`, `diversity`, `lambda_param` and `like` of `RecClient.recommend`.

    Attributes
    ----------
    client : RecClient or None
        The client, once there is a rating.

    Raises
    ------
    InputError
        If `engine` or a request argument is unknown.
    """

    def __init__(
        self, engine: EngineSpec = "ease", llm: ModelSpec = None, seed: int = 0, **request: ParameterValue
    ) -> None:
        super().__init__(engine, seed=seed)
        for name in request:
            check_choice("request argument", name, ["filters", "reflect", "diversity", "lambda_param", "like"])
        self.llm, self.request, self.predicts_ratings = llm, request, False
        self.client: RecClient | None = None

    @override
    def initialize_model(self, ratings: Ratings) -> None:
        from recbook.agent import RecClient  # It imports pydantic, which no other recommender needs.

        super().initialize_model(ratings)
        if self.client is not None:
            self.client.close()
        self.client = RecClient(engine=self.engine, llm=self.llm, state=None) if self.engine.is_fitted else None

    @override
    def observe_ratings(self, new_ratings: Ratings) -> Ratings:
        all_ratings = append_ratings(self.data, new_ratings)
        if self.client is None or new_ratings.shape != self.data.shape or len(all_ratings) >= 2 * len(self.engine.data):
            self.initialize_model(all_ratings)
        else:
            user_ids = new_ratings.people.ids[new_ratings.user].tolist()
            item_ids = new_ratings.catalogue.ids[new_ratings.item].tolist()
            likes = (np.asarray(new_ratings.rating) >= self.engine.data.mean).tolist()
            for user_id, item_id, is_liked in zip(user_ids, item_ids, likes, strict=True):
                self.client.feedback(user_id, item_id, is_liked)
        return all_ratings

    @override
    def select_items(self, histories: Histories, n: int) -> ScoredSlates:
        if self.client is None:
            return super().select_items(histories, n)
        slates, scores = np.full((len(histories), n), -1), np.empty((len(histories), n))
        for row, user_id in enumerate(self.data.people.ids[histories.rows].tolist()):
            for position, item in enumerate(self.client.recommend(user_id, k=n, remember=False, **self.request).items):
                slates[row, position], scores[row, position] = self.data.catalogue.get(item.item_id), item.score
        return slates, scores

    def __getstate__(self) -> dict[str, object]:
        # A client holds a database connection and locks, so a copy creates its own at `reset`.
        return vars(self) | {"client": None, "_data": None}
