import subprocess
import sys

import numpy as np
import pytest
from matplotlib.figure import Figure
from sklearn.linear_model import LogisticRegression
from typer.testing import CliRunner

import recbook as rb
from recbook.ai316 import Environment, OrdinalSampler, play
from recbook.ai316.environment_server import create_environment_app
from recbook.ai316.messages import ResponseParser
from recbook.ai316.players import EnginePlayer, Player
from recbook.cli.ai316 import app
from recbook.offline.significance import summarise

SMALL_SETTINGS = {"users": 20, "items": 30, "history": 200}


class MinimumRatingEngine(rb.Engine):
    predicts_ratings = True

    def learn(self, ratings):
        self.minimum = ratings.scale[0]

    def score(self, histories):
        return np.full(histories.shape, self.minimum)


class NanClassifier:
    def fit(self, features, labels):
        pass

    def predict_proba(self, features):
        return np.full(len(features), np.nan)


class InversePriceClassifier(NanClassifier):
    """Its expected reward, probability × price, is highest for the lowest price."""

    def predict_proba(self, features):
        return 1 / (1 + features[:, 0]) ** 2


class InversePriceEngine(MinimumRatingEngine):
    def score_pairs(self, users, items, timestamps=None, variables=None):
        assert self.data.scale == (0, 1)
        return InversePriceClassifier().predict_proba(variables)


class CheapestPlayer(Player):
    def answer(self, question):
        return int(question.variables[:, 0].argmin())


def test_purchase_models_maximize_probability_times_price():
    players = [CheapestPlayer(), InversePriceClassifier(), InversePriceEngine(), "dearest"]
    expected, *actual, dearest = play(players, 3, runs=1, steps=30).per_run["total"]
    assert actual == [expected, expected] and 0 < expected != dearest


def test_engine_learns_purchase_rate_of_repeated_pair():
    player, parser = EnginePlayer(MinimumRatingEngine(), every=1), ResponseParser(Environment(3, 0, history=0).reset())
    player.begin(parser)
    for reward in (0, 0, 0, 250):
        player.observe(parser.first.at(0), reward)
    assert player.engine.data.rating.tolist() == [0.25]


@pytest.mark.parametrize("runs", [1, 2])
def test_plot_draws_each_learning_curve(runs):
    scores = play({"_first": "global-mean", "second": "item-mean"}, runs=runs, steps=20, **SMALL_SETTINGS)
    axes = scores.plot(10, Figure().subplots())
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["_first", "second"]
    expected = scores.per_step.query("engine == 'second' and step > 10")["MSE"].mean()
    assert axes.lines[1].get_xydata()[1].tolist() == pytest.approx([20, expected])


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        ("", "either a URL"),
        ("--env 1 --delay 0", "apply to a URL"),
        ("--env 1 --player absent_module:MyEngine", "cannot be imported"),
        ("--env 1 --plot curves.png", "must be a new"),
    ],
)
def test_play_command_refuses_invalid_options(arguments, expected_message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", [*sys.path])
    (tmp_path / "curves.png").touch()
    with pytest.raises(rb.InputError, match=expected_message):
        CliRunner().invoke(app, ["play", *arguments.split()], catch_exceptions=False)


def test_play_pairs_runs_of_rating_engines():
    players = {
        "minimum": MinimumRatingEngine(),
        "duplicate": MinimumRatingEngine(),
        "mf": "mf",
        "sampler": OrdinalSampler(warmup=45, draws=20, update_draws=5),
    }
    scores = play(players, 2, runs=2, steps=30, **SMALL_SETTINGS)
    table = summarise(scores.per_run, ["MSE"], "minimum", unit="run")
    assert table.loc["duplicate", "MSE gain"] == 0
    assert table.loc["sampler", "MSE"] < table.loc["mf", "MSE"] < table.loc["minimum", "MSE"]
    assert scores.curve(20)["step"].unique().tolist() == [20, 30]


def test_purchase_players_rank_in_expected_order():
    names = ["random", "dearest", "logistic", "best", "all-knowing"]
    rewards = play(names, 3, runs=3, steps=500, seed=7).table["reward"]
    assert rewards.iloc[:4].is_monotonic_increasing and rewards["best"] > 0.88 * rewards["all-knowing"]


@pytest.mark.parametrize("env", [1, 2, 3])
def test_play_without_history_runs_to_end_of_episode(env):
    player = "best" if env == 3 else OrdinalSampler(warmup=6, draws=3, update_draws=2, leaps=3)
    run = play(player, env, runs=1, users=3, items=4, history=0).per_run.iloc[0]
    assert 12 <= run["steps"] < (1000 if env == 3 else 13) and np.isfinite(run["total"])


@pytest.mark.parametrize(
    ("player", "env", "expected_message"),
    [
        ("popular", 1, "only ranks"),
        ("absent", 3, "Choose from"),
        (LogisticRegression(), 1, "needs environment 3"),
        (LogisticRegression, 3, "an instance"),
        (NanClassifier(), 3, "finite numbers"),
        (["mf", "mf"], 1, "distinct names"),
    ],
)
def test_play_refuses_unsuitable_player(player, env, expected_message):
    with pytest.raises(rb.InputError, match=expected_message):
        play(player, env, runs=1, steps=1, **SMALL_SETTINGS)


@pytest.mark.parametrize("env", [1, 2, 3])
def test_play_command_detects_environment(serve_app, env):
    url, player = serve_app(create_environment_app(env, 0, **SMALL_SETTINGS)), "best" if env == 3 else "item-mean"
    options = ["--user-id", "a&b", "--runs", "2", "--steps", "5", "--delay", "0", "--player", player]
    output = CliRunner().invoke(app, ["play", url, *options], catch_exceptions=False).stdout
    assert f"Environment {env}" in output and ("cumulative reward" if env == 3 else "MSE") in output


@pytest.mark.parametrize("arguments", [{"seed": 0}, {"workers": 1}, {"rank": 2}])
def test_play_refuses_local_arguments_for_existing_environment(arguments):
    with pytest.raises(rb.InputError, match=f"{next(iter(arguments))} applies"):
        play("global-mean", Environment(1, 0, **SMALL_SETTINGS), **arguments)


def test_commands_import_no_heavy_package():
    code = "import sys, recbook.cli.ai316; print({'numpy', 'fastapi', 'httpx'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
