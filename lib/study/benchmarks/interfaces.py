"""The latency of each interface: the command, `RecClient`, the SDK and the gateway, with no language model."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import recbook as rb
from recbook.agent.client import RecClient
from recbook.errors import InputError
from recbook.sdk import RecommendClient
from study.benchmarks.timing import Row, build_limit_row, measure_seconds

CLIENT_COUNT = 8
COMMAND = (sys.executable, "-m", "recbook")


def run_benchmarks(data_source: str | Path, kind: str = "ease", request_count: int = 200) -> list[Row]:
    """Measure wall times. The first call trains, and each interface then opens the saved engine in turn.

    The limits in milliseconds apply only to ml-100k, and are None for other data.
    """
    rows: list[Row] = []

    def add_row(
        job: str, measured: float, unit: str, limit: float | None = None, is_general_limit: bool = False
    ) -> None:
        has_limit = is_general_limit or str(data_source) == "ml-100k"
        rows.append(build_limit_row(job, measured, limit if has_limit else None, unit))

    users, item = _sample_ids(data_source, request_count)
    with tempfile.TemporaryDirectory(prefix="recbook-") as directory:
        state_directory = Path(directory, "state")
        flags = ("--data", str(data_source), "--state", str(state_directory), "--cf", kind, "--llm", "none")
        environment = _prepare_bytecode_cache(Path(directory)) | {"NUMBA_CACHE_DIR": f"{directory}/kernels"}

        def time_command(*arguments: object, repeats: int = 2) -> float:
            return measure_seconds(partial(_run_command, (*COMMAND, *map(str, arguments)), environment), repeats)

        add_row("recbook --help", time_command("--help", repeats=3), "s", 0.5, is_general_limit=True)
        first_seconds = time_command("recommend", users[0], *flags, repeats=1)
        add_row("recbook recommend, first call: compiles, reads and trains", first_seconds, "s")
        trained_seconds = time_command("recommend", users[0], *flags, repeats=3)
        add_row("recbook recommend, trained", trained_seconds, "s", 1.5, is_general_limit=True)
        add_row("recbook explain", time_command("explain", users[0], item, *flags), "s")
        add_row("recbook chat", time_command("chat", "3 comedies, no romance", "--user", users[0], *flags), "s")

        (engine_path,) = state_directory.rglob("*.engine")
        client = RecClient(engine=rb.load_engine(engine_path), llm=None, state=None)
        latencies, error_count = _time_requests(client, users)
        add_row("RecClient.recommend, median", float(np.median(latencies)), "ms", 10)

        with _run_gateway(flags, environment) as url, ThreadPoolExecutor(CLIENT_COUNT) as pool:
            latencies, sdk_error_count = _time_requests(RecommendClient(url), users)
            add_row("RecommendClient.recommend, median", float(np.median(latencies)), "ms")
            clients = [RecommendClient(url) for _ in range(CLIENT_COUNT)]
            orders = [np.random.default_rng(seed).permutation(users).tolist() for seed in range(CLIENT_COUNT)]
            client_results = list(pool.map(_time_requests, clients, orders))
        p99 = float(np.percentile([latencies for latencies, _ in client_results], 99))
        add_row(f"Gateway, {CLIENT_COUNT} clients, p99", p99, "ms", 50)
        error_count += sdk_error_count + sum(count for _, count in client_results)
        add_row(f"Gateway, {CLIENT_COUNT} clients, errors", error_count, "requests", 0, is_general_limit=True)
    return rows


def _sample_ids(data_source: str | Path, count: int) -> tuple[list[Any], Any]:
    """Return a seeded sample of `count` user ids, and the id of the most-rated item."""
    data = rb.load(data_source)
    users = np.random.default_rng(0).permutation(data.people.ids)[:count].tolist()
    return users, data.catalogue.ids.item(int(data.item_counts.argmax()))


def _prepare_bytecode_cache(directory: Path) -> dict[str, str]:
    """Fill a bytecode cache, as `pip install` does, by one run on three ratings. Return its environment."""
    environment = {"PYTHONPYCACHEPREFIX": str(directory / "python"), **os.environ, "PYTHONDONTWRITEBYTECODE": ""}
    ratings_path = directory / "tiny.csv"
    ratings_path.write_text("user,item\n1,1\n2,1\n2,2\n")
    flags = ("--data", str(ratings_path), "--state", str(directory / "tiny"), "--llm", "none")
    _run_command((*COMMAND, "recommend", "1", *flags), environment)
    return environment


def _run_command(command: Sequence[str], environment: dict[str, str]) -> None:
    process = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    if process.returncode:
        raise RuntimeError(f"A timed command failed: {process.stderr}")


def _time_requests(client: RecClient | RecommendClient, users: Sequence[Any]) -> tuple[list[float], int]:
    """Request each user's list in sequence. Return the latencies in milliseconds, and the count of failures."""
    client.recommend(users[0], remember=False)
    latencies, error_count = [], 0
    for user in users:
        start_time = time.perf_counter()
        try:
            error_count += not client.recommend(user, remember=False).items
        except InputError, ConnectionError:
            error_count += 1
        latencies.append(1000 * (time.perf_counter() - start_time))
    client.close()
    return latencies, error_count


@contextmanager
def _run_gateway(flags: Sequence[str], environment: dict[str, str]) -> Iterator[str]:
    """Run the gateway on a free loopback port, and yield its URL."""
    command, output = (*COMMAND, "serve", "--port", "0", *flags), ""
    with subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True) as server:
        log = server.stderr or ()
        with ThreadPoolExecutor(1) as log_reader:
            try:
                for line in log:
                    output += line
                    if match := re.search(r"^Serving .* at (http://\S+)", line):
                        break
                else:
                    raise RuntimeError(f"The gateway did not start: {output}")
                log_reader.submit(list, log)  # a full pipe would block the server
                yield match[1]
            finally:
                server.terminate()
