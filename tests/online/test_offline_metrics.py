import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.online import GroupMeans, initial_ratings, make, offline_scores
from recbook.online.offline_metrics import compute_test_ndcg

SMALL_ENVIRONMENT = "topics-static-v1-small"


def test_offline_scores_match_expected_values():
    test = rb.load(pd.DataFrame({"user": [1, 1, 2], "item": [1, 2, 1], "rating": [1.0, 5.0, 3.0]}))
    second_discount = 1 / np.log2(3)
    assert compute_test_ndcg(test, np.array([9, 0, 0])) == pytest.approx(
        ((1 + 5 * second_discount) / (5 + second_discount) + 1) / 2
    )
    assert compute_test_ndcg(test, np.array([9, 0, 0]), k=1) == pytest.approx(0.6)
    data = initial_ratings(make(SMALL_ENVIRONMENT))
    model_scores, random_scores = (offline_scores(engine, data) for engine in (GroupMeans(), rb.engine("random")))
    assert (
        model_scores["RMSE"] < 1
        and model_scores["nDCG@20"] > random_scores["nDCG@20"] + 0.05
        and np.isnan(random_scores["RMSE"])
    )
