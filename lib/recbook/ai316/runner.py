"""`play`: the course's evaluation loop, for any players, in process or remote."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from recbook.ai316.environments import Environment, SettingValue, check_setting_names
from recbook.ai316.messages import EnvironmentProtocol, LostReplyError, PairBatch, ResponseParser
from recbook.ai316.players import DEFAULT_RATING, EnginePlayer, Player
from recbook.ai316.purchase_players import Classifier, ClassifierPlayer, create_purchase_player
from recbook.ai316.sampler.engine import OrdinalSampler
from recbook.core.engine import Engine
from recbook.core.registry import KINDS, engine
from recbook.errors import InputError
from recbook.offline.jobs import run_jobs
from recbook.offline.significance import summarise
from recbook.validation import check_choice, check_integer

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type PlayerSpec = str | Engine | Classifier | Player
type PlayerSpecs = PlayerSpec | Sequence[PlayerSpec] | Mapping[str, PlayerSpec]

MAX_CONSECUTIVE_LOSSES = 5
DEFAULT_POINT_COUNT = 10
METRIC_BY_ENV = {1: "MSE", 2: "MSE", 3: "reward"}


@dataclass(frozen=True, repr=False)
class Scores:
    """The result of `play`.

    Parameters
    ----------
    env : {1, 2, 3}
        The environment's number.
    per_step : DataFrame
        The columns engine, run, step and `metric`. A step whose response was lost has NaN.
    """

    env: int
    per_step: pd.DataFrame

    @property
    def metric(self) -> str:
        """The name of the metric: "MSE", or "reward" in environment 3."""
        return METRIC_BY_ENV[self.env]

    @cached_property
    def per_run(self) -> pd.DataFrame:
        """Each run's mean per step, total and step count, for `summarise(per_run, [metric], unit="run")`."""
        runs = self.per_step.groupby(["engine", "run"], sort=False)[self.metric]
        return runs.agg(**{self.metric: "mean", "total": "sum", "steps": "count"}).reset_index()

    @property
    def table(self) -> pd.DataFrame:
        """Each player's mean over the runs, with a 95% confidence interval."""
        return self.against(None)

    def against(self, baseline: str | None) -> pd.DataFrame:
        """Compare the players with a baseline.

        Parameters
        ----------
        baseline : str or None
            The label of a player.

        Returns
        -------
        DataFrame
            `table`, with the paired differences from `baseline`.
        """
        return summarise(self.per_run, [self.metric], baseline, unit="run")

    def curve(self, window: int = 100) -> pd.DataFrame:
        """Compute the learning curve.

        Parameters
        ----------
        window : int, default 100
            The number of steps in each window.

        Returns
        -------
        DataFrame
            The mean and its confidence interval for each player and window. `step` is the window's last step.

        Raises
        ------
        InputError
            If `window` is not a positive integer.
        """
        steps = self.per_step.dropna()
        ends = np.minimum(-(-steps["step"] // check_integer("window", window)) * window, steps["step"].max())
        tables = {end: summarise(rows, [self.metric], unit="run", resamples=2000) for end, rows in steps.groupby(ends)}
        return pd.concat(tables, names=["step"]).reset_index()[["engine", "step", *next(iter(tables.values()))]]

    def plot(self, window: int | None = None, ax: Axes | None = None) -> Axes:
        """Plot each player's learning curve, with its 95% confidence interval over the runs.

        Parameters
        ----------
        window : int, optional
            The number of steps in each point. The default is a tenth of a run.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes.
        """
        import matplotlib.pyplot as plt

        window = -(-int(self.per_step["step"].max()) // DEFAULT_POINT_COUNT) if window is None else window
        curves, lines = self.curve(window).groupby("engine", sort=False), {}
        if ax is None:
            ax = plt.subplots(figsize=(7, 4), layout="constrained")[1]
        for label, curve in curves:
            (lines[str(label)],) = ax.plot(curve["step"], curve[self.metric], marker="o", markersize=3)
            if f"{self.metric} low" in curve:
                bounds = curve[f"{self.metric} low"], curve[f"{self.metric} high"]
                ax.fill_between(curve["step"], *bounds, color=lines[str(label)].get_color(), alpha=0.15, linewidth=0)
        direction = "higher" if self.env == 3 else "lower"
        ax.set(title=f"Environment {self.env}", xlabel="step", ylim=(0, None))
        ax.set_ylabel(f"{self.metric}, mean of {window} steps ({direction} is better)")
        legend = ax.legend(lines.values(), lines.keys(), loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
        plt.setp(legend.get_texts(), parse_math=False)
        return ax

    def __repr__(self) -> str:
        name, column, digits = ("cumulative reward", "total", 0) if self.env == 3 else ("MSE", "MSE", 4)
        lines = [f"Environment {self.env}"]
        for label, runs in self.per_run.groupby("engine", sort=False):
            for row in runs.to_dict("records"):
                lines.append(f"  {label}, run {row['run']}: {row[column]:.{digits}f} over {row['steps']} steps")
            lines.append(f"{label}: {name} {runs[column].mean():.{digits}f}, the mean of {len(runs)} run(s)")
        if lost_count := int(self.per_step[self.metric].isna().sum()):
            lines.append(f"Replies lost: {lost_count}. Those steps are not scored; each next got a default answer.")
        return "\n".join(lines)


def play(
    players: PlayerSpecs = "best",
    env: int | EnvironmentProtocol = 1,
    *,
    runs: int = 3,
    steps: int = 1000,
    seed: int | None = None,
    workers: int | None = None,
    progress: bool | None = None,
    **settings: SettingValue,
) -> Scores:
    """Evaluate players in an AI316 environment.

    Parameters
    ----------
    players : str, Engine, classifier, Player, or a list or mapping of them, default "best"
        A player is "best", a `Player`, or an engine or its kind. In environment 3 it may also be "random", "dearest",
        "logistic", "all-knowing", or a classifier with `fit` and `predict_proba`. A mapping gives their labels.
    env : {1, 2, 3}, Environment or Remote, default 1
        With a number, all players get the same episodes and queries, so their runs are paired.
    runs : int, default 3
        The number of episodes for each player.
    steps : int, default 1000
        The maximum number of steps in each episode.
    seed : int, optional
        The seed of the episodes, 0 by default. Only with a number as `env`.
    workers : int, optional
        The number of worker processes. Only with a number as `env`.
    progress : bool, optional
        Whether to show each run's progress and its score so far. The default is to show them on a terminal, unless
        `workers` is set.
    **settings
        Keyword arguments of `Environment`. Only with a number as `env`.

    Returns
    -------
    Scores
        The squared error or the reward of every step.

    Raises
    ------
    InputError
        If an argument is invalid, a player does not suit the environment, or five consecutive responses are lost.
    """
    check_integer("runs", runs)
    check_integer("steps", steps)
    check_setting_names(settings)
    progress = False if progress is None and workers else progress
    labeled_runs = list(product(_label_players(players).items(), range(1, runs + 1)))
    if isinstance(env, EnvironmentProtocol):
        for name, value in (settings | {"seed": seed, "workers": workers}).items():
            if value is not None:
                raise InputError(f"{name} applies to env=1, 2 or 3, not to an existing environment.")
        results = [_play_run(env, *player, run, steps, progress) for player, run in labeled_runs]
    else:
        seed = check_integer("seed", 0 if seed is None else seed, minimum=0)
        jobs = [
            (Environment(env, [seed, run], **settings), *player, run, steps, progress)  # type: ignore[arg-type]
            for player, run in labeled_runs
        ]
        results = run_jobs(_play_run, jobs, "Runs", workers)
    return Scores(results[0][0], pd.concat([frame for _, frame in results], ignore_index=True))


def _get_label(spec: PlayerSpec) -> str:
    return spec if isinstance(spec, str) else getattr(spec, "kind", type(spec).__name__)


def _label_players(players: PlayerSpecs) -> dict[str, PlayerSpec]:
    if not isinstance(players, Mapping):
        specs: list[Any] = list(players) if isinstance(players, list | tuple) else [players]
        players = {_get_label(spec): spec for spec in specs}
        if len(players) < len(specs):
            raise InputError("players must have distinct names. Pass them as {label: player}.")
    if not players:
        raise InputError("players must not be empty.")
    for spec in players.values():
        if isinstance(spec, type) or not isinstance(spec, str | Engine | Classifier | Player):
            raise InputError(
                "Each of players must be a name, or an instance of an engine, of a Player or of a classifier with fit "
                f"and predict_proba; got {spec!r}."
            )
    return dict(players)


def _create_player(spec: PlayerSpec, env: int, environment: EnvironmentProtocol, run: int) -> Player:
    if isinstance(spec, Player):
        return copy.deepcopy(spec)
    if isinstance(spec, Engine):
        return EnginePlayer(spec)
    if not isinstance(spec, str):
        return ClassifierPlayer(spec)
    if env == 3:
        return create_purchase_player(spec, environment, seed=run)
    check_choice("player", spec, ["best", *KINDS])
    return EnginePlayer(OrdinalSampler() if spec == "best" else engine(spec))


def _play_run(
    environment: EnvironmentProtocol, label: str, spec: PlayerSpec, run: int, step_count: int, progress: bool | None
) -> tuple[int, pd.DataFrame]:
    """Play one episode. Return the environment's number and the run's rows of `Scores.per_step`."""
    parser = ResponseParser(environment.reset())
    player, has_purchases = _create_player(spec, parser.env, environment, run), parser.env == 3
    player.begin(parser)
    mean_outcome = float(parser.outcomes.mean()) if len(parser.outcomes) else DEFAULT_RATING
    default_answer = 0 if has_purchases else mean_outcome
    query: PairBatch | None = parser.first
    values, loss_count = [], 0
    is_disabled = None if progress is None else not progress
    progress_bar = tqdm(range(step_count), f"{label}, run {run}", disable=is_disabled, mininterval=0.5, unit="step")
    for _ in progress_bar:
        # After a lost response the pending query is unknown. The default answer is valid for any query.
        answer = default_answer if query is None else player.answer(query)
        try:
            response = environment.predict(answer)
        except LostReplyError as error:
            loss_count += 1
            if loss_count == MAX_CONSECUTIVE_LOSSES:
                raise InputError(f"The run stopped after {loss_count} consecutive lost responses: {error}") from error
            query = None
            values.append(np.nan)
            continue
        outcome, loss_count = parser.parse_outcome(response), 0
        values.append(outcome if has_purchases else (answer - outcome) ** 2)
        if not progress_bar.disable:
            progress_bar.set_postfix({METRIC_BY_ENV[parser.env]: np.nanmean(values)}, refresh=False)
        if query is not None:
            player.observe(query.at(int(answer)) if has_purchases else query, outcome)
        query = parser.parse_query(response)
        if query is None:
            break
    columns = {"engine": label, "run": run, "step": np.arange(len(values)) + 1, METRIC_BY_ENV[parser.env]: values}
    return parser.env, pd.DataFrame(columns)
