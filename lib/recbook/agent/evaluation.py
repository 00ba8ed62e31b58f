"""Evaluate the agent against its engine, and tune a model's fusion weight."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from recbook.agent.client import RecClient
from recbook.agent.models import Model, run_batched
from recbook.agent.pipeline import Pipeline, Request
from recbook.agent.reranking import fuse_rankings
from recbook.agent.retrieval.candidates import CandidateRetriever
from recbook.agent.schemas import Id, Plan, Recommendations
from recbook.core.engine import Engine
from recbook.data.splits import Split, leave_one_out
from recbook.errors import InputError
from recbook.offline.significance import summarise
from recbook.offline.tasks import find_evaluated_users
from recbook.validation import check_integer

FUSION_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)


class AgentEvaluator:
    """Evaluates stateless requests on a leave-one-out `split`, with a clone of `engine` fitted to its training part."""

    def __init__(self, engine: Engine, split: Split, user_indices: np.ndarray, k: int = 5) -> None:
        # An item with no training rating is a test item, so ranking it would leak the targets.
        self.item_mask = split.train.item_counts > 0
        self.retriever = CandidateRetriever(engine.clone_unfitted().fit(split.train), self.item_mask)
        self.user_indices, self.k = user_indices, k
        self.user_ids: list[Id] = split.test.people.ids[user_indices].tolist()
        self.target_ids = self.retriever.catalog.get_ids(split.test.histories.take(user_indices).csr_index.indices)
        self.metrics = [f"HR@{k}", f"MRR@{k}"]

    def build_pipelines(
        self, model: Model | None, user_count: int | None = None, plan: Plan | None = None, **options: Any
    ) -> list[Pipeline]:
        """Build a pipeline for each of the first `user_count` users. `options` are fields of `Request`."""
        updates = [{"user_id": user_id, "k": self.k} for user_id in self.user_ids[:user_count]]
        plans = [(plan or Plan()).model_copy(update=update, deep=True) for update in updates]
        return [Pipeline(self.retriever, model, Request(user_plan, **options)) for user_plan in plans]

    def run_agent(self, model: Model | None, user_count: int | None = None, **options: Any) -> list[Recommendations]:
        """Return the agent's response for each user. The model receives their prompts in batches."""
        pipelines = self.build_pipelines(model, user_count, **options)
        return run_batched([pipeline.run_stages() for pipeline in pipelines], model)

    def run_engine(self, candidate_mask: np.ndarray | bool = True) -> list[list[Id]]:
        """Return the engine's list for each user."""
        histories = self.retriever.data.histories.take(self.user_indices)
        top_items = self.retriever.engine.select_top_items(histories, self.k, self.item_mask & candidate_mask)[0]
        return [self.retriever.catalog.get_ids(indices[indices >= 0]) for indices in top_items]

    def fuse_responses(self, responses: Sequence[Recommendations], weight: float) -> list[list[Id]]:
        """Return the lists that the model's rankings in `responses` give at `weight`."""
        lists = []
        for response in responses:
            model_ranking = next((stage.items for stage in response.trace.stages if stage.name == "model"), [])
            lists.append(fuse_rankings(response.trace.evidence.candidates, model_ranking, weight)[: self.k])
        return lists

    def compute_metrics(self, lists_by_label: Mapping[str, Sequence[Sequence[Id]]]) -> pd.DataFrame:
        """Compute the hit and the reciprocal rank of each user's list under each label."""
        rows = [
            (label, user_id, float(target in items), 1 / (items.index(target) + 1) if target in items else 0.0)
            for label, lists in lists_by_label.items()
            for user_id, target, items in zip(self.user_ids, self.target_ids, lists, strict=False)
        ]
        return pd.DataFrame(rows, columns=["engine", "user", *self.metrics])


def get_item_ids(responses: Sequence[Recommendations]) -> list[list[Id]]:
    return [[item.item_id for item in response.items] for response in responses]


def sample_users(split: Split, count: int | None, seed: int) -> np.ndarray:
    """Return user indices in a seeded order, so that a smaller sample is a prefix of a larger one."""
    return np.random.default_rng(seed).permutation(find_evaluated_users(split))[:count]


