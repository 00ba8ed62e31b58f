"""Hyperparameter tuning with optuna on validation splits of the training data, and the reuse of its results."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from recbook.core.engine import Engine
from recbook.data.splits import Split
from recbook.errors import FitError, InputError, import_extra
from recbook.offline.evaluation import MetricRequest, evaluate_split
from recbook.offline.jobs import run_jobs
from recbook.offline.metrics import parse_metric
from recbook.offline.protocols import PROTOCOLS
from recbook.offline.significance import WEIGHT_COLUMN
from recbook.offline.targets import TargetFilter

if TYPE_CHECKING:
    from optuna import Trial

DEFAULT_TRIAL_COUNT = 20
TRIALS_PER_BATCH = 4  # It is constant, so that results do not depend on the number of workers.
FINGERPRINT_KEY = "tuned_on"

type Params = dict[str, Any]
type TunedParams = dict[str, list[SplitParams]]
type StoredParams = Mapping[str, Sequence[Params]]


class TuningMismatchError(InputError):
    """Reused parameters were not tuned on a split's training part, so they may depend on its test ratings."""


class SplitParams(dict[str, Any]):
    """An engine's tuned parameters for one split, with the fingerprint of the training part that tuning read."""

    def __init__(self, params: Params, fingerprint: str | None) -> None:
        super().__init__(params)
        self.fingerprint = fingerprint


def tune_engines(
    engines: dict[str, Engine],
    splits: list[Split],
    request: MetricRequest,
    target_filter: TargetFilter,
    test_fraction: float | None,
    trial_count: int,
    workers: int | None,
) -> tuple[TunedParams, pd.DataFrame]:
    """Return the best parameters, and a row for each trial.

    Each split is tuned separately, because one split's training ratings are another's test ratings.
    """
    if not any(engine.search for engine in engines.values()):
        raise InputError(f"tune= does not apply: none of {', '.join(engines) or 'the frames'} has a `search` range.")
    metrics = {name: parse_metric(name, request.registry)[0] for name in request.names}
    objective = next((name for name, metric in metrics.items() if metric.is_tuning_objective), request.names[0])
    request, protocol = request._replace(names=[objective]), PROTOCOLS[request.protocol_name]
    tuned: TunedParams = {label: [] for label in engines}
    rows = []
    for split_index, split in enumerate(tqdm(splits, "Tuning", leave=False, disable=None, unit=" splits")):
        validation_splits = protocol.make_validation_splits(split, split_index, test_fraction)
        validation_splits, _ = target_filter.filter_splits(validation_splits, split.train)
        for label, engine in engines.items():
            trials = _run_trials(engine, validation_splits, request, trial_count, workers)
            best_index = min(range(len(trials)), key=lambda index: trials[index][0], default=None)
            best_params = {} if best_index is None else trials[best_index][1]
            tuned[label].append(SplitParams(best_params, split.tuning_fingerprint))
            for index, (loss, params) in enumerate(trials):
                value = loss ** (1 / metrics[objective].power) if metrics[objective].power != 1 else loss
                row = {"engine": label, "split": split_index, "trial": index, "is_best": index == best_index}
                row[objective] = value if metrics[objective].is_loss else -value
                rows.append(row | {name: getattr(engine, name, None) for name in engine.search} | params)
    return tuned, pd.DataFrame(rows)


