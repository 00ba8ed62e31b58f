"""Benchmark the graded API against the course's limits, over real HTTP on loopback."""

import json
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx
import numpy as np

from recbook.ai316.environments import Environment
from recbook.ai316.grader import TRAIN_FIELDS, Prediction, request_prediction
from study.ai316.local_server import run_local_api
from study.benchmarks.timing import Row, build_limit_row

QUERY_TIMEOUT = 0.1  # seconds
QUERY_INTERVAL = 0.01  # seconds; ten times the grader's rate
ENGINE_QUERY_INTERVAL = 0.004  # seconds; a short training then overlaps hundreds of queries
P99_TARGET_MS = 5


def run_benchmarks(rating_count: int = 1_000_000, query_count: int = 1000) -> list[Row]:
    """Time /train and /predict on synthetic data. A cold /train is the first request of a new server."""
    scale = int(rating_count**0.5)
    course_body = _build_train_body(Environment(1, 0))
    large_body = _build_train_body(Environment(1, 0, users=5 * scale, items=2 * scale, history=rating_count))
    start_time = time.perf_counter()
    with run_local_api(empty_cache=True) as client:
        rows = [build_limit_row("Start-up, compiling every kernel", time.perf_counter() - start_time, None, "s")]
        seconds = _time_training(client, course_body)
        rows.append(build_limit_row("/train from a cold start, 10,000 ratings", seconds, 15, "s"))
        rows += _build_limit_rows("/predict", _send_queries(client, QUERY_INTERVAL, lambda count: count < query_count))
        predictions = _send_queries_while_training(client, QUERY_INTERVAL, large_body)
        rows += _build_limit_rows(f"/predict while training on {rating_count:,} ratings", predictions)
    with run_local_api() as client:
        seconds = _time_training(client, large_body)
    rows.insert(2, build_limit_row(f"/train from a cold start, {rating_count:,} ratings", seconds, 45, "s"))
    return rows


def measure_latencies(kinds: Sequence[str | None], query_count: int) -> list[Row]:
    """Time /predict on the course's history, idle and then during /train. The kind None is the default engine."""
    body, rows = _build_train_body(Environment(1, 0)), []
    with TemporaryDirectory() as directory:
        for kind in kinds:
            # The servers share a model file, because fitting to its ratings at start-up is faster than /train.
            with run_local_api(kind, Path(directory, "model.zip")) as client:
                if client.get("health").json() != {"trained": True, "training": False}:
                    _time_training(client, body)
                idle = _send_queries(client, ENGINE_QUERY_INTERVAL, lambda count: count < query_count)
                training = _send_queries_while_training(client, ENGINE_QUERY_INTERVAL, body)
            for state, predictions in (("idle", idle), ("training", training)):
                rows.append({"engine": kind or "default", "server": state, **_summarize_queries(predictions)})
    return rows


def _build_train_body(environment: Environment) -> bytes:
    observation = environment.reset()
    return json.dumps({name: observation[name] for name in TRAIN_FIELDS}).encode()


def _time_training(client: httpx.Client, body: bytes) -> float:
    headers = {"content-type": "application/json"}
    start_time = time.perf_counter()
    report = client.post("train", content=body, headers=headers).raise_for_status().json()
    if "error" in report:
        raise RuntimeError(report["error"])
    return time.perf_counter() - start_time


def _send_queries(client: httpx.Client, interval: float, should_continue: Callable[[int], bool]) -> list[Prediction]:
    rng, predictions = np.random.default_rng(0), list[Prediction]()
    while not predictions or should_continue(len(predictions)):
        predictions.append(request_prediction(client, int(rng.integers(100)), int(rng.integers(300)), QUERY_TIMEOUT))
        time.sleep(interval)
    return predictions


def _send_queries_while_training(client: httpx.Client, interval: float, body: bytes) -> list[Prediction]:
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(_time_training, client, body)
        predictions = _send_queries(client, interval, lambda _: not training.done())
        training.result()
    return predictions


def _summarize_queries(predictions: list[Prediction]) -> Row:
    """A query counts as missed if it is late, or if the fallback model answers it."""
    median, p99 = 1000 * np.quantile([prediction.latency for prediction in predictions], [0.5, 0.99])
    missed_count = sum(prediction.rating is None or prediction.is_fallback for prediction in predictions)
    return {"queries": len(predictions), "median (ms)": float(median), "p99 (ms)": float(p99), "missed": missed_count}


def _build_limit_rows(job: str, predictions: list[Prediction]) -> list[Row]:
    summary = _summarize_queries(predictions)
    return [
        build_limit_row(f"{job}: p99", summary["p99 (ms)"], P99_TARGET_MS, "ms"),
        build_limit_row(f"{job}: missed", summary["missed"], 0, "queries"),
    ]
