import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.online import (
    BoredomRec,
    EngineRec,
    Environment,
    PerfectRec,
    RandomRec,
    Recommender,
    Topics,
    TopPop,
    compare_online,
    make,
    run_experiment,
    summarise_trials,
    trial_means,
)
from study.benchmarks.reclab import time_bayesian_run
from study.published_online import RECLAB_MEANS

SMALL_ENVIRONMENT = "topics-static-v1-small"


class ConstantRecommender(Recommender):
    def __init__(self, item):
        self.item = item

    def recommend(self, user_contexts, num_recommendations=1):
        return np.full((len(user_contexts), 1), self.item), np.full((len(user_contexts), 1), 3.0)


class DictEnvironment(Environment):
    """An environment that implements the interface directly, with dicts and string ids."""

    def reset(self):
        return {"ann": [], "bob": []}, {"soup": [], "pie": []}, {("ann", "soup"): (2, [])}

    def online_users(self):
        return ["bob"]

    def step(self, recommendations):
        return {}, {}, {("bob", recommendations[0][0]): (4, [])}, None


def test_metrics_match_manual_computation():
    environment = Topics(3, 4, 5)
    environment.reset()
    true_ratings = environment.dense_ratings.clip(1, 5)
    table = run_experiment(
        environment, ConstantRecommender(0), 2, 1, extra_metrics={"max_rating": lambda step: step.new.rating.max()}
    )
    expected = {
        "ratings": 4,
        "rating": true_ratings[:, 0].mean(),
        "regret": (true_ratings.max(axis=1) - true_ratings[:, 0]).mean(),
        "coverage": 0.2,
        "novelty": 2,
        "RMSE": np.sqrt(np.mean((true_ratings[:, 0] - 3) ** 2)),
        "max_rating": true_ratings[:, 0].max(),
    }
    assert list(table) == ["world", "recommender", "trial", "step", *expected]
    assert table.iloc[0, 4:].to_dict() == pytest.approx(expected) and table["novelty"][1] == 0
    assert len(environment.ratings) == 0


def test_results_do_not_depend_on_worker_count():
    environments = [
        SMALL_ENVIRONMENT,
        make("latent-dynamic-v1", num_users=30, num_items=40, num_init_ratings=99, item_arrivals=1),
    ]
    arguments = environments, [RandomRec(), TopPop("epsilon-greedy"), "mf", "ease", BoredomRec()], 4, 2
    table = run_experiment(*arguments, slate=2)
    pd.testing.assert_frame_equal(table, run_experiment(*arguments, slate=2, workers=2), check_exact=True)
    assert len(table) == 2 * 5 * 4 * 2 and trial_means(table, "rating")["rating"].is_unique


def test_random_numbers_are_shared_within_trials_only():
    extra_metrics = {"user_checksum": lambda step: step.users @ np.arange(len(step.users))}
    table = run_experiment(
        SMALL_ENVIRONMENT, ["random", "popular"], 3, 2, metrics=(), extra_metrics=extra_metrics, same_world=True
    )
    assert (table.groupby(["trial", "step"])["user_checksum"].nunique() == 1).all() and table[
        "user_checksum"
    ].nunique() == 6


def test_oracle_has_zero_regret_in_trial_environment():
    environment = make("topics-dynamic-v1", num_users=20, num_items=60, num_init_ratings=100, user_arrivals=1)
    table = run_experiment(environment, [PerfectRec(lambda: environment.dense_ratings), "random"], 10, 2)
    summary = summarise_trials(table, ["regret", "RMSE"]).loc["Topics"]
    assert summary.loc["PerfectRec", "regret"] == 0 and summary.loc["random", "regret low"] > 0
    assert summary["RMSE"].isna().tolist() == [False, True]


def test_compare_online_accepts_custom_engine():
    class CovarianceEngine(rb.Engine):
        def learn(self, ratings):
            centered = ratings.stars.toarray() - 3 * ratings.seen.toarray()
            self.similarities = centered.T @ centered

        def score(self, histories):
            return (histories.stars - 3 * histories.seen) @ self.similarities

    row = compare_online(SMALL_ENVIRONMENT, ["popular", CovarianceEngine()], steps=5).loc[
        (SMALL_ENVIRONMENT, "CovarianceEngine")
    ]
    assert row["rating gain low"] > 0.5 and row["rating p"] < 0.01