def _run_trials(
    engine: Engine, splits: list[Split], request: MetricRequest, trial_count: int, workers: int | None
) -> list[tuple[float, Params]]:
    """Return the loss and the parameter changes of each trial. The first trial changes nothing."""
    if not engine.search:
        return []
    optuna = import_extra("optuna", "tune")
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    sampler = optuna.samplers.TPESampler(seed=engine.seed % 2**32, n_startup_trials=2 * TRIALS_PER_BATCH)
    study = optuna.create_study(sampler=sampler)
    optuna.logging.set_verbosity(verbosity)
    results: list[tuple[float, Params]] = [(_compute_loss(engine, splits, request), {})]
    spaces = engine.build_search_space(splits[0].train)
    while len(results) < trial_count:
        trials = [study.ask() for _ in range(min(TRIALS_PER_BATCH, trial_count - len(results)))]
        proposals = [{name: _suggest_value(trial, name, spaces[name]) for name in spaces} for trial in trials]
        jobs = [(engine.clone_unfitted(**params), splits, request) for params in proposals]
        losses = run_jobs(_compute_loss, jobs, f"Tuning {engine.kind}", workers)
        for trial, loss in zip(trials, losses, strict=True):
            study.tell(trial, loss)
        results += zip(losses, proposals, strict=True)
    return results


def _suggest_value(trial: Trial, name: str, space: list[Any] | tuple[Any, Any]) -> object:
    """Sample the parameter `name` from a list of choices or a (low, high) range."""
    if isinstance(space, list):
        return trial.suggest_categorical(name, space)
    if all(isinstance(bound, int) for bound in space):
        return trial.suggest_int(name, *space, log=space[0] > 0)
    return float(f"{trial.suggest_float(name, *space, log=space[0] > 0):.3g}")


def _compute_loss(engine: Engine, splits: list[Split], request: MetricRequest) -> float:
    """Return the mean of the one requested metric, negated unless it is a loss, or infinity if a fit diverges."""
    try:
        results = [evaluate_split(engine, split, request) for split in splits]
    except FitError:
        return np.inf
    (objective,) = request.names
    metric = parse_metric(objective, request.registry)[0]
    means = [
        np.average(per_user[objective] ** metric.power, weights=per_user.get(WEIGHT_COLUMN))
        if metric.is_per_user
        else overall[objective]
        for per_user, overall, _ in results
    ]
    return float(np.mean(means)) * (1 if metric.is_loss else -1)


def select_stored_params(stored: StoredParams, engines: dict[str, Engine], splits: list[Split]) -> TunedParams:
    """Select, for each engine that `stored` covers, the entry that was tuned on each split's training part."""
    labels = [label for label in engines if label in stored]
    if not labels:
        raise InputError(f"tune= has parameters for {list(stored)}, and for none of {', '.join(engines)}.")
    tuned = {}
    for label in labels:
        entries = stored[label]
        if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
            raise InputError(f"tune= must be a trial count, or a previous result's `tuned`; got {label}: {entries!r}.")
        candidates = [_parse_entry(entry) for entry in entries]
        if unknown_names := [name for params in candidates for name in params if not hasattr(engines[label], name)]:
            raise InputError(f"tune= sets {unknown_names[0]!r}, which is not a parameter of {label}.")
        tuned[label] = [_find_entry(candidates, split, index, label) for index, split in enumerate(splits)]
    return tuned


def _parse_entry(entry: Params) -> SplitParams:
    if isinstance(entry, SplitParams):
        return entry
    params = {name: value for name, value in entry.items() if name != FINGERPRINT_KEY}
    return SplitParams(params, entry.get(FINGERPRINT_KEY))


def _find_entry(entries: list[SplitParams], split: Split, split_index: int, label: str) -> SplitParams:
    # The search starts at `split_index`, because two seeds can draw the same training part.
    for entry in entries[split_index:] + entries[:split_index]:
        if entry.fingerprint == split.tuning_fingerprint:
            return entry
    if any(entry.fingerprint for entry in entries):
        raise TuningMismatchError(
            f"tune= has parameters for {label} that were tuned on other splits, so they may depend on these test "
            "ratings. Use the data, protocol, seeds and folds of that tuning, or tune again with tune=<trials>."
        )
    raise TuningMismatchError(
        f"tune= has parameters for {label} without a split fingerprint. Pass a result's `tuned`, or its "
        "`export_tuned()` if you store it. Pass any other parameters to the engine: rb.engine(kind, **params)."
    )
