"""The evaluation of one engine, or of one frame, on one split."""

import time
from collections.abc import Mapping
from typing import NamedTuple

from recbook.core.engine import Engine
from recbook.data.splits import Split
from recbook.offline.metrics import Metric
from recbook.offline.protocols import PROTOCOLS
from recbook.offline.tasks import Model, SplitResult


class MetricRequest(NamedTuple):
    """The metrics to compute. It names the protocol because a job's arguments are pickled, and records hold lambdas."""

    protocol_name: str
    names: list[str]
    custom_metrics: Mapping[str, Metric]

    @property
    def registry(self) -> dict[str, Metric]:
        """The protocol's records and those of the caller's functions, by name."""
        return {**PROTOCOLS[self.protocol_name].metrics, **self.custom_metrics}


def evaluate_split(model: Model, split: Split, request: MetricRequest) -> SplitResult:
    """Compute the metrics on the test part. For an engine, a clone is fitted to the training part first."""
    fit_seconds = float("nan")
    if isinstance(model, Engine):
        start_time = time.perf_counter()
        model = model.clone_unfitted().fit(split.train)
        fit_seconds = time.perf_counter() - start_time
    result = PROTOCOLS[request.protocol_name].task.compute_metrics(model, split, request.names, request.registry)
    result.overall["fit seconds"] = fit_seconds
    return result