def tune_fusion_weight(evaluator: AgentEvaluator, model: Model) -> tuple[float, pd.DataFrame]:
    """Return the weight with the best MRR that is significantly above the engine's (or 0), and all weights' metrics."""
    responses = evaluator.run_agent(model, fusion_weight=1.0)
    if not any(stage.name == "model" for response in responses for stage in response.trace.stages):
        raise InputError(f"No weight was measured. {' '.join(responses[0].trace.fallbacks)}")
    lists = {f"{weight:g}": evaluator.fuse_responses(responses, weight) for weight in FUSION_WEIGHTS}
    metric = evaluator.metrics[1]
    table = summarise(evaluator.compute_metrics(lists), [metric], "0").rename_axis("weight")
    significant = table[(table[f"{metric} gain"] > 0) & (table[f"{metric} p"] < 0.05)]
    return float(significant[metric].idxmax()) if len(significant) else 0.0, table


def build_validation_evaluator(
    engine: Engine, split: Split, count: int | None, seed: int, k: int = 5
) -> AgentEvaluator:
    """Build an evaluator on a leave-one-out split of `split.train`, so that it uses no test rating.

    Its users come last in the seeded order, so they are disjoint from the test users if the data has enough users.
    """
    validation_split = leave_one_out(split.train, seed + 1)
    order = sample_users(split, None, seed)[::-1]
    user_indices = order[np.isin(order, find_evaluated_users(validation_split))][:count]
    return AgentEvaluator(engine, validation_split, user_indices, k)


@dataclass(frozen=True)
class AgentEvaluation:
    """The result of `evaluate_agent`, which documents the fields."""

    table: pd.DataFrame
    per_user: pd.DataFrame
    caption: str
    weight: float | None = None
    validation: pd.DataFrame | None = None
    fallbacks: int = 0


def evaluate_agent(
    client: RecClient, sample: int | None = 200, k: int = 5, seed: int = 42, validation: int | None = None
) -> AgentEvaluation:
    """Compare the agent with its engine by leave-one-out, and tune the fusion weight of its model.

    A clone of the client's engine is fitted to each split. The weight is tuned on validation ratings, and saved in the
    client's preference store.

    Parameters
    ----------
    client : RecClient
        The agent to evaluate.
    sample : int or None
        The number of test users, or None for all.
    k : int
        The length of each list.
    seed : int
        The seed of the splits and of the user samples.
    validation : int, optional
        The number of validation users. By default, `sample`.

    Returns
    -------
    AgentEvaluation
        `table` has HR and MRR for each kind of list, paired with the engine's; `per_user` has each user's values, and
        `caption` describes the protocol. `weight` is the tuned weight and `validation` the MRR of each weight; both
        are None with no model. `fallbacks` counts the missing or unusable model responses.

    Raises
    ------
    InputError
        If a count or `seed` is invalid, or the model responds to no validation prompt.
    """
    for name, count in (("sample", sample), ("validation", validation), ("k", k)):
        if count is not None:
            check_integer(name, count)
    split, model = leave_one_out(client.data, check_integer("seed", seed, minimum=0)), client.model
    weight, weight_table, fallback_count = None, None, 0
    if model:
        weight, weight_table = tune_fusion_weight(
            build_validation_evaluator(client.engine, split, validation or sample, seed, k), model
        )
    evaluator = AgentEvaluator(client.engine, split, sample_users(split, sample, seed), k)
    lists = {"engine": evaluator.run_engine(), "agent, no model": get_item_ids(evaluator.run_agent(None))}
    caption = (
        f"Leave-one-out on {client.data.name}, seed {seed}: {len(evaluator.user_ids):,} users, the whole catalogue "
        f"less each user's history, lists of {k} from {client.engine.kind}. Gains are paired with the engine."
    )
    if model and weight is not None:
        responses = evaluator.run_agent(model, fusion_weight=1.0)
        lists |= {"model order": get_item_ids(responses), "fused": evaluator.fuse_responses(responses, weight)}
        fallback_count = sum(response.source == "fallback" for response in responses)
        caption += f" {model.name} earned the weight {weight:g};"
        caption += f" {fallback_count} of its replies were missing or unusable."
        client.preference_store.save_weight(client.fusion_weight_key, weight)
    per_user = evaluator.compute_metrics(lists)
    table = summarise(per_user, evaluator.metrics, "engine")
    return AgentEvaluation(table, per_user, caption, weight, weight_table, fallback_count)
