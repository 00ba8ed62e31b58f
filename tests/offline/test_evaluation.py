import numpy as np
import pytest

import recbook as rb


class MutatingEngine(rb.Engine):
    def learn(self, ratings):
        matrix = ratings.stars
        matrix.data -= 3
        self.weights = (matrix.T @ matrix).toarray()

    def score(self, histories):
        return histories.seen @ self.weights


class StatefulEngine(rb.Engine):
    def __init__(self):
        self.pairs = []

    def learn(self, ratings):
        self.pairs.extend(zip(ratings.user, ratings.item, strict=True))
        seen = np.zeros(ratings.shape)
        seen[tuple(np.transpose(self.pairs))] = 1
        self.weights = np.linalg.pinv(seen) @ seen

    def score(self, histories):
        return histories.seen @ self.weights


def test_mutating_engine_does_not_affect_other_engines(small_ratings):
    expected = rb.compare(small_ratings, ["als"]).table.loc["als", "NDCG@10"]
    actual = rb.compare(small_ratings, [MutatingEngine(), "als"]).table.loc["als", "NDCG@10"]
    assert actual == expected


def test_clone_of_fitted_engine_has_no_test_ratings(small_ratings):
    engines = {"new": StatefulEngine(), "fitted": StatefulEngine().fit(small_ratings)}
    scores = rb.compare(small_ratings, engines).table["NDCG@10"]
    assert scores["new"] == scores["fitted"]


def test_tune_rejects_unknown_labels(small_ratings):
    with pytest.raises(rb.InputError, match="none of knn"):
        rb.compare(small_ratings, ["knn"], tune={"kn": [{"neighbours": 3}]})


def test_strong_protocol_tolerates_outlier_counts(small_ratings):
    counts = np.ceil(10 * np.random.default_rng(0).pareto(0.7, len(small_ratings)))
    assert (
        rb.compare(small_ratings.to_frame().assign(rating=counts), ["popular"], "strong").table["NDCG@100"].item() > 0
    )


def test_implicit_engine_excludes_a_frame_and_rejects_explicit_ratings(small_ratings):
    engine = rb.engine("popular").fit(small_ratings.to_frame()[["user", "item"]])
    first_list = engine.recommend(1)
    assert not set(first_list["item"]) & set(engine.recommend(1, exclude=first_list)["item"])
    with pytest.raises(rb.InputError, match="rating=False"):
        engine.update(small_ratings.to_frame().head(3))
