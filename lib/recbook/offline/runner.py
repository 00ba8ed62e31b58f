"""`compare`: the evaluation of several engines under one protocol."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import pandas as pd

from recbook.aliases import DataFrame, DataSource, EngineSpec, UserIds
from recbook.core import registry
from recbook.core.engine import Engine
from recbook.data.id_map import to_sequence
from recbook.data.loading import load
from recbook.data.readers.frames import is_frame
from recbook.data.splits import Split, Time
from recbook.errors import InputError, NotApplicable
from recbook.offline import external
from recbook.offline.evaluation import MetricRequest, evaluate_split
from recbook.offline.jobs import run_jobs
from recbook.offline.metrics import MetricFunction, build_function_metric, parse_metric
from recbook.offline.protocols import PROTOCOLS
from recbook.offline.results import Comparison
from recbook.offline.splitting import GivenSplit, OneOrMany, check_options, draw_splits, load_splits
from recbook.offline.targets import TargetFilter
from recbook.offline.tasks import Model, Task, find_evaluated_users
from recbook.offline.tuning import DEFAULT_TRIAL_COUNT, StoredParams, TunedParams, select_stored_params, tune_engines
from recbook.validation import check_choice, check_integer

type EngineSpecs = OneOrMany[EngineSpec | DataFrame] | Mapping[str, EngineSpec | DataFrame | Sequence[DataFrame]]

EXTERNAL_LABEL = "external"
DEFAULT_CUTOFF = 10


def compare(
    data: DataSource,
    engines: EngineSpecs,
    protocol: str = "loo",
    *,
    k: OneOrMany[int] | None = None,
    metrics: OneOrMany[str | MetricFunction] | None = None,
    baseline: str | None = None,
    seeds: OneOrMany[int] | None = None,
    split: GivenSplit | Sequence[GivenSplit] | None = None,
    tune: bool | int | StoredParams | None = None,
    folds: int | None = None,
    first_folds: int | None = None,
    cutoff: OneOrMany[Time] | None = None,
    test_fraction: float | None = None,
    cuts: int | None = None,
    negatives: int | None = None,
    users: UserIds | None = None,
    exclude_head: float = 0.0,
    min_rating: float | None = None,
    resamples: int | None = None,
    workers: int | None = None,
) -> Comparison:
    """Evaluate several engines on the same train-test splits, with confidence intervals and paired tests.

    Parameters
    ----------
    data : Ratings, str, path or DataFrame
        Anything that `recbook.load` accepts.
    engines : Engine, str, DataFrame, list or dict
        Engines or names of kinds, or a mapping from labels to them. Clones are fitted, so the engines do not change.
        A frame holds another library's output: `user`, `item`, and `rank` or `score`; or `prediction`, for the rating
        protocol. For several splits, map the label to a list of frames, or add a `split` column. See `make_splits`.
    protocol : str, default "loo"
        "rating" (k-fold cross-validation), "loo" (leave-one-out), "last" (leave-last-out), "next-item" (the same, with
        no training on the rating before the last), "time" (global temporal split), "rolling" (several cuts in time),
        "user-time" (each user's latest ratings), "cold-item" (held-out items) or "strong" (strong generalization).
    k : int or list of int, optional
        The cutoffs of the default metrics, or of the names in `metrics` that have none (10 by default).
    metrics : str, callable or list, optional
        Case-insensitive names such as "ndcg" or "HR@5". The default depends on the protocol. A function is called
        for each user, with the list of recommended ids and the set of relevant ids; or, for the rating protocol, with
        the arrays of actual and predicted ratings.
    baseline : str, optional
        The label of the engine that the others are tested against. The default is the first.
    seeds : int or list of int, optional
        The protocol splits the data once for each seed. Engines keep their own seeds.
    split : tuple or list of tuple, optional
        Pairs of training and test ratings, or the result of `make_splits`, which replace the protocol's splits.
    tune : bool, int or dict, optional
        The number of tuning trials (20 for True) for each engine and split. Trials are evaluated on validation splits
        of the training part: by NDCG if it is among the metrics, and otherwise by the first metric. Alternatively,
        the `tuned` or `export_tuned()` of a previous result on the same splits.
    folds : int, optional
        The number of cross-validation folds (5 by default).
    first_folds : int, optional
        The number of folds to evaluate. The default is all.
    cutoff : str, datetime, int or list, optional
        For "time", the time from which ratings are held out, in UTC unless it has a zone. "rolling" takes several.
    test_fraction : float, optional
        The fraction that "time", "user-time" and "cold-item" (0.2 by default) or "rolling" (0.5) hold out.
    cuts : int, optional
        The number of cuts of "rolling" (5 by default).
    negatives : int, optional
        Rank each user's targets against this many sampled items. The figures are not comparable with a full ranking.
    users : iterable of ids, optional
        The users to evaluate. The default is all. Training and tuning use every user.
    exclude_head : float, default 0
        Drop the test ratings of this most-rated fraction of the catalog.
    min_rating : float, optional
        In a ranking, only test ratings of at least this value are relevant. Training keeps every rating.
    resamples : int, optional
        The number of bootstrap resamples. The default is 2,000, and up to 50,000 if there are few users.
    workers : int, optional
        The number of processes, or -1 for one per CPU. By default, jobs run sequentially.

    Returns
    -------
    Comparison
        The metrics of each engine, with a caption that describes the evaluation.

    Raises
    ------
    InputError
        If an argument is invalid, or does not apply to the protocol.
    NotApplicable
        If the data lacks what the protocol or an engine needs, such as timestamps or explicit ratings.

    Examples
    --------
    >>> import recbook as rb
    >>> from recbook.data.synthetic import generate_ratings
    >>> data = generate_ratings(users=300, items=120, ratings=6000)
    >>> result = rb.compare(data, ["random", "popular"], metrics=["hr", "ndcg"], k=5)
    >>> result.metrics, result.best()
    (['HR@5', 'NDCG@5'], 'popular')
    """
    options: dict[str, Any] = {"k": k, "min_rating": min_rating, "negatives": negatives, "seeds": seeds, "cuts": cuts}
    options |= {"folds": folds, "first_folds": first_folds, "cutoff": cutoff, "test_fraction": test_fraction}
    check_options(protocol, split, options)
    record = PROTOCOLS[protocol]
    for name, count in (("resamples", resamples), ("negatives", negatives)):
        if count is not None:
            check_integer(name, count)
    target_filter = TargetFilter(exclude_head, min_rating, excludes_history=not record.task.needs_predictions)
    request = _resolve_metrics(protocol, metrics, k)
    ratings, specs = load(data), _resolve_engines(engines)
    engines_by_label = {label: spec for label, spec in specs.items() if isinstance(spec, Engine)}
    baseline = next(iter(specs)) if baseline is None else str(baseline)
    check_choice("baseline", baseline, specs)
    if record.task.needs_predictions:
        for engine in engines_by_label.values():
            engine.check_predicts_ratings(ratings)
    if ratings.feedback != "ratings" and (record.task.needs_predictions or min_rating is not None):
        raise NotApplicable(
            f"{f'The {protocol} protocol' if min_rating is None else 'min_rating'} needs ratings, and {ratings.name} "
            f"has feedback={ratings.feedback!r}. If its values are ratings, load it with feedback='ratings'."
        )

    splits, description = (
        draw_splits(ratings, record, options) if split is None else load_splits(ratings, record, split)
    )
    if negatives is not None:
        splits = [replace(current_split, negatives=negatives) for current_split in splits]
    people = ratings.people
    for given_split in () if split is None else splits:
        people = people.union(given_split.test.people)[0]
    user_ids = None if users is None else pd.unique(people.ids[people.rows(users)])
    filtered_splits, filter_sentences = replace(target_filter, user_ids=user_ids).filter_splits(splits, ratings)
    test_splits, omissions = _select_evaluable_splits(filtered_splits, record.task)
    sentences = [description, *filter_sentences, *omissions, record.task.describe_scope(list(test_splits.values()))]
    models: dict[str, Mapping[int, Model]] = {}
    for label, spec in specs.items():
        if label not in engines_by_label:
            models[label], frame_sentences = _read_frames(label, spec, splits, test_splits, record.task)
            sentences += frame_sentences

    trials = pd.DataFrame(columns=["engine", "split", "trial", "is_best"])
    tuned: TunedParams = {}
    if isinstance(tune, Mapping):
        tuned = select_stored_params(tune, engines_by_label, splits)
        sentences.append(f"Settings from an earlier tuning on the same training data: {', '.join(tuned)}.")
    elif tune:
        trial_count = DEFAULT_TRIAL_COUNT if tune is True else check_integer("tune", tune)
        tuned, trials = tune_engines(
            engines_by_label, splits, request, target_filter, test_fraction, trial_count, workers
        )
        labels = ", ".join(label for label, engine in engines_by_label.items() if engine.search)
        sentences.append(f"Tuned in {trial_count} trials a split, on ratings held out of the training part: {labels}.")

    for label, engine in engines_by_label.items():
        split_params: Sequence[Mapping[str, Any]] = tuned.get(label) or [{} for _ in splits]
        models[label] = {index: engine.clone_unfitted(**split_params[index]) for index in test_splits}
    jobs = {
        (label, index): (models[label][index], test_splits[index], request) for index in test_splits for label in specs
    }
    results = dict(zip(jobs, run_jobs(evaluate_split, list(jobs.values()), "Evaluating", workers), strict=True))
    tables = [result.per_user.assign(engine=label, split=index) for (label, index), result in results.items()]
    per_split = pd.concat(tables, ignore_index=True)
    overall = pd.DataFrame([result.overall for result in results.values()], [label for label, _ in results])
    overall = overall.groupby(level=0, sort=False).mean().rename_axis("engine")
    definitions = {name: metric.definition for name, metric in request.registry.items()}
    lists = {key: result.lists for key, result in results.items() if result.lists}
    return Comparison(
        per_split,
        overall,
        request.names,
        baseline,
        " ".join(sentences),
        definitions,
        resamples,
        tuned,
        trials=trials,
        people=people,
        stored_lists=lists,
        custom_metrics=request.custom_metrics,
    )


def _select_evaluable_splits(splits: list[Split], task: Task) -> tuple[dict[int, Split], list[str]]:
    """Return the splits that have a user to evaluate, by index, and the caption's sentence about the others.

    If none has, all are returned, so that the task reports the cause.
    """
    selected = {
        index: split
        for index, split in enumerate(splits)
        if len(split.test) and (task.needs_predictions or split.history.histories.counts[split.test.user].any())
    } or dict(enumerate(splits))
    omitted_count = len(splits) - len(selected)
    sentence = f"Splits with no user to evaluate ({omitted_count:,} of {len(splits):,}) are omitted."
    return selected, [sentence] if omitted_count else []


def _read_frames(
    label: str, spec: Any, splits: list[Split], test_splits: dict[int, Split], task: Task
) -> tuple[Mapping[int, Model], list[str]]:
    """Align a frame with each of `test_splits`, which are filtered `splits`, and describe what it lacks."""
    frames = external.divide_by_split(label, spec, splits, task.needs_predictions)
    models = {
        index: external.read_predictions(label, frames[index], split)
        if task.needs_predictions
        else external.read_lists(label, frames[index], splits[index], find_evaluated_users(split))
        for index, split in test_splits.items()
    }
    prefix = "Split {}: " if len(splits) > 1 else ""
    return models, [prefix.format(index) + model.description for index, model in models.items()]


def _resolve_engines(specs: EngineSpecs) -> dict[str, Any]:
    """Return the engines and the frames by label. The default label is the kind, or "external" for a frame."""
    values = specs.values() if isinstance(specs, Mapping) else [specs] if is_frame(specs) else to_sequence(specs)
    engines = [registry.engine(spec) if isinstance(spec, str) else spec for spec in values]
    if not engines:
        raise InputError("engines must contain at least one engine; got none.")
    if invalid_specs := [spec for spec in engines if not isinstance(spec, Engine) and not external.is_external(spec)]:
        raise InputError(
            f"engines must be kinds, such as 'als', data frames or Engine instances; got {invalid_specs[0]!r:.200}."
        )
    labels = [engine.kind if isinstance(engine, Engine) else EXTERNAL_LABEL for engine in engines]
    labels = list(map(str, specs)) if isinstance(specs, Mapping) else labels
    if duplicates := [label for label in labels if labels.count(label) > 1]:
        raise InputError(f"engines must have unique labels; got {duplicates[0]!r} twice. Pass {{label: engine}}.")
    return dict(zip(labels, engines, strict=True))


def _resolve_metrics(
    protocol_name: str, metrics: OneOrMany[str | MetricFunction] | None, k: OneOrMany[int] | None
) -> MetricRequest:
    """Find the canonical names. A metric that needs a cutoff and has none is repeated for each value of `k`.

    A function receives lists as long as the largest `k`, or else as the largest cutoff of the other metrics.
    """
    protocol = PROTOCOLS[protocol_name]
    specs = protocol.default_metrics if metrics is None else to_sequence(metrics)
    if not len(specs):
        raise InputError("metrics must contain at least one name; got none.")
    cutoffs = [check_integer("k", cutoff) for cutoff in to_sequence(DEFAULT_CUTOFF if k is None else k)]
    if not cutoffs:
        raise InputError("k must contain at least one cutoff; got none.")
    parsed = {index: parse_metric(spec, protocol.metrics) for index, spec in enumerate(specs) if not callable(spec)}
    if k is not None and metrics is None:
        parsed = {index: (metric, None) for index, (metric, _) in parsed.items()}
    elif (
        k is not None
        and len(parsed) == len(specs)
        and all(cutoff or not metric.has_cutoff for metric, cutoff in parsed.values())
    ):
        raise InputError(f"k={k!r} does not apply, because every name in metrics= has its own cutoff.")
    named_cutoffs = [cutoff or DEFAULT_CUTOFF for metric, cutoff in parsed.values() if metric.has_cutoff]
    list_length = max(named_cutoffs if k is None and named_cutoffs else cutoffs)
    names, custom_metrics = [], {}
    for index, spec in enumerate(specs):
        if callable(spec):
            metric, explicit_cutoff = build_function_metric(spec, protocol.task.name, list_length), None
            if metric.name in custom_metrics:
                raise InputError(f"The functions in metrics= must have unique names; got {metric.name!r} twice.")
            custom_metrics[metric.name] = metric
        else:
            metric, explicit_cutoff = parsed[index]
        metric_cutoffs = [explicit_cutoff] if explicit_cutoff else cutoffs
        names += [f"{metric.name}@{cutoff}" for cutoff in metric_cutoffs] if metric.has_cutoff else [metric.name]
    return MetricRequest(protocol_name, list(dict.fromkeys(names)), custom_metrics)
