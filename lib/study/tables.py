"""Tables that the notebooks build from the results of `recbook.compare`."""

from collections.abc import Mapping

import pandas as pd

from recbook.offline.results import Comparison
from recbook.report import Page, text
from study.rankers import HAND_SET_ALS, PROTOCOL_NAMES, RECAGENT_ALS, TUNED_ALS


def record_comparison(
    page: Page, name: str, result: Comparison, tolerance: float | Mapping[str, float] | None = None
) -> None:
    """Record the table of `result` on `page`, with the result's caption."""
    page.table(name, result.table, caption=text(result.caption), tolerance=tolerance)


def tabulate_against_als(result: Comparison, metric: str = "HR@10") -> pd.DataFrame:
    """Tabulate each engine's `metric` and interval, with its ratio and paired p-value against each ALS baseline."""
    table = result.table[[metric, f"{metric} low", f"{metric} high"]].copy()
    strongest_als = (TUNED_ALS, "tuned") if TUNED_ALS in table.index else (HAND_SET_ALS, "hand-set")
    for baseline, name in (strongest_als, (RECAGENT_ALS, "RecAgent")):
        if baseline in table.index:
            table[f"× {name}"] = table[metric] / table.loc[baseline, metric]
            table[f"{name} p"] = result.against(baseline).table[f"{metric} p"]
    return table


def tabulate_by_protocol(results: Mapping[str, Comparison], metric: str = "HR@10") -> pd.DataFrame:
    """Tabulate `metric` by protocol and engine. The column "place" is the engine's rank under that protocol."""
    columns = [metric, f"{metric} low", f"{metric} high"]
    tables = {PROTOCOL_NAMES[protocol]: result.table[columns] for protocol, result in results.items()}
    table = pd.concat(tables, names=["protocol"])
    return table.assign(place=table.groupby("protocol")[metric].rank(ascending=False, method="min")).reset_index()
