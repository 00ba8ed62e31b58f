"""`Engine`: the public interface. It converts ids to indices for `Scorer`, and results to data frames."""

import html
from collections.abc import Mapping
from typing import Any, Literal, Self, overload

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from recbook.aliases import DataSource, EntityId, FilePath, ItemIds, RatedItems, UserIds
from recbook.core import registry
from recbook.core.arguments import (
    broadcast_pairs,
    get_single_index,
    is_history_file,
    log_fallback,
    lookup_ids,
    lookup_items,
)
from recbook.core.scorer import Scorer
from recbook.core.state import declare_engine
from recbook.data.histories import Histories
from recbook.data.id_map import to_sequence
from recbook.data.loading import load, load_history
from recbook.data.readers.frames import convert_to_pandas, is_frame
from recbook.errors import InputError
from recbook.numerics.top_n import select_top_per_row
from recbook.validation import check_integer

type ContextValues = ArrayLike | None


@declare_engine
class Engine(Scorer):
    """Base class of all recommendation algorithms (estimators).

    A subclass defines `learn` and `score`, which work on indices. This class maps ids to indices, masks rated items,
    applies filters, breaks ties and selects the top n.

    Parameters
    ----------
    seed : int, default 0
        The seed of all random draws, including the order of equal scores.

    Attributes
    ----------
    predicts_ratings : bool
        Class attribute. Set it to True if `score` returns ratings on the data's scale, to enable `predict`.
    search : dict
        Class attribute. The search space for tuning: a list of choices or a `(low, high)` range for each attribute
        name. A range is sampled on a log scale unless `low` is 0, and integer bounds give integers.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> class CoOccurrence(rb.Engine):
    ...     def learn(self, ratings):
    ...         self.weights = (ratings.seen.T @ ratings.seen).toarray()
    ...     def score(self, histories):
    ...         return histories.seen @ self.weights
    >>> engine = CoOccurrence().fit(generate_ratings(users=60, items=40, ratings=900))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    def fit(self, data: DataSource) -> Self:
        """Fit the engine. If the fit fails, the engine is unchanged.

        Parameters
        ----------
        data : Ratings, str, path or DataFrame
            The training data: anything that `recbook.load` accepts.

        Returns
        -------
        Engine
            This engine.

        Raises
        ------
        InputError
            If `data` is empty or invalid.
        NotApplicable
            If `data` lacks what the engine needs, such as timestamps.
        FitError
            If the fit diverges, or needs more memory than is available.
        """
        return self._fit_atomically(load(data), None)

    def update(self, more_ratings: DataSource) -> Self:
        """Add ratings to the training data, and fit again, with a warm start if the engine has one.

        Parameters
        ----------
        more_ratings : Ratings, str, path or DataFrame
            New ratings, which may have new users and items. For a repeated pair, counts are summed, and the latest
            rating replaces the previous one.

        Returns
        -------
        Engine
            This engine.

        Raises
        ------
        InputError
            If the engine is not fitted, or `more_ratings` cannot be merged with its training data.
        FitError
            If the fit diverges, or needs more memory than is available. The engine is unchanged.
        """
        new_ratings = load(more_ratings)
        if self.data.variables is None and new_ratings.variables is not None:
            raise InputError(
                "more_ratings has variables, but the training data has no variables. Omit them, or call fit instead."
            )
        ratings = self.data.merge(new_ratings)
        # Integer ids that become strings sort differently, and a warm start assumes that the ids keep their order.
        id_map_pairs = (ratings.people, self.data.people), (ratings.catalogue, self.data.catalogue)
        has_same_id_types = all(id_map.ids.dtype == previous.ids.dtype for id_map, previous in id_map_pairs)
        return self._fit_atomically(ratings, self.data if has_same_id_types else None)

    def recommend(
        self, users: UserIds, n: int = 10, among: ItemIds | None = None, exclude: ItemIds | None = None
    ) -> pd.DataFrame:
        """Recommend the top `n` unrated items to each user.

        Parameters
        ----------
        users : id or iterable of ids
            The users. An unknown user gets an unpersonalized list, and a warning is logged.
        n : int, default 10
            The maximum length of each list.
        among : ids or titles, optional
            The candidate items. The default is the whole catalog.
        exclude : ids or titles, optional
            Items to remove from the candidates.

        Returns
        -------
        DataFrame
            The columns `user`, `rank` (from 1), `item` and `score`, and `title` if the data has titles.

        Raises
        ------
        InputError
            If `n` is not a positive integer, an item is unknown, or all users are unknown.
        FitError
            If a score is NaN or positive infinity.
        """
        users = to_sequence(users)
        user_indices = lookup_ids(self.data.people, users)
        n = check_integer("n", n)
        candidate_mask = self._build_candidate_mask(among, exclude)
        is_known = user_indices >= 0
        top_items, scores = self.select_top_items(self.data.histories.take(user_indices[is_known]), n, candidate_mask)
        user_ids = self.data.people.ids[user_indices]
        if not is_known.all():
            positions = np.flatnonzero(~is_known)
            log_fallback(len(positions), len(users), "users are not in the training data", "an unpersonalized list")
            user_ids[positions] = [self.data.people.canonicalize(users[position]) for position in positions]
            fallback_items, fallback_scores = self._select_fallback_list(n, candidate_mask)
            list_indices = np.where(is_known, np.cumsum(is_known) - 1, -1)  # -1 selects the fallback list.
            top_items = np.vstack([top_items, fallback_items])[list_indices]
            scores = np.vstack([scores, fallback_scores])[list_indices]
        return self._build_list_frame(top_items, scores, user_ids)

    def recommend_for(
        self, liked: RatedItems | FilePath, n: int = 10, among: ItemIds | None = None, exclude: ItemIds | None = None
    ) -> pd.DataFrame:
        """Recommend the top `n` items to a cold-start user, without fitting again.

        Parameters
        ----------
        liked : ids, titles, mapping, path or DataFrame
            The user's history, oldest first: liked items, or a mapping from items to ratings. A path, or a frame with
            no `item` column, is one person's export, such as Letterboxd's, whose rows are matched by title and year.
        n : int, default 10
            The maximum length of the list.
        among : ids or titles, optional
            The candidate items. The default is the whole catalog.
        exclude : ids or titles, optional
            Items to remove from the candidates.

        Returns
        -------
        DataFrame
            The columns `rank` (from 1), `item` and `score`, and `title` if the data has titles.

        Raises
        ------
        InputError
            If `liked` is empty, an item is unknown, a rating is outside the data's scale, or `n` is not a positive
            integer. With binary feedback, also if the ratings differ or are not positive.
        """
        if is_frame(liked):
            liked = convert_to_pandas(liked)
        if is_history_file(self.data, liked) or (isinstance(liked, pd.DataFrame) and "item" not in liked):
            liked = load_history(liked, self.data)
        history = self.data.build_history(liked)
        if not history.counts[0]:
            raise InputError("liked must contain at least one item; got none.")
        if self.data.feedback == "binary" and isinstance(liked, Mapping):
            distinct_ratings = sorted(set(liked.values()))
            if len(distinct_ratings) > 1 or distinct_ratings[0] <= 0:
                raise InputError(
                    f"The ratings in liked must be equal and positive, because {self.data.name} has binary feedback "
                    f"(clicks); got {distinct_ratings}. Pass the liked items as a list, and the others as exclude."
                )
        n = check_integer("n", n)
        return self._build_list_frame(*self.select_top_items(history, n, self._build_candidate_mask(among, exclude)))

    @overload
    def predict(
        self, users: UserIds, items: ItemIds, timestamps: ContextValues = None, variables: ContextValues = None
    ) -> np.ndarray: ...
    @overload
    def predict(
        self,
        users: UserIds,
        items: ItemIds,
        timestamps: ContextValues = None,
        variables: ContextValues = None,
        *,
        return_std: Literal[True],
    ) -> tuple[np.ndarray, np.ndarray]: ...
    def predict(
        self,
        users: UserIds,
        items: ItemIds,
        timestamps: ContextValues = None,
        variables: ContextValues = None,
        return_std: bool = False,
    ) -> np.ndarray | tuple[np.ndarray, np.ndarray]:
        """Predict the rating of each (user, item) pair.

        A pair with an unknown id gets the result of `score_unknown_pairs` and the standard deviation of all training
        ratings, and a warning is logged.

        Parameters
        ----------
        users : id or iterable of ids
            The user of each pair. A single id is broadcast.
        items : ids or titles
            The item of each pair. A single item is broadcast.
        timestamps : array-like, optional
            The time of each pair, in any format that `recbook.load` reads. A single time is broadcast.
        variables : array-like, shape (pair_count, variable_count), optional
            The context variables of each pair.
        return_std : bool, default False
            Whether to also return standard deviations.

        Returns
        -------
        predictions : ndarray, shape (pair_count,)
            The ratings, clipped to the data's scale.
        stds : ndarray, shape (pair_count,)
            The standard deviation of each rating. Returned only with `return_std`.

        Raises
        ------
        InputError
            If the lengths differ, all users or all items are unknown, or the engine does not support rating
            prediction, `timestamps`, `variables` or `return_std`.
        NotApplicable
            If the training data has binary feedback.
        """
        self.check_predicts_ratings(self.data)
        for name, value in (("timestamps", timestamps), ("variables", variables)):
            if value is not None and name not in self.get_context_arguments():
                raise InputError(f"This {self.kind} engine was not fitted to {name}. Omit {name}=.")
        user_indices, item_indices, *context = broadcast_pairs(
            lookup_ids(self.data.people, users), lookup_items(self.data, items), timestamps, variables
        )
        # A known index replaces each -1, so that `score_pairs` and `predict_std` get valid, non-empty input.
        valid_users = np.where(user_indices < 0, user_indices.max(initial=0), user_indices)
        valid_items = np.where(item_indices < 0, item_indices.max(initial=0), item_indices)
        predictions = self.predict_by_index(valid_users, valid_items, *context)
        stds = self.predict_std(valid_users, valid_items, *context) if return_std else None
        is_unknown = (user_indices < 0) | (item_indices < 0)
        if is_unknown.any():
            log_fallback(int(is_unknown.sum()), len(is_unknown), "pairs have an unknown user or item", "mean ratings")
            fallback_scores = self.score_unknown_pairs(user_indices[is_unknown], item_indices[is_unknown])
            predictions = predictions.astype(np.float64)
            predictions[is_unknown] = self.clip_to_scale(fallback_scores)
            if stds is not None:
                stds = np.where(is_unknown, np.std(np.asarray(self.data.rating)), stds)
        return predictions if stds is None else (predictions, stds)

    def similar_items(self, item: EntityId, n: int = 10) -> pd.DataFrame:
        """Find the `n` items that are most similar to `item`, according to `likeness`.

        Parameters
        ----------
        item : id or title
            The query item, which is excluded from the result.
        n : int, default 10
            The maximum length of the list.

        Returns
        -------
        DataFrame
            The columns `rank` (from 1), `item` and `score` (the similarity), and `title` if the data has titles.

        Raises
        ------
        InputError
            If `item` is not one known item, or `n` is not a positive integer.
        """
        item_index = get_single_index("item", self.data.get_item_indices(item))
        similarities = np.array(self.likeness(item_index), np.float64, ndmin=2)
        similarities[0, item_index] = -np.inf
        return self._build_list_frame(*select_top_per_row(similarities, check_integer("n", n), self.tie_break_ranks))

    def explain(self, user: EntityId, item: EntityId) -> pd.DataFrame:
        """Decompose a score into one contribution for each item that the user rated.

        Parameters
        ----------
        user : id
            A user of the training data.
        item : id or title
            The item whose score is decomposed.

        Returns
        -------
        DataFrame
            The columns `item`, `rating` and `contribution`, and `title` if the data has titles, in descending order of
            contribution. The contributions sum to the score.

        Raises
        ------
        InputError
            If `user` or `item` is unknown, or the engine does not define `contributions`.
        """
        user_index = get_single_index("user", self.data.people.rows(user))
        history = self.data.histories.take(np.array([user_index]))
        contributions = self.contributions(history, get_single_index("item", self.data.get_item_indices(item)))
        order = np.argsort(-contributions, kind="stable")
        item_indices = history.csr_index.indices[order]
        columns = {"item": self.data.catalogue.ids[item_indices], "rating": history.stars.data[order]}
        return pd.DataFrame(columns | {"contribution": contributions[order]} | self._get_title_column(item_indices))

    def save(self, path: FilePath) -> None:
        """Write the engine and its training data to one file, atomically. `recbook.load_engine` reads it.

        Parameters
        ----------
        path : str or path
            The file to write. An existing file is replaced only if it is empty or a saved engine.

        Raises
        ------
        InputError
            If the engine is not fitted, an attribute has an unsupported type, or `path` cannot be written.
        """
        from recbook.core.persistence import save_engine  # That module imports this one.

        save_engine(self, path)

    def likeness(self, item: int) -> np.ndarray:
        """Compute the similarity of one item to every item. This is the hook behind `similar_items`.

        The default is the cosine similarity between the columns of `data.seen`.

        Parameters
        ----------
        item : int
            The index of the query item.

        Returns
        -------
        ndarray, shape (n_items,)
            The similarities. Higher is more similar.
        """
        histories = self.data.histories.take(self.data.user[self.data.item == item])
        cooccurrence_counts = np.bincount(histories.csr_index.indices, minlength=self.data.n_items)
        return cooccurrence_counts / np.sqrt(np.maximum(self.data.item_counts * len(histories), 1))

    def contributions(self, history: Histories, item: int) -> np.ndarray:
        """Compute the contribution of each rating to one item's score. This is the hook behind `explain`.

        Parameters
        ----------
        history : Histories
            The history of one user.
        item : int
            The index of the scored item.

        Returns
        -------
        ndarray, shape (history_length,)
            One term for each rated item, in ascending order of item index. The terms sum to the score.

        Raises
        ------
        InputError
            Unless a subclass overrides this method.
        """
        raise InputError(f"The {self.kind} engine does not support explain: its score is not a sum over rated items.")

    def _select_fallback_list(self, n: int, candidate_mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rank by `score_unknown_pairs` if the engine's scores are ratings, and otherwise by popularity."""
        popular = registry.engine("popular", seed=self.seed).fit(self.data)
        if not self.has_rating_scores or self.data.rating is None:
            return popular.select_top_items(self.data.build_history([]), n, candidate_mask)
        scores = self.score_unknown_pairs(np.full(self.data.n_items, -1), np.arange(self.data.n_items))
        return select_top_per_row(np.where(candidate_mask, scores, -np.inf)[None], n, popular.tie_break_ranks)

    def _build_candidate_mask(self, among: ItemIds | None, exclude: ItemIds | None) -> np.ndarray:
        candidate_mask = np.full(self.data.n_items, among is None)
        if among is not None:
            candidate_mask[self.data.get_item_indices(among)] = True
        if exclude is not None:
            candidate_mask[self.data.get_item_indices(exclude)] = False
        return candidate_mask

    def _build_list_frame(
        self, top_items: np.ndarray, scores: np.ndarray, user_ids: np.ndarray | None = None
    ) -> pd.DataFrame:
        """Convert lists of item indices, padded with -1, to a frame with one row for each recommendation."""
        is_filled = top_items >= 0
        list_indices, positions = np.nonzero(is_filled)
        item_indices = top_items[is_filled]
        columns = {} if user_ids is None else {"user": user_ids[list_indices]}
        columns |= {"rank": positions + 1, "item": self.data.catalogue.ids[item_indices], "score": scores[is_filled]}
        return pd.DataFrame(columns | self._get_title_column(item_indices), copy=False)

    def _get_title_column(self, item_indices: np.ndarray) -> dict[str, Any]:
        return {"title": self.data.items["title"].array.take(item_indices)} if self.data.has_titles else {}

    def __repr__(self) -> str:
        params = ", ".join(f"{name}={value!r}" for name, value in self.get_params().items())
        return f"{self.kind}({params})"

    def _repr_html_(self) -> str:
        status = f"fitted to {self.data!r}" if self.is_fitted else "not fitted"
        return f"<p><code>{html.escape(repr(self))}</code><br>{html.escape(status)}</p>"
