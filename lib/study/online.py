"""The environments, baselines and summaries of the policy study."""

from dataclasses import dataclass
from typing import Any

import pandas as pd

from recbook.data.synthetic import generate_ratings
from recbook.online import LibFM, World, initial_ratings, make, offline_scores, summarise_trials

TUNING_SEED = 100


@dataclass(frozen=True)
class EnvironmentFactory:
    """Creates named environments, which are tiny if `is_small`."""

    is_small: bool

    def make_environment(self, name: str, **overrides: Any) -> World:
        """Call `make`. A small "ml-100k-v1" is fitted to synthetic ratings."""
        if self.is_small:
            data = {"data": generate_ratings(60, 80, 1500)} if name == "ml-100k-v1" else {}
            overrides = {"num_users": 60, "num_items": 80, "num_init_ratings": 1500} | data | overrides
        return make(name, **overrides)

    def tune_sgd(self, name: str, factors: int = 20) -> LibFM:
        """Select the regularization of SGD MF by offline RMSE, on another draw of the environment."""
        data = initial_ratings(self.make_environment(name, seed=TUNING_SEED))
        candidates = [make_mf("sgd", factors, reg=reg) for reg in (2, 3, 5, 10, 20)]
        return min(candidates, key=lambda candidate: offline_scores(candidate.engine, data, first_folds=1)["RMSE"])


def make_mf(method: str, factors: int = 20, **parameters: Any) -> LibFM:
    """Create a matrix factorization with the rank of Krauth et al."""
    learning_rate = 0.01 if method == "sgd" else None
    return LibFM(method=method, num_two_way_factors=factors, learning_rate=learning_rate, **parameters)


def compute_curves(steps: pd.DataFrame, bin_size: int) -> pd.DataFrame:
    """Average the rating and the regret over bins of steps. The level "until" is the last step of a bin."""
    binned = steps.assign(until=-(-steps["step"] // bin_size) * bin_size)
    return summarise_trials(binned, ["rating", "regret"], by=["until"])
