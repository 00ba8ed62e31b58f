"""Experiments over environments, recommenders and trials, with confidence intervals and paired tests."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from recbook.aliases import EngineSpec
from recbook.data.id_map import to_sequence
from recbook.errors import InputError
from recbook.offline.jobs import run_jobs
from recbook.offline.significance import WEIGHT_COLUMN, summarise
from recbook.online.environment import Environment
from recbook.online.metrics import METRICS, Metric
from recbook.online.recommenders.base import EngineRec, Recommender
from recbook.online.registry import make
from recbook.online.trial import run_trial
from recbook.online.worlds.base import ParameterValue
from recbook.validation import check_choice, check_integer

type OneOrMany[T] = T | Iterable[T] | Mapping[str, T]
"""One value, a list of values, or a mapping from labels to values."""

TRIAL_COLUMNS = ["world", "recommender", "trial"]
NON_METRIC_COLUMNS = [*TRIAL_COLUMNS, "step", WEIGHT_COLUMN]


def run_experiment(
    worlds: OneOrMany[Environment | str],
    recommenders: OneOrMany[Recommender | EngineSpec],
    steps: int = 100,
    trials: int = 10,
    *,
    slate: int = 1,
    metrics: str | Iterable[str] = tuple(METRICS),
    extra_metrics: Mapping[str, Metric] | None = None,
    seed: int = 0,
    same_world: bool = False,
    workers: int | None = None,
) -> pd.DataFrame:
    """Run each recommender in each environment, and compute metrics at each step.

    The environments and recommenders are copied, and are not modified. Within a trial, all recommenders get the same
    online users and the same rating noise.

    Parameters
    ----------
    worlds : Environment or str, or a list or a dict of them
        Environments, or their names for `make`. The keys of a dict are labels.
    recommenders : Recommender, Engine or str, or a list or a dict of them
        Recommenders, engines or engine kinds. The keys of a dict are labels.
    steps : int, default=100
        The number of steps per trial.
    trials : int, default=10
        The number of trials per environment and recommender.
    slate : int, default=1
        The number of items per recommendation.
    metrics : str or list of str, optional
        Any of "rating", "regret", "coverage", "novelty" and "RMSE". The default is all of them.
    extra_metrics : dict of str to callable, optional
        Additional columns, as functions from a `Step` to a number.
    seed : int, default=0
        Trial t uses the environment's own seed + `seed` + t.
    same_world : bool, default=False
        Whether all trials share one initial state, and differ only in the online users and the noise.
    workers : int, optional
        The number of processes, or -1 for one per core. It does not affect the results.

    Returns
    -------
    DataFrame
        One row per "world", "recommender", "trial" and "step", with the number of "ratings" and the metrics.

    Raises
    ------
    InputError
        If an argument is invalid, two labels are equal, or a recommender or a metric returns an invalid value.
    """
    steps, slate = check_integer("steps", steps), check_integer("slate", slate)
    seed, trials = check_integer("seed", seed, minimum=0), check_integer("trials", trials)
    metric_functions = _resolve_metrics(metrics, extra_metrics or {})
    recommender_by_label = _label_values("recommenders", recommenders, _resolve_recommender)
    jobs = {}
    for environment_label, environment in _label_values("worlds", worlds, _resolve_environment).items():
        for trial in range(trials):
            seeds = seed if same_world else seed + trial, seed + trial
            for label, recommender in recommender_by_label.items():
                jobs[environment_label, label, trial] = environment, recommender, seeds, steps, slate, metric_functions
    tables = run_jobs(run_trial, list(jobs.values()), "Trials", workers)
    return pd.concat(tables, keys=list(jobs), names=TRIAL_COLUMNS).reset_index(TRIAL_COLUMNS).reset_index(drop=True)


def trial_means(table: pd.DataFrame, metric: str, by: Sequence[str] = ()) -> pd.DataFrame:
    """Average a metric over the steps of each trial, weighted by the number of ratings.

    Parameters
    ----------
    table : DataFrame
        The result of `run_experiment`.
    metric : str
        The column to average. "RMSE" is averaged as a mean squared error.
    by : list of str, optional
        Additional columns to group by.

    Returns
    -------
    DataFrame
        One row per environment, recommender, trial and group. Trials with no value of the metric are omitted.

    Raises
    ------
    InputError
        If `metric` is not a metric column of `table`.
    """
    check_choice("metric", metric, table.columns.drop(NON_METRIC_COLUMNS))
    power = 2 if metric == "RMSE" else 1
    rows = table[table[metric].notna() & (table[WEIGHT_COLUMN] > 0)]
    weighted = rows.assign(**{metric: rows[metric] ** power * rows[WEIGHT_COLUMN]})
    sums = weighted.groupby([*TRIAL_COLUMNS, *by], sort=False)[[metric, WEIGHT_COLUMN]].sum()
    return ((sums[metric] / sums[WEIGHT_COLUMN]) ** (1 / power)).rename(metric).reset_index()


def summarise_trials(
    table: pd.DataFrame, metrics: str | Iterable[str] = "rating", baseline: str | None = None, by: Sequence[str] = ()
) -> pd.DataFrame:
    """Compute each recommender's mean over the trials, with a 95% confidence interval.

    Parameters
    ----------
    table : DataFrame
        The result of `run_experiment`.
    metrics : str or list of str, default="rating"
        The columns to summarize.
    baseline : str, optional
        The label of a recommender. If given, the result has each recommender's paired gain over it, and a p-value
        that is Holm-corrected over the recommenders of one environment and metric.
    by : list of str, optional
        Additional columns to group by, such as "step".

    Returns
    -------
    DataFrame
        One row per environment, group and recommender. The columns of a metric have the suffixes "low" and "high",
        and "gain" and "p" with a `baseline`.

    Raises
    ------
    InputError
        If a metric or `baseline` is not in `table`.
    """
    if baseline is not None:
        check_choice("baseline", baseline, table["recommender"].unique())
    levels = ["world", *by, "recommender"]
    summary = pd.DataFrame(index=pd.MultiIndex.from_frame(table[levels].drop_duplicates()))
    for metric in to_sequence(metrics):
        groups = {}
        for key, rows in trial_means(table, metric, by).groupby(levels[:-1], sort=False):
            group_baseline = baseline if (rows["recommender"] == baseline).any() else None
            groups[key] = summarise(rows, [metric], group_baseline, group="recommender", unit="trial")
        summary = summary.join(pd.concat(groups, names=levels)) if groups else summary.assign(**{metric: np.nan})
    return summary


def compare_online(
    worlds: OneOrMany[Environment | str],
    recommenders: OneOrMany[Recommender | EngineSpec],
    steps: int = 100,
    trials: int = 10,
    baseline: str | None = None,
    **options: ParameterValue,
) -> pd.DataFrame:
    """Run an experiment, and test each recommender against a baseline.

    Parameters
    ----------
    worlds : Environment or str, or a list or a dict of them
        Environments, or their names for `make`. The keys of a dict are labels.
    recommenders : Recommender, Engine or str, or a list or a dict of them
        Recommenders, engines or engine kinds. The keys of a dict are labels.
    steps : int, default=100
        The number of steps per trial.
    trials : int, default=10
        The number of trials, which are the units of the test.
    baseline : str, optional
        The label of the baseline. The default is the first recommender.
    **options
        The keyword arguments of `run_experiment`. Here, `metrics` is "rating" by default.

    Returns
    -------
    DataFrame
        The result of `summarise_trials` for all measured metrics.

    Raises
    ------
    InputError
        If `baseline` is not the label of a recommender, or `run_experiment` raises it.
    """
    recommender_by_label = _label_values("recommenders", recommenders, _resolve_recommender)
    baseline = next(iter(recommender_by_label)) if baseline is None else baseline
    check_choice("baseline", baseline, recommender_by_label)
    options.setdefault("metrics", "rating")
    table = run_experiment(worlds, recommender_by_label, steps, trials, **options)
    return summarise_trials(table, table.columns.drop(NON_METRIC_COLUMNS), baseline)


def _resolve_environment(value: Environment | str) -> Environment:
    if not isinstance(value, str | Environment):
        raise InputError(f"worlds must be Environment instances or names, such as 'topics-static-v1'; got {value!r}.")
    return make(value) if isinstance(value, str) else value


def _resolve_recommender(value: Recommender | EngineSpec) -> Recommender:
    return value if isinstance(value, Recommender) else EngineRec(value)


def _label_values(parameter: str, values: object, resolve: Callable[[Any], Any]) -> dict[str, Any]:
    """Resolve each value, and label it with its key, its string or its `name`."""
    if isinstance(values, Mapping):
        pairs = [(str(label), resolve(value)) for label, value in values.items()]
    else:
        resolved = [(value, resolve(value)) for value in to_sequence(values)]
        pairs = [(value if isinstance(value, str) else instance.name, instance) for value, instance in resolved]
    labels = [label for label, _ in pairs]
    if not labels:
        raise InputError(f"{parameter} must not be empty; got {values!r}.")
    if duplicates := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"{parameter} must have unique labels; got {duplicates[0]!r} twice. Pass a dict of labels.")
    return dict(pairs)


def _resolve_metrics(names: str | Iterable[str], extra_metrics: Mapping[str, Metric]) -> dict[str, Metric]:
    names = to_sequence(names)
    for name in names:
        check_choice("metric", name, METRICS)
    if not isinstance(extra_metrics, Mapping) or not all(map(callable, extra_metrics.values())):
        raise InputError(f"extra_metrics must map names to functions of a Step; got {extra_metrics!r:.60}.")
    if reserved := [name for name in extra_metrics if name in (*NON_METRIC_COLUMNS, *METRICS)]:
        raise InputError(f"extra_metrics must not name a built-in column; got {reserved[0]!r}. Use another name.")
    return {name: METRICS[name] for name in names} | dict(extra_metrics)
