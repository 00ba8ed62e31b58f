"""`recbook eval`: calls of `compare` and `evaluate_agent`, and the report of their results."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

import recbook as rb
from recbook.agent.evaluation import evaluate_agent
from recbook.aliases import JsonValue
from recbook.cli.engine_cache import DEFAULT_KIND, EngineCache
from recbook.cli.eval_files import load_metric, load_pairs, read_frames, write_outputs
from recbook.cli.eval_options import ALL_PROTOCOLS, EvalOptions
from recbook.cli.output import format_table
from recbook.core.registry import get_engine_class
from recbook.errors import InputError, NotApplicable
from recbook.offline.metrics import parse_metric
from recbook.offline.protocols import DEFAULT_SEED, PROTOCOLS, SPLIT_OPTIONS
from recbook.offline.significance import format_p_value
from recbook.offline.tasks import Task
from recbook.validation import check_choice

CLASSIC_KINDS = ("als", "user", "item")
BASELINE_KINDS = {"ranking": ("popular", "random", "mf"), "rating": ("global-mean", "user-mean", "item-mean", "mf")}
DEFAULT_RATING_KIND = "mf"
DEFAULT_LLM_SAMPLE_SIZE = 200
FLAG_BY_ARGUMENT = {"k": "-k", "seeds": "--seed"}
PROBE_RATING_COUNT = 1000


@dataclass(frozen=True)
class Section:
    """One table of a report. `description` is the caption without the significance tests, or the reason for a skip."""

    description: str
    caption: str = ""
    metrics: Sequence[str] = ()
    table: pd.DataFrame | None = None
    groups: pd.DataFrame | None = None

    def to_json(self) -> JsonValue:
        if self.table is None:
            return {"skipped": self.description}
        content = {"caption": self.caption, "engines": json.loads(self.table.to_json(orient="index"))}
        if self.groups is not None:
            rows = self.groups.rename_axis(["group", "engine"]).reset_index()
            content["groups"] = json.loads(rows.to_json(orient="records", date_format="iso"))
        return content

    def to_text(self, title: str, has_tests: bool) -> str:
        if self.table is None:
            return f"{title}: skipped. {self.description}\n"
        rows = list(self.table.iterrows())
        means = [(engine, *(f"{row[name]:.4f}" for name in self.metrics)) for engine, row in rows]
        lines = [title, *format_table(("engine", *self.metrics), means), ""]
        if has_tests:
            tested_metrics = [name for name in self.metrics if f"{name} low" in self.table]
            tests = [(name, engine, *_format_test(row, name)) for name in tested_metrics for engine, row in rows]
            lines += [*format_table(("metric", "engine", "mean", "against the first", "paired test"), tests), ""]
        if self.groups is not None:
            names = [name for name in self.metrics if name in self.groups]
            cells = [
                (str(group), engine, f"{row['users']:,.0f}", name, *_format_test(row, name))
                for (group, engine), row in self.groups.iterrows()
                for name in names
            ]
            header = (
                self.groups.index.names[0],
                "engine",
                "users",
                "metric",
                "mean",
                "against the first",
                "paired test",
            )
            lines += [*format_table(header, cells), ""]
        return "\n".join([*lines, self.caption if has_tests else self.description, ""])


def _format_test(row: pd.Series, metric: str) -> tuple[str, str, str]:
    """Format the mean, the gain over the baseline and the p-value."""

    def format_interval(name: str, sign: str = "") -> str:
        return f"{row[name]:{sign}.4f} [{row[f'{name} low']:{sign}.4f}, {row[f'{name} high']:{sign}.4f}]"

    if pd.isna(row.get(f"{metric} p")):
        return format_interval(metric), "", ""
    return format_interval(metric), format_interval(f"{metric} gain", "+"), format_p_value(row[f"{metric} p"])


def build_report(cache: EngineCache, options: EvalOptions) -> dict[str, Section]:
    """Evaluate the engines under each selected protocol, and the agent if requested."""
    aliases = {"ranking": [EvalOptions.protocol], ALL_PROTOCOLS: list(PROTOCOLS)}
    check_choice("protocol", options.protocol, (*PROTOCOLS, *aliases))
    protocol_names = aliases.get(options.protocol, [options.protocol])
    _check_flags(options, protocol_names)
    kinds = options.kinds or [cache.default_kind]
    llm = "env" if options.llm is None else options.llm
    client = cache.create_client(kinds[0], llm, options.store) if options.agent else None
    data = client.data if client else cache.load_ratings()
    sample_seed = DEFAULT_SEED if options.seed is None else options.seed
    sections, pairs = {}, load_pairs(cache, data, options)
    for name in protocol_names:
        try:
            sections[name] = _compare_engines(data, kinds, name, options, sample_seed, pairs)
        except NotApplicable as error:
            if options.is_single_protocol:
                raise
            sections[name] = Section(str(error))
    if client:
        sample_size = options.sample or (DEFAULT_LLM_SAMPLE_SIZE if client.model else None)
        result = evaluate_agent(client, sample=sample_size, seed=sample_seed)
        sections["agent"] = Section(result.caption, result.caption, list(result.per_user.columns[2:]), result.table)
    return sections


def _check_flags(options: EvalOptions, protocol_names: list[str]) -> None:
    """Raise InputError for a flag that would have no effect."""
    for flag, is_set in (("--llm", options.llm not in (None, "none")), ("--store", options.store is not None)):
        if is_set and not options.agent:
            raise InputError(f"{flag} applies only with --agent.")
    for flag, value in (("--test", options.test), ("--lists", options.frames)):
        if value and (options.agent or not options.is_single_protocol):
            raise InputError(f"{flag} belongs to one split, so it does not apply with --protocol all or --agent.")
    if (directory := options.output_directory) and directory.exists() and any(directory.iterdir()):
        raise InputError(f"--output must be a new or empty directory; got {directory}.")
    applicable_names = {name for protocol_name in protocol_names for name in PROTOCOLS[protocol_name].options}
    if options.test:
        applicable_names -= SPLIT_OPTIONS
    if options.sample or options.agent:
        applicable_names.add("seeds")
    for name in _get_protocol_arguments(options):
        if name not in applicable_names:
            flag = FLAG_BY_ARGUMENT.get(name, f"--{name.replace('_', '-')}")
            suffix = " with --test" if options.test else ""
            raise InputError(f"{flag} does not apply to --protocol {', '.join(protocol_names)}{suffix}.")


def _get_protocol_arguments(options: EvalOptions) -> dict[str, Any]:
    """Return the protocol-specific arguments of `compare` that the flags set."""
    values = {"k": options.k and sorted(options.k), "seeds": options.seed}
    values |= {name: getattr(options, name) for name in ("min_rating", "cutoff", "test_fraction", "cuts", "negatives")}
    return {name: value for name, value in values.items() if value is not None}


def _compare_engines(
    data: rb.Ratings,
    requested_kinds: list[str],
    protocol_name: str,
    options: EvalOptions,
    sample_seed: int,
    pairs: list[tuple[rb.Ratings, rb.Ratings]],
) -> Section:
    protocol = PROTOCOLS[protocol_name]
    applicable_names = protocol.options - SPLIT_OPTIONS if pairs else protocol.options
    arguments = {name: value for name, value in _get_protocol_arguments(options).items() if name in applicable_names}
    if options.metrics:
        specs = list(map(load_metric, options.metrics))
        if any(map(callable, specs)) and not options.is_single_protocol:
            raise InputError("A function in --metric belongs to one task, so it does not apply with --protocol all.")
        arguments["metrics"] = [
            spec for spec in specs if callable(spec) or parse_metric(spec)[0].name in protocol.metrics
        ]
        if not arguments["metrics"] or (options.is_single_protocol and arguments["metrics"] != specs):
            raise NotApplicable(f"--metric must be among {', '.join(protocol.metrics)}; got {options.metrics}.")
    elif "k" not in arguments:
        arguments["metrics"] = [*protocol.extra_command_metrics, *protocol.default_metrics]
    kinds, omissions = _select_engines(data, requested_kinds, protocol.task, options)
    engines: dict[str, Any] = {kind: kind for kind in kinds} | read_frames(options.frames or [])
    if options.groups is not None:
        check_choice("user column", options.groups, data.people.attributes)
    result = rb.compare(
        data,
        engines,
        protocol_name,
        split=pairs or None,
        tune=options.tune,
        exclude_head=options.exclude_head,
        **arguments,
    )
    user_ids = np.unique(result.per_split["user"].to_numpy())
    if options.sample and options.sample < len(user_ids):
        sample = np.random.default_rng(sample_seed).permutation(user_ids)[: options.sample]
        result = result.filter_users(sample, f"The table is for a seeded sample of {options.sample:,} users.")
    groups = None if options.groups is None else result.compare_groups(options.groups)
    if options.output_directory:
        split_arguments = {name: value for name, value in arguments.items() if name in SPLIT_OPTIONS}
        splits = [] if pairs else rb.make_splits(data, protocol_name, **split_arguments)
        write_outputs(options.output_directory / protocol_name, result, splits, groups)
    description, caption = (" ".join([*omissions, text]) for text in (result.description, result.caption))
    return Section(description, caption, result.metrics, result.table.join(result.gains.filter(like=" gain")), groups)


def _select_engines(
    data: rb.Ratings, requested_kinds: list[str], task: Task, options: EvalOptions
) -> tuple[list[str], list[str]]:
    """Return the kinds to evaluate, and a sentence with the reason for each omitted kind."""
    added_kinds = CLASSIC_KINDS * options.all_cf + BASELINE_KINDS[task.name] * options.baselines
    kinds, omissions = [], []
    for kind in dict.fromkeys([*requested_kinds, *added_kinds]):
        reason = None
        if task.needs_predictions and not get_engine_class(kind).predicts_ratings:
            reason = f"The {kind} engine only ranks, and does not predict ratings."
            if options.is_single_protocol and kind in (options.kinds or ()):
                raise InputError(reason)
        elif kind not in requested_kinds:
            reason = _find_feedback_error(kind, data)
        if reason is None:
            kinds.append(kind)
        else:
            omissions.append(f"Left out {kind}: {reason}")
    if kinds:
        return kinds, omissions
    if options.kinds or requested_kinds != [DEFAULT_KIND]:
        raise NotApplicable(f"{' '.join(omissions)} Select an engine that does, as in --cf {DEFAULT_RATING_KIND}.")
    return [DEFAULT_RATING_KIND], [*omissions, f"{DEFAULT_RATING_KIND} is the default for rating prediction."]


def _find_feedback_error(kind: str, data: rb.Ratings) -> str | None:
    """Fit the engine to a few rows, and return its error message if it rejects the data's feedback type."""
    if data.feedback != "ratings":
        try:
            rb.engine(kind).fit(data.take(np.arange(min(len(data), PROBE_RATING_COUNT))).compact())
        except NotApplicable as error:
            return str(error)
    return None