def test_experiment_accepts_custom_environment():
    table = run_experiment(DictEnvironment(), TopPop(), 2, 1)
    assert table["rating"].tolist() == [4, 4] and table["RMSE"][0] == 2 and table["regret"].isna().all()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"worlds": []}, "worlds must not be empty"),
        ({"worlds": Topics}, "Environment instances"),
        ({"recommenders": ["mf", "mf"]}, "unique labels"),
        ({"recommenders": ConstantRecommender(999)}, "Unknown item 999"),
        ({"metrics": ["unknown"]}, "unknown"),
        ({"extra_metrics": {"step": len}}, "another name"),
        ({"steps": 0}, "steps"),
        ({"baseline": "ease"}, "baseline"),
    ],
)
def test_experiment_rejects_invalid_arguments(overrides, message):
    with pytest.raises(rb.InputError, match=message):
        compare_online(**{"worlds": SMALL_ENVIRONMENT, "recommenders": "random"} | overrides)


def test_full_size_run_matches_reference_means():
    recommenders = {"Random": RandomRec(), "TopPop": TopPop(), "Perfect": PerfectRec(), "boredom": BoredomRec()}
    table = run_experiment("topics-dynamic-v1", recommenders, 500, 1, metrics="rating")
    means = table.groupby("recommender")["rating"].mean()
    for name, (mean, std) in RECLAB_MEANS["topics-dynamic-v1"].items():
        assert means[name] == pytest.approx(mean, abs=max(3 * std, 0.02))
    assert means["boredom"] >= 4.79


def test_regret_indexes_true_ratings_by_id():
    class SparseIdEnvironment(DictEnvironment):
        dense_ratings = np.array([[9, 4, 9, 5]])

        def reset(self):
            return {0: []}, {1: [], 3: []}, {}

        def online_users(self):
            return [0]

        def step(self, recommendations):
            return {}, {}, {(0, recommendations[0][0]): (4, [])}, None

    assert run_experiment(SparseIdEnvironment(), [ConstantRecommender(1), PerfectRec()], 1, 1)["regret"].tolist() == [
        1,
        0,
    ]


def test_experiment_handles_no_online_users():
    table = run_experiment(Topics(2, 3, 4, rating_frequency=0.1), [TopPop(), PerfectRec()], 2, 2)
    assert (table["ratings"] == 0).all() and summarise_trials(table)["rating"].isna().all()


def test_bayesian_benchmark_reports_mean_rating():
    assert 4 < time_bayesian_run(steps=5, world=SMALL_ENVIRONMENT)["mean rating"] <= 5


@pytest.mark.parametrize("same_world", [False, True])
def test_environment_seed_adds_to_experiment_seed(same_world):
    def run_with_seed(environment_seed, **options):
        return run_experiment(
            make(SMALL_ENVIRONMENT, seed=environment_seed), "random", 2, 2, same_world=same_world, workers=1, **options
        )

    pd.testing.assert_frame_equal(run_with_seed(7), run_with_seed(0, seed=7))
    assert len({run_with_seed(seed)["rating"].sum() for seed in (0, 7, (7, 0), (0, 7), None)}) == 5


@pytest.mark.parametrize("kind", ["popular", "random", "knn"])
def test_ranking_scores_do_not_affect_utilities(kind):
    class WithoutPredictions(EngineRec):
        def recommend(self, user_contexts, num_recommendations=1):
            return super().recommend(user_contexts, num_recommendations)[0], None

    class WithRankingScores(EngineRec):
        def recommend(self, user_contexts, num_recommendations=1):
            slates = super().recommend(user_contexts, num_recommendations)[0]
            return slates, 100.0 * slates

    environment = make("latent-score-v1", num_users=50, num_items=60, num_init_ratings=600)
    recommenders = {"default": EngineRec(kind), "lists": WithoutPredictions(kind), "scores": WithRankingScores(kind)}
    table = run_experiment(environment, recommenders, 3, 1, slate=4, metrics="rating", workers=1)
    assert table.groupby("recommender")["rating"].sum().nunique() == 1
    recommenders["default"].reset(*environment.reset())
    assert np.isnan(recommenders["default"].recommend(environment.online_users, 4)[1]).all()


def test_experiment_closes_each_environment():
    closed_after_steps = []

    class ClosingEnvironment(Topics):
        def close(self):
            closed_after_steps.append(self.steps)

    run_experiment(ClosingEnvironment(2, 3, 9), "random", steps=2, trials=3, workers=1)
    assert closed_after_steps == [2, 2, 2]
