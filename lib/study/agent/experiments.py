"""The study's experiments on the agent. Each takes an `AgentEvaluator` and returns a tidy table."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from recbook.agent.evaluation import AgentEvaluator, get_item_ids
from recbook.agent.llm.prompts import get_list_field, parse_json_object, parse_ranking
from recbook.agent.models import Model
from recbook.agent.pipeline import Pipeline
from recbook.agent.reranking import compute_intra_list_similarity
from recbook.agent.schemas import Id, Plan


def measure_genre_constraint(
    evaluator: AgentEvaluator, genre: str, model: Model | None, user_count: int
) -> pd.DataFrame:
    """Measure the fraction of each list that has `genre`, or is already rated. `model` gets `user_count` users."""
    catalog, plan = evaluator.retriever.catalog, Plan(genres=[[genre]])
    genre_mask = catalog.compute_plan_mask(plan)
    lists_by_label = {
        "engine, unfiltered": evaluator.run_engine(),
        "engine, filtered": evaluator.run_engine(genre_mask),
        "agent, no model": get_item_ids(evaluator.run_agent(None, plan=plan)),
    }
    if model:
        lists_by_label["model order"] = get_item_ids(
            evaluator.run_agent(model, user_count, plan=plan, fusion_weight=1.0)
        )
    rows = []
    for label, lists in lists_by_label.items():
        for user_id, items, filtered in zip(
            evaluator.user_ids, lists, lists_by_label["engine, filtered"], strict=False
        ):
            indices, length = catalog.get_indices(items), max(len(items), 1)
            rated_count = np.isin(indices, evaluator.retriever.build_profile(user_id).item_indices).sum()
            shared_count = len({*items} & {*filtered})
            rows.append((label, genre_mask[indices].sum() / length, rated_count / length, shared_count / length))
    frame = pd.DataFrame(rows, columns=["list", "precision", "already rated", "shared with filtered"])
    grouped = frame.groupby("list", sort=False)
    return grouped.mean().assign(users=grouped.size()).reset_index().assign(genre=genre)


def _collect_responses(
    model: Model, pipelines: Sequence[Pipeline], *, is_reversed: bool = False, has_schema: bool = True
) -> list[tuple[str, list[Id]]]:
    """Return each user's response, and the candidate ids in prompt order."""
    prompts, candidate_ids = [], []
    for pipeline in pipelines:
        candidates = pipeline.candidates[: model.prompt_candidate_count][:: -1 if is_reversed else 1]
        prompt = pipeline.build_prompt(candidates)
        prompts.append(prompt if has_schema else replace(prompt, schema=None))
        candidate_ids.append(pipeline.catalog.get_ids(candidates))
    return list(zip(map(str, model.ask_many(prompts)), candidate_ids, strict=True))


def measure_validity(evaluator: AgentEvaluator, model: Model, user_count: int) -> pd.DataFrame:
    """Measure whether each response is JSON with items, has only candidates, and is a full list without duplicates."""
    pipelines, rows = evaluator.build_pipelines(model, user_count), []
    for label, has_schema in (("with outlines", True), ("without", False)):
        responses = _collect_responses(model, pipelines, has_schema=has_schema)
        for user_id, (response, candidates) in zip(evaluator.user_ids, responses, strict=False):
            entries = get_list_field(parse_json_object(response), "items")
            ranking = parse_ranking(response, candidates, min(evaluator.k, len(candidates)))
            has_only_candidates = all(isinstance(entry, dict) and entry.get("id") in candidates for entry in entries)
            rows.append((label, user_id, bool(entries), bool(entries) and has_only_candidates, not ranking.errors))
    return pd.DataFrame(rows, columns=["decoding", "user", "JSON", "only candidates", "whole list"])


def measure_position_bias(evaluator: AgentEvaluator, model: Model, user_count: int) -> pd.DataFrame:
    """Measure whether the item at each prompt position is selected, with the candidates best first and best last."""
    pipelines, rows = evaluator.build_pipelines(model, user_count), []
    for order, is_reversed in (("best first", False), ("best last", True)):
        responses = _collect_responses(model, pipelines, is_reversed=is_reversed)
        for user_id, (response, candidates) in zip(evaluator.user_ids, responses, strict=False):
            selected = parse_ranking(response, candidates, evaluator.k).items
            for position, item in enumerate(candidates, start=1):
                rows.append((order, user_id, position, item in selected, [item] == selected[:1]))
    return pd.DataFrame(rows, columns=["order", "user", "place", "chosen", "first choice"])


def measure_reflection(evaluator: AgentEvaluator, model: Model, user_count: int) -> pd.DataFrame:
    """Measure the call count, valid id count and accuracy of the model's ranking, with and without reflection."""
    frames = []
    for label, reflect in (("no reflection", False), ("reflection", True)):
        responses = evaluator.run_agent(model, user_count, fusion_weight=1.0, reflect=reflect)
        attempts = [
            [stage.items for stage in response.trace.stages if stage.name in ("model", "repair")]
            for response in responses
        ]
        valid_counts = [max(map(len, rankings), default=0) for rankings in attempts]
        metrics = evaluator.compute_metrics({label: get_item_ids(responses)})
        frames.append(metrics.assign(calls=[*map(len, attempts)], usable=valid_counts))
    return pd.concat(frames)


def compare_request_options(evaluator: AgentEvaluator, options_by_label: dict[str, dict]) -> pd.DataFrame:
    """Measure accuracy, intra-list similarity and the fraction of the default list replaced, with no model."""
    catalog, default_lists, frames = evaluator.retriever.catalog, get_item_ids(evaluator.run_agent(None)), []
    for label, options in {"plain": {}, **options_by_label}.items():
        lists = get_item_ids(evaluator.run_agent(None, **options))
        similarities = [compute_intra_list_similarity(catalog, catalog.get_indices(items)) for items in lists]
        changed = [
            len({*items} - {*default}) / evaluator.k for items, default in zip(lists, default_lists, strict=True)
        ]
        frames.append(evaluator.compute_metrics({label: lists}).assign(sameness=similarities, changed=changed))
    return pd.concat(frames)
