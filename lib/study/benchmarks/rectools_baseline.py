"""Time RecTools. Its own environment runs this file as a script on Python 3.11, so it must not import recbook."""

import json
import sys
import time


def print_timings(directory: str, k: int, repeats: int) -> None:
    """Print, as JSON, the metrics of the lists in `directory`, and the minimum wall and CPU seconds that they take."""
    import pandas as pd
    from rectools import metrics

    lists, train, test = (
        pd.read_csv(f"{directory}/{name}.csv").rename(columns={"user": "user_id", "item": "item_id"})
        for name in ("lists", "train", "test")
    )
    accuracy_metrics = {"HR": metrics.HitRate(k), "NDCG": metrics.NDCG(k, divide_by_achievable=True)}
    accuracy_metrics |= {"MRR": metrics.MRR(k), "MAP": metrics.MAP(k)}
    accuracy_metrics |= {"Recall": metrics.Recall(k), "Precision": metrics.Precision(k)}
    durations = []
    for _ in range(repeats):
        start_time, start_cpu_time = time.perf_counter(), time.process_time()
        values = metrics.calc_metrics(accuracy_metrics, lists, test)
        durations.append((time.perf_counter() - start_time, time.process_time() - start_cpu_time))
    other_metrics = {"Novelty": metrics.MeanInvUserFreq(k), "Popularity": metrics.AvgRecPopularity(k)}
    other_metrics["Coverage"] = metrics.CatalogCoverage(k, normalize=True)
    values |= metrics.calc_metrics(other_metrics, lists, test, train, train["item_id"].unique())
    seconds, cpu_seconds = map(min, zip(*durations, strict=True))
    print(json.dumps({"values": values, "seconds": seconds, "cpu_seconds": cpu_seconds}))


if __name__ == "__main__":
    print_timings(*json.loads(sys.argv[1]))
