import json

import numpy as np
import pandas as pd

import recbook as rb
from recbook.agent import evaluate_agent
from recbook.agent.evaluation import AgentEvaluator, build_validation_evaluator, sample_users, tune_fusion_weight
from recbook.agent.models import Model
from recbook.data.splits import leave_one_out


def build_ranking(item_ids, **fields):
    return {"items": [{"id": item_id, **fields} for item_id in item_ids]}


def test_evaluation_stores_zero_weight_for_inaccurate_model(create_scripted_client, tmp_path):
    result = evaluate_agent(create_scripted_client(state=tmp_path), sample=150)
    assert result.weight == create_scripted_client(state=tmp_path).weight == 0
    assert (
        result.table.loc["fused", "HR@5"]
        == result.table.loc["engine", "HR@5"]
        > result.table.loc["model order", "HR@5"]
    )


def test_tuning_weights_accurate_model_without_test_data(small_ratings, ease):
    split = leave_one_out(small_ratings)
    evaluator = build_validation_evaluator(ease, split, 150, 42)
    assert not {*evaluator.user_indices} & {*sample_users(split, 150, 42)}
    assert evaluator.retriever.data.seen.multiply(split.test.seen).nnz == 0

    class OracleModel(Model):
        def ask_many(self, prompts):
            return [json.dumps(build_ranking([target])) for target in evaluator.target_ids]

    assert tune_fusion_weight(evaluator, OracleModel())[0] > 0.5


def test_evaluator_excludes_items_without_training_ratings():
    class UnratedFirstEngine(rb.Engine):
        def learn(self, ratings):
            pass

        def score(self, histories):
            return np.tile(self.data.item_counts == 0, (len(histories), 1)).astype(float)

    pairs = [(user, item) for user in range(20) for item in (user % 5, 5 + user % 3, 100 + user)]
    split = leave_one_out(rb.load(pd.DataFrame(pairs, columns=["user", "item"])), 0)
    evaluator = AgentEvaluator(UnratedFirstEngine(), split, np.arange(20))
    test_only_ids = set(split.train.catalogue.ids[split.train.item_counts == 0].tolist())
    listed = {item.item_id for response in evaluator.run_agent(None) for item in response.items}.union(
        *evaluator.run_engine()
    )
    assert test_only_ids and listed and not test_only_ids & listed
