"""The next-item benchmarks: their published results, and the evaluation of engines against them."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

import recbook as rb
from recbook.data.splits import Split
from recbook.offline.rankings import Rankings
from recbook.offline.results import Comparison
from recbook.offline.tasks import find_evaluated_users
from recbook.report.page import Page

METRICS = ["HR@10", "NDCG@10"]
TITLES = {"ml-1m-sasrec": "ml-1m, next item", "amazon-beauty": "Beauty, next item"}

# HR@10 and NDCG@10 with all unseen items ranked, from the GitHub repositories antklen/sasrec-bert4rec-recsys23 and
# blondered/transformer_benchmark. These use the same files as we do, and no item attributes.
PUBLISHED = {
    "ml-1m-sasrec": {"SASRec": (0.2500, 0.1341), "BERT4Rec": (0.2843, 0.1537), "SASRec+": (0.3159, 0.1857)},
    "amazon-beauty": {"SASRec+": (0.0921, 0.0531), "eSASRec": (0.0928, 0.0523)},
}


def build_published_table(dataset_name: str) -> pd.DataFrame:
    """Return the published results on one data set, with a row for each method."""
    return pd.DataFrame.from_dict(PUBLISHED[dataset_name], orient="index", columns=METRICS).rename_axis("method")


def compare_fitted_engines(
    data: rb.Ratings, engines: Mapping[str, rb.Engine], split: Split, baseline: str
) -> tuple[Comparison, Comparison]:
    """Evaluate engines that were fitted to `split.train` on the validation targets, and on the test targets."""
    assert split.validation is not None
    results = []
    for part in (Split(split.train, split.validation), split):
        frames = {label: _build_list_frame(engine, part) for label, engine in engines.items()}
        results.append(rb.compare(data, frames, "next-item", split=part, metrics=METRICS, baseline=baseline))
    return results[0], results[1]


def _build_list_frame(engine: rb.Engine, split: Split) -> pd.DataFrame:
    user_indices = find_evaluated_users(split)
    lists = Rankings(engine, split, user_indices, length=10).lists
    rows, ranks = np.nonzero(lists >= 0)
    users, items = split.train.people.ids[user_indices[rows]], split.train.catalogue.ids[lists[rows, ranks]]
    return pd.DataFrame({"user": users, "item": items, "rank": ranks + 1})


def add_benchmark_rows(page: Page, dataset_name: str, result: Comparison, label: str) -> None:
    """Compare the engine `label` with the best published result, for each metric."""
    published, row = build_published_table(dataset_name), result.table.loc[label]
    for metric in METRICS:
        page.benchmark(
            TITLES[dataset_name],
            metric,
            ours=row[metric],
            interval=(row[f"{metric} low"], row[f"{metric} high"]),
            engine=label,
            published=published[metric].max(),
            source=str(published[metric].idxmax()),
        )
