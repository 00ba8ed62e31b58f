"""Learning to rank the candidates of other engines, with a small neural network and gradient-boosted trees."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from typing import ClassVar, override

import lightgbm
import numpy as np

from recbook.algorithms.blend.attribute_features import compute_attribute_features
from recbook.algorithms.blend.features import (
    FeatureTables,
    compute_base_scores,
    compute_context_features,
    fit_feature_tables,
)
from recbook.algorithms.blend.holdout import generate_holdouts
from recbook.algorithms.blend.members import create_members
from recbook.algorithms.blend.network import Examples, Network, compute_logits, fit_network, normalize_features
from recbook.algorithms.blend.session_features import compute_session_features
from recbook.algorithms.graph_features import compute_graph_features
from recbook.algorithms.subsets import extend_scores, restrict_histories, restrict_ratings
from recbook.algorithms.weighting import WeightedEngine, find_dislike_only_rows
from recbook.core.engine import Engine
from recbook.core.scorer import MAX_USERS_PER_BLOCK, SCORES_PER_BLOCK
from recbook.core.state import declare_engine, declare_state
from recbook.data.histories import Histories
from recbook.data.ratings import Ratings
from recbook.numerics.memory import check_available_memory
from recbook.numerics.parallel import get_thread_count, map_blocks
from recbook.numerics.top_n import select_top_per_row
from recbook.validation import check_choice, check_integer, check_real

MIN_QUERY_COUNT = 100
MAX_HOLDOUT_COUNT = 3
MAX_REUSE_FRACTION = 0.05  # Members are fitted again if more than this fraction of the ratings was held out.
TREE_CANDIDATE_COUNT = 20


@declare_engine
class Blend(WeightedEngine):
    r"""A learned ranking of the candidates of other engines: the kind `blend`.

    The candidates come from `ease`, `ials` and, with time order, from `ease` on history segments and from `sequence`.
    If the `most_items` most-rated items have less than 90% of the ratings, `sparse-ease` replaces `ease`.

    Parameters
    ----------
    seed : int, default 0
        The random seed of the base engines, the holdout and the ranker, which also breaks ties.
    binary : bool, default False
        Whether every rating has the weight 1, instead of its signed preference weight, also in the base engines.
    task : {"any", "next"}, default "any"
        The target: any item that the user will also rate, or the next one, which needs a time order.
    candidates : int, default 100
        The number of items that are reranked for each user.
    trees : int, default 30
        The number of boosting rounds.
    leaves : int, default 15
        The maximum number of leaves of a tree.
    learning_rate : float, default 0.03
        The shrinkage of each tree, in (0, 1].
    most_items : int or None, default 4000
        The `most_items` of the base engines that have that parameter.
    members : list of str or Engine, optional
        Additional base engines, as kinds or as engines, such as `["transformer"]`. A copy of each is fitted to the
        ratings that are not held out. It is fitted again, to all ratings, only if more than 5% were held out.

    Attributes
    ----------
    ranker_text : str or None
        The trees in LightGBM's text format, or None if the data had too few training queries.
    fitted_members : list of Engine
        The fitted copy of each of `members`.

    Notes
    -----
    The initial score is a sum of the base engines' standardized scores, with fixed weights, and selects the candidates.
    A network :math:`g` with one hidden layer scores their features :math:`x_{ui}`. It is trained by the cross-entropy
    of a softmax over the candidates. LambdaRank then fits the trees :math:`f_t` to its top 20:

    .. math:: s_{ui} = g(x_{ui}) + \sum_t f_t(x_{ui})

    The features are the base engines' scores, item statistics, and every usable column of the item and user tables.
    With `task="next"`, they include the items that other users rated around the user's latest ones.

    To train the ranker, the engine holds out some of its training ratings as targets, and fits the base engines to the
    rest. With too little data the initial score is the result. Items with no training rating rank last.

    References
    ----------
    C. Burges (2010). From RankNet to LambdaRank to LambdaMART: an overview. Microsoft Research, MSR-TR-2010-82.

    M. Ludewig and D. Jannach (2018). Evaluation of session-based recommendation algorithms. UMUAI 28.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> engine = rb.engine("blend", trees=5).fit(generate_ratings(users=100, items=50, ratings=1000))
    >>> engine.recommend(1, n=3)["rank"].tolist()
    [1, 2, 3]
    """

    binary: bool = False
    task: str = "any"
    candidates: int = 100
    trees: int = 30
    leaves: int = 15
    learning_rate: float = 0.03
    most_items: int | None = 4000
    members: Sequence[str | Engine] = ()

    modeled_indices: np.ndarray = declare_state("covered")
    feature_tables: FeatureTables = declare_state("knowledge")
    network: Network | None = declare_state("network", default=None)  # A file of format 1 has only trees.
    ranker_text: str | None = declare_state("ranker_text")
    fitted_members: Sequence[Engine] = declare_state("fitted_members", default=())

    search: ClassVar = {"trees": (10, 200), "leaves": (4, 63), "learning_rate": (0.01, 0.1), "binary": [False, True]}

    @override
    def validate_params(self) -> None:
        super().validate_params()
        check_choice("task", self.task, ["any", "next"])
        check_integer("candidates", self.candidates, minimum=2)
        check_integer("trees", self.trees)
        check_integer("leaves", self.leaves, minimum=2)
        check_real("learning_rate", self.learning_rate, 1e-6, 1)
        if self.most_items is not None:
            check_integer("most_items", self.most_items)
        create_members(self.members, self.seed, self.binary)

    @override
    def learn(self, ratings: Ratings) -> None:
        if self.task == "next":
            ratings.get_time_order("task='next'")
        self.relearn(ratings, ratings)

    @override
    def relearn(self, ratings: Ratings, earlier: Ratings) -> None:
        """Fit from scratch. `task` is not checked, because a format-1 file may have task='next' without timestamps."""
        self.modeled_indices = np.flatnonzero(ratings.item_counts)
        ratings = restrict_ratings(ratings, self.modeled_indices)
        is_sequential = self.task == "next" and ratings.time_order is not None
        blocks, member_rating_count = [], 0
        for train, queries in generate_holdouts(
            ratings, is_sequential, 1 if self.members else MAX_HOLDOUT_COUNT, self.seed
        ):
            self.feature_tables, self.fitted_members = self._fit_tables(train), self._fit_members(train)
            blocks += self._build_examples(queries, train.item_counts == 0)
            member_rating_count = len(train)
        self.network, self.ranker_text = None, None
        if sum(len(labels) for _, labels in blocks) >= MIN_QUERY_COUNT:
            self.network = fit_network(blocks, self.seed)
            self.ranker_text = self._fit_trees(blocks, self.network)
        del blocks
        self.feature_tables = self._fit_tables(ratings)
        if member_rating_count < (1 - MAX_REUSE_FRACTION) * len(ratings):
            self.fitted_members = self._fit_members(ratings)

    @override
    def score(self, histories: Histories) -> np.ndarray:
        histories = restrict_histories(histories, self.modeled_indices)
        scores, candidates, features = self._build_candidates(histories)
        if self.ranker_text is not None:
            candidate_scores, min_initial_scores = features[:, :, 0], features[:, -1, 0]
            if self.network is not None:
                features = normalize_features(self.network, features)
                candidate_scores = compute_logits(self.network["weights"], features)[0]
            corrections = self._ranker.predict(features.reshape(-1, features.shape[2]), num_threads=1)
            candidate_scores = candidate_scores + np.reshape(corrections, candidates.shape)
            # The other items keep their initial order, below the candidates, so that a filtered list has full length.
            scores += (candidate_scores.min(axis=1) - min_initial_scores)[:, None]
            np.put_along_axis(scores, candidates, candidate_scores, axis=1)
        rows = find_dislike_only_rows(histories, self.compute_weights(histories))
        if len(rows):  # The ranker has too few such training examples.
            scores[rows] = self.feature_tables["engines"]["ease"].score_block(histories.take(rows))
        return extend_scores(scores, self.modeled_indices, self.data.item_counts)

    @cached_property
    def _ranker(self) -> lightgbm.Booster:
        return lightgbm.Booster(model_str=self.ranker_text)

    def _fit_tables(self, ratings: Ratings) -> FeatureTables:
        return fit_feature_tables(ratings, self.task, self.seed, self.binary, self.most_items)

    def _fit_members(self, ratings: Ratings) -> list[Engine]:
        return [member.fit(ratings) for member in create_members(self.members, self.seed, self.binary)]

    def _build_candidates(
        self, histories: Histories, excluded_mask: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the initial scores, each user's top items by them, and their features. Feature 0 is that score."""
        user_indices, histories = histories.rows, replace(histories, rows=None)
        tables, weights = self.feature_tables, self.compute_weights(histories)
        scores, base_scores = compute_base_scores(tables, self.fitted_members, histories, weights, self.task)
        if excluded_mask is not None:
            scores[:, excluded_mask] = scores.min(axis=1, keepdims=True)
        candidates, _ = select_top_per_row(scores, self.candidates, self.tie_break_ranks[self.modeled_indices])
        features = [np.take_along_axis(scores, candidates, axis=1)]
        features += [np.take_along_axis(block, candidates, axis=1) / stds for block, stds in base_scores.values()]
        features += [feature - features[0] * 2 for feature in features[1:]]
        features += compute_context_features(tables, histories, weights, candidates, self.task)
        if "attributes" in tables:
            features += compute_attribute_features(tables["attributes"], histories, weights, user_indices, candidates)
        if "sessions" in tables:
            features += compute_session_features(tables["sessions"], histories, weights, candidates)
        if "graph" in tables:
            ease_scores = np.take_along_axis(base_scores["ease"][0], candidates, axis=1)
            features += compute_graph_features(tables["graph"], histories, weights, candidates, ease_scores)
        return scores, candidates, np.stack(np.broadcast_arrays(*features), axis=2, dtype=np.float32)

    def _build_examples(self, queries: list[tuple[Histories, Histories]], is_unrated: np.ndarray) -> list[Examples]:
        """Return blocks of features and labels, for the queries that have a target among their candidates.

        An item whose ratings are all held out, `is_unrated`, is always a target, which the ranker must not learn.
        """
        query_count = sum(len(inputs) for inputs, _ in queries)

        def build_block(inputs: Histories, targets: Histories, start: int, stop: int) -> Examples:
            _, candidates, features = self._build_candidates(inputs.take(np.arange(start, stop)), is_unrated)
            labels = np.take_along_axis(targets.take(np.arange(start, stop)).seen.toarray(), candidates, axis=1)
            labels[is_unrated[candidates]] = 0
            if start == 0 and inputs is queries[0][0]:
                task = f"A blend fit with {features.shape[2]:,} features"
                check_available_memory(features[0].nbytes * query_count, task, "Lower candidates, or drop columns.")
            return features[labels.any(axis=1)], labels[labels.any(axis=1)]

        block_size = int(np.clip(SCORES_PER_BLOCK // len(is_unrated), 1, MAX_USERS_PER_BLOCK))
        blocks = [map_blocks(partial(build_block, *query), len(query[0]), block_size) for query in queries]
        return [block for query_blocks in blocks for block in query_blocks if len(block[1])]

    def _fit_trees(self, blocks: list[Examples], network: Network) -> str:
        """Fit LambdaRank to the network's top candidates. The features in `blocks` are normalized."""

        def select_top(index: int, _: int) -> list[np.ndarray]:
            features, labels = blocks[index]
            logits = compute_logits(network["weights"], features)[0]
            top = np.arange(len(logits))[:, None], np.argsort(-logits, axis=1)[:, :TREE_CANDIDATE_COUNT]
            return [array[top][labels[top].any(axis=1)] for array in (features, labels, logits)]

        features, labels, logits = map(np.concatenate, zip(*map_blocks(select_top, len(blocks), 1), strict=True))
        params = {
            "objective": "lambdarank",
            "num_leaves": self.leaves,
            "learning_rate": self.learning_rate,
            "min_data_in_leaf": 200,
            "lambda_l2": 20,
            "feature_fraction": 0.5,
            "max_bin": 63,
            "bin_construct_sample_cnt": 20_000,
            "deterministic": True,
            "force_col_wise": True,
            "seed": self.seed,
            "num_threads": get_thread_count(),
            "verbosity": -1,
        }
        rows, groups = features.reshape(-1, features.shape[2]), [labels.shape[1]] * len(labels)
        dataset = lightgbm.Dataset(rows, labels.ravel(), group=groups, init_score=logits.ravel())
        return lightgbm.train(params, dataset, self.trees).model_to_string()
