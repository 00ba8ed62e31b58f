"""Default against tuned parameters: a coordinate search on validation data, then one test figure for each."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import recbook as rb
from recbook.data.splits import Split, align_split, split_k_fold
from recbook.offline.jobs import run_jobs
from recbook.offline.significance import summarise
from recbook.offline.tasks import compute_ranking_metrics, find_evaluated_users

METRIC = "NDCG@20"
SMALL_DATASET = "a sample of ml-100k"
# Users are sampled until users × items is at most this.
MAX_SCORE_COUNTS = {"validation": 120_000_000, "test": 240_000_000}
MAX_FACTORS, MAX_STEP_COUNT = 1024, 5

type Params = dict[str, Any]
type Steps = Mapping[str, float | list[Any]]
"""For each parameter, in search order: the ratio between successive values, or a list of alternatives."""


class Fit(NamedTuple):
    """The metric of each evaluated user, and the parameters with every data-dependent default resolved."""

    values: np.ndarray
    params: Params


@cache
def load_split(dataset: str, part: str) -> Split:
    """Return the "test" split, or the "validation" split, which holds out an eighth of its training ratings."""
    if dataset == "gowalla":
        split = align_split(rb.load("gowalla/train"), rb.load("gowalla/test"))
    else:
        data = rb.load("ml-100k").sample(users=120, items=300) if dataset == SMALL_DATASET else rb.load(dataset)
        split = split_k_fold(data, folds=5, first=1)[0]
    if part == "validation":
        split = split_k_fold(split.train, folds=8, seed=7, first=1)[0]
    users = np.random.default_rng(0).permutation(find_evaluated_users(split))
    sampled_users = users[: MAX_SCORE_COUNTS[part] // split.train.n_items]
    return Split(split.train, split.test.take(np.isin(split.test.user, sampled_users)))


def _fit_and_evaluate(dataset: str, part: str, kind: str, params: Params) -> Fit:
    split = load_split(dataset, part)
    engine: Any = rb.engine(kind, **params).fit(split.train)
    resolved = {name: getattr(engine, f"fitted_{name}", value) for name, value in engine.get_params().items()}
    if "factors" in resolved:
        resolved["factors"] = engine.item_factors.shape[1]
    return Fit(compute_ranking_metrics(engine, split, [METRIC]).per_user[METRIC].to_numpy(), resolved)


def evaluate_params(dataset: str, part: str, kind: str, params: Params) -> Fit:
    """Fit and evaluate an engine, as a job, so that an interrupted run does not repeat it."""
    return run_jobs(_fit_and_evaluate, [(dataset, part, kind, params)], f"{kind} on {dataset}")[0]


def search_coordinates(
    compute_value: Callable[[Params], float], start: Params, start_value: float, steps: Steps
) -> tuple[Params, int]:
    """Maximize `compute_value` over one parameter at a time. Return the best parameters and the number of trials.

    A number is multiplied by its step while the value increases. If the first step fails, it is divided instead.
    """
    best_params, best_value, trial_count = start, start_value, 1

    def try_value(name: str, value: object) -> bool:
        nonlocal best_params, best_value, trial_count
        if value == best_params[name] or (name == "factors" and value > MAX_FACTORS):  # type: ignore[operator]
            return False
        candidate = best_params | {name: value}
        candidate_value, trial_count = compute_value(candidate), trial_count + 1
        if is_better := candidate_value > best_value:
            best_params, best_value = candidate, candidate_value
        return is_better

    for name, step in steps.items():
        if isinstance(step, list):
            for alternative in step:
                try_value(name, alternative)
            continue
        for ratio in (step, 1 / step):
            for _ in range(MAX_STEP_COUNT):
                value = best_params[name] * ratio
                if not try_value(name, max(round(value), 1) if isinstance(start[name], int) else float(f"{value:.3g}")):
                    break
            if best_params[name] != start[name]:
                break
    return best_params, trial_count


def tune_params(dataset: str, kind: str, steps: Steps) -> tuple[Params, int]:
    """Search from the defaults on validation data. Return the best parameters and the number of trials."""
    if load_split(dataset, "validation").train.feedback == "binary":
        steps = {name: step for name, step in steps.items() if name != "binary"}
    overrides: Params = {}
    if kind == "ials":
        # Wide models are slow, so their search starts at half the factors, and the widest run half the iterations.
        engine: Any = rb.engine(kind)
        factor_count = engine._resolve_factor_count(load_split(dataset, "validation").train)
        overrides |= {"factors": factor_count // 2} if factor_count >= 256 else {}
        overrides |= {"iterations": engine.iterations // 2} if factor_count >= 512 else {}
    first_fit = evaluate_params(dataset, "validation", kind, overrides)
    return search_coordinates(
        lambda params: evaluate_params(dataset, "validation", kind, overrides | params).values.mean(),
        {name: first_fit.params[name] for name in steps},
        first_fit.values.mean(),
        steps,
    )


def is_in_search_space(kind: str, params: Params) -> bool:
    """Return whether `compare(tune=...)` can propose each of `params` that the kind's `search` names."""
    return all(
        params[name] in space if isinstance(space, list) else space[0] <= params[name] <= space[1]
        for name, space in rb.engine(kind).search.items()
        if name in params
    )


def compare_fits(default: Fit, tuned: Fit) -> dict[str, float]:
    """Compute both means and their ratio, with 95% intervals. The ratio's is that of the paired difference."""
    values = pd.DataFrame({"default": default.values, "tuned": tuned.values}).rename_axis("user").reset_index()
    table = summarise(values.melt("user", var_name="engine", value_name=METRIC), [METRIC], "tuned", resamples=2000)
    suffixes = ("", " low", " high")
    row = {f"{label}{suffix}": table.loc[label, METRIC + suffix] for label in table.index for suffix in suffixes}
    return row | {
        f"ratio{suffix}": 1 + table.loc["default", f"{METRIC} gain{suffix}"] / row["tuned"] for suffix in suffixes
    }
