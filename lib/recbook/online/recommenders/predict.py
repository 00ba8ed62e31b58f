"""`PredictRecommender`: RecLab's base class of the recommenders that select items by their predicted ratings."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import Any, override

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from recbook.aliases import EntityId
from recbook.data.histories import Histories
from recbook.data.id_map import IdMap, to_sequence
from recbook.errors import InputError
from recbook.online.exploration import ScoredSlates, ScoreTable, parse_strategy
from recbook.online.observations import get_contexts, get_feature_matrix
from recbook.online.recommenders.base import ArrayRecommender
from recbook.online.views import EMPTY_CONTEXT, Entities, RatingMapping, to_entity_view

type Triple = tuple[Any, Any, Any]
"""A user, an item and a context."""


class PredictRecommender(ArrayRecommender):
    """A recommender that predicts the rating of each unrated item, and selects a slate by a strategy.

    A subclass defines `_predict(user_item)`, which returns one rating for each (inner user id, inner item id, context).
    To fit a model, it extends `update`, which `reset` also calls. Inner ids count from 0 in order of arrival, and index
    the read-only `_ratings` (a sparse matrix), `_users` and `_items` (features) and `_rating_contexts`.

    Parameters
    ----------
    **strategy_dict
        The entries of the argument of `update_strategy`, such as `type="eps_greedy", eps=0.1`.

    Raises
    ------
    InputError
        If the strategy is invalid.
    """

    _dense_predictions: np.ndarray | None

    def __init__(self, **strategy_dict: object) -> None:
        ArrayRecommender.__init__(self)
        self._hyperparameters: dict[str, Any] = {}
        self._excluded_items: dict[EntityId, list[EntityId]] = {}
        self._clear_observations()
        self.update_strategy(strategy_dict)

    @property
    def hyperparameters(self) -> dict[str, object]:
        """The strategy and the constructor's arguments."""
        return self._strategy_dict | self._hyperparameters

    def update_strategy(self, new_strategy: Mapping[str, object] | None) -> None:
        """Replace the exploration strategy.

        Parameters
        ----------
        new_strategy : dict or None
            `{"type": "greedy"}` (also if empty), `{"type": "eps_greedy", "eps": e}`, `{"type": "thompson", "power": p}`
            or `{"type": "thompson", "temperature": t}`. See `EpsilonGreedy`, `PowerSampling` and `SoftmaxSampling`.

        Raises
        ------
        InputError
            If the strategy is invalid. The previous one is then kept.
        """
        if not isinstance(new_strategy, Mapping | None):
            raise InputError(f"new_strategy must be a dict such as {{'type': 'greedy'}}; got {new_strategy!r}.")
        strategy = dict(new_strategy or {"type": "greedy"})
        self.exploration, self._strategy_dict = parse_strategy(strategy), strategy

    def exclude(self, items_by_user: Mapping[EntityId, Iterable[EntityId]]) -> None:
        """Set the items that are never recommended, in addition to the rated ones. `reset` keeps them.

        Parameters
        ----------
        items_by_user : dict
            The excluded item ids for each user id, which need not have arrived yet. It replaces the previous dict.

        Raises
        ------
        InputError
            If `items_by_user` is not a mapping.
        """
        if not isinstance(items_by_user, Mapping):
            raise InputError(f"items_by_user must map user ids to lists of item ids; got {items_by_user!r:.60}.")
        self._excluded_items = {user: list(to_sequence(items)) for user, items in items_by_user.items()}

    def predict(self, user_item: Iterable[Triple]) -> np.ndarray:
        """Predict ratings. A model that only ranks returns its scores.

        Parameters
        ----------
        user_item : iterable of tuple
            Triples of (user id, item id, context).

        Returns
        -------
        ndarray of shape (len(user_item),)
            The predictions.

        Raises
        ------
        InputError
            If an element is not a triple, or an id is unknown.
        """
        triples = list(user_item)
        if not all(isinstance(triple, tuple | list) and len(triple) == 3 for triple in triples):
            raise InputError(f"user_item must hold triples of (user id, item id, context); got {triples!r:.60}.")
        user_ids, item_ids, contexts = ([triple[column] for triple in triples] for column in range(3))
        user_indices, item_indices = self.data.people.rows(user_ids), self.data.catalogue.rows(item_ids)
        inner_users, inner_items = self._get_inner_ids()
        return self._predict_checked(inner_users[user_indices].tolist(), inner_items[item_indices].tolist(), contexts)

    @property
    def dense_predictions(self) -> np.ndarray:
        """The predictions for all pairs, without a context, indexed by inner user id and inner item id."""
        if self._dense_predictions is None:
            user_ids, item_ids = np.indices(self.data.shape).reshape(2, -1).tolist()
            predictions = self._predict_checked(user_ids, item_ids, [EMPTY_CONTEXT] * len(user_ids))
            self._dense_predictions = predictions.reshape(self.data.shape)
        return self._dense_predictions

    @override
    def reset(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        self._clear_observations()
        if not (users is None and items is None and ratings is None):
            self.update(users, items, ratings)

    @override
    def update(
        self, users: Entities | None = None, items: Entities | None = None, ratings: RatingMapping | None = None
    ) -> None:
        users, items = to_entity_view("user", users), to_entity_view("item", items)
        super().update(users, items, ratings)
        self._cache.clear()
        self._dense_predictions = None
        for entities, inner_ids, outer_ids in (
            (users, self._outer_to_inner_uid, self._inner_to_outer_uid),
            (items, self._outer_to_inner_iid, self._inner_to_outer_iid),
        ):
            for outer_id in entities:
                if inner_ids.setdefault(outer_id, len(outer_ids)) == len(outer_ids):
                    outer_ids.append(outer_id)

    @override
    def select_in_contexts(self, histories: Histories, contexts: np.ndarray, n: int) -> ScoredSlates:
        table = self._build_score_table(histories, contexts)
        for row, user_id in enumerate(self.data.people.ids[histories.rows].tolist()):
            item_indices = self.data.catalogue.lookup(self._excluded_items.get(user_id, []))
            table.scores[row, item_indices[item_indices >= 0]] = -np.inf
        return self.exploration.select_items(table, histories, n, self.rng)

    def _predict(self, user_item: list[Triple]) -> ArrayLike:
        raise NotImplementedError(f"{self.name} must define _predict(self, user_item).")

    def _predict_checked(self, user_ids: list[int], item_ids: list[int], contexts: list[Any]) -> np.ndarray:
        triples = list(zip(user_ids, item_ids, contexts, strict=True))
        predictions = np.asarray(self._predict(triples) if triples else [], float).ravel()
        if len(predictions) != len(triples):
            raise InputError(f"{self.name}._predict must return {len(triples):,} ratings; got {len(predictions):,}.")
        return predictions

    def _build_score_table(self, histories: Histories, contexts: np.ndarray) -> ScoreTable:
        """Call `_predict` on the unrated items of each history."""
        rows, item_indices = np.nonzero(histories.seen.toarray() == 0)
        inner_users, inner_items = self._get_inner_ids()
        user_ids, context_rows = inner_users[histories.rows][rows].tolist(), list(contexts)
        scores = np.full(histories.shape, -np.inf)
        scores[rows, item_indices] = self._predict_checked(
            user_ids, inner_items[item_indices].tolist(), [context_rows[row] for row in rows.tolist()]
        )
        return ScoreTable(scores, self.rng.permutation(histories.n_items).astype(np.int32))

    def _clear_observations(self) -> None:
        self._data, self._dense_predictions = None, None
        self._cache: dict[str, Any] = {}  # Until the next `update`.
        self._outer_to_inner_uid: dict[EntityId, int] = {}
        self._outer_to_inner_iid: dict[EntityId, int] = {}
        self._inner_to_outer_uid: list[EntityId] = []
        self._inner_to_outer_iid: list[EntityId] = []

    def _get_indices(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the index in `data` of each inner user id and of each inner item id."""
        return self.data.people.rows(self._inner_to_outer_uid), self.data.catalogue.rows(self._inner_to_outer_iid)

    def _get_inner_ids(self) -> list[np.ndarray]:
        """Return the inverse permutations of `_get_indices`."""
        return [np.argsort(indices) for indices in self._get_indices()]

    def _get_features(self, id_map: IdMap, outer_ids: list[EntityId]) -> list[np.ndarray]:
        if id_map.entity_type not in self._cache:
            self._cache[id_map.entity_type] = list(get_feature_matrix(id_map)[id_map.rows(outer_ids)])
        return self._cache[id_map.entity_type]

    @property
    def _users(self) -> list[np.ndarray]:
        return self._get_features(self.data.people, self._inner_to_outer_uid)

    @property
    def _items(self) -> list[np.ndarray]:
        return self._get_features(self.data.catalogue, self._inner_to_outer_iid)

    @property
    def _ratings(self) -> sparse.csr_matrix:
        if "ratings" not in self._cache:
            data, (inner_users, inner_items) = self.data, self._get_inner_ids()
            pairs = inner_users[data.user], inner_items[data.item]
            self._cache["ratings"] = sparse.csr_matrix((data.rating, pairs), shape=data.shape)
        return self._cache["ratings"]

    @property
    def _rating_contexts(self) -> dict[tuple[int, int], list[np.ndarray]]:
        if "contexts" not in self._cache:
            events, (inner_users, inner_items) = self.data.events, self._get_inner_ids()
            pairs = zip(inner_users[events.user].tolist(), inner_items[events.item].tolist(), strict=True)
            self._cache["contexts"] = defaultdict(list)
            for pair, context in zip(pairs, get_contexts(events), strict=True):
                self._cache["contexts"][pair].append(context)
        return self._cache["contexts"]
