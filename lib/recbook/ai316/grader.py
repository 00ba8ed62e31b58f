"""A rehearsal of the course's grading, against any implementation of the graded API."""

import gc
import time
from dataclasses import dataclass
from typing import NamedTuple

import httpx
import numpy as np
import pandas as pd
from tqdm import tqdm

from recbook.ai316.api.request_parsing import REHEARSAL_HEADER
from recbook.ai316.environments import Environment, Response, SettingValue, check_setting_names
from recbook.errors import InputError
from recbook.http.client import CONNECT_ERRORS, create_client
from recbook.validation import check_integer, check_real

MISS_PENALTY = 1000.0
TRAIN_TIMEOUT = 60.0
TRAIN_FIELDS = ("nb_users", "nb_items", "user_history", "item_history", "rating_history")


@dataclass(frozen=True, repr=False)
class Grade:
    """The result of `grade`.

    Parameters
    ----------
    per_run : DataFrame
        The columns run, MSE, missed, train (s), p99 (ms) and problem.
    """

    per_run: pd.DataFrame

    @property
    def score(self) -> float:
        """The mean of the runs' MSE, including the penalties."""
        return float(self.per_run["MSE"].mean())

    def __repr__(self) -> str:
        table = self.per_run.drop(columns="problem").round({"MSE": 4, "train (s)": 1, "p99 (ms)": 1})
        problems = [f"Run {row['run']}: {row['problem']}" for row in self.per_run.to_dict("records") if row["problem"]]
        summary = f"Score: MSE {self.score:.4f}, with {self.per_run['missed'].sum()} missed at {MISS_PENALTY:g} each"
        return "\n".join([table.to_string(index=False), *problems, summary])


class Prediction(NamedTuple):
    rating: float | None  # None without a finite rating within the timeout.
    latency: float  # In seconds.
    is_fallback: bool  # Whether recbook's API answered in place of the engine that it was given.


def request_prediction(client: httpx.Client, user: int, item: int, timeout: float) -> Prediction:
    was_gc_enabled = gc.isenabled()
    gc.disable()  # A full collection in this process can take longer than `timeout`, which is no fault of the API.
    start_time = time.perf_counter()
    try:
        response = client.get("predict", params={"user": user, "item": item}, timeout=timeout).raise_for_status()
        body = response.json()
        rating, is_fallback = check_real("rating", body["rating"], -1e100, 1e100), body.get("source") == "fallback"
    except httpx.HTTPError, ValueError, TypeError, KeyError, OverflowError:
        rating, is_fallback = None, False
    finally:
        latency = time.perf_counter() - start_time
        if was_gc_enabled:
            gc.enable()
    return Prediction(rating if latency <= timeout else None, latency, is_fallback)


def grade(
    url: str,
    *,
    runs: int = 3,
    steps: int = 1000,
    interval: float = 0.1,
    seed: int = 0,
    progress: bool = False,
    **settings: SettingValue,
) -> Grade:
    """Rehearse the course's grading: in each run, post a history of environment 1 to /train, then query /predict.

    recbook's API uses the rehearsal's models only for these queries. Any other API has its model replaced.

    Parameters
    ----------
    url : str
        The API's URL.
    runs : int, default 3
        The number of histories.
    steps : int, default 1000
        The number of queries in each run.
    interval : float, default 0.1
        The seconds between queries. A query with no valid response in that time has a squared error of 1000.
    seed : int, default 0
        The seed of the histories and the queries.
    progress : bool, default False
        Whether to show a progress bar for each run.
    **settings
        Keyword arguments of `Environment`.

    Returns
    -------
    Grade
        The MSE, the missed queries and the timings of each run.

    Raises
    ------
    InputError
        If an argument is invalid, or the connection to `url` fails.
    """
    check_integer("steps", steps)
    check_real("interval", interval, minimum=0.001)
    check_setting_names(settings)
    rows = []
    with create_client(url, TRAIN_TIMEOUT) as client:
        client.headers[REHEARSAL_HEADER] = "1"
        for run in range(1, check_integer("runs", runs) + 1):
            environment = Environment(1, [seed, run], **settings)  # type: ignore[arg-type]
            response, start_time = environment.reset(), time.perf_counter()
            problem = _request_training(client, response)
            train_seconds = time.perf_counter() - start_time
            errors, latencies, missed_count, fallback_count = [], [], 0, 0
            for _ in tqdm(range(steps), f"Run {run}", disable=not progress, mininterval=0.5):
                pair = response["next_user"], response["next_item"]
                rating, latency, is_fallback = request_prediction(client, *pair, interval)
                fallback_count += is_fallback
                response = environment.predict(rating or 0.0)
                errors.append(MISS_PENALTY if rating is None else (rating - response["rating"]) ** 2)
                latencies.append(latency)
                missed_count += rating is None
                if response["next_user"] is None:
                    break
                time.sleep(max(interval - latency, 0))
            if fallback_count and not problem:
                problem = f"The fallback model answered {fallback_count} of {len(errors)} queries. {_get_error(client)}"
            timings = {"train (s)": train_seconds, "p99 (ms)": 1000 * np.quantile(latencies, 0.99)}
            rows.append({"run": run, "MSE": np.mean(errors), "missed": missed_count, **timings, "problem": problem})
    return Grade(pd.DataFrame(rows))


def restore_model(url: str, version: int | None = None) -> str:
    """Call /restore on recbook's graded API at `url`, and return its description of the restored model."""
    with create_client(url, TRAIN_TIMEOUT) as client:
        try:
            response = client.post("restore", json={"version": version})
            if response.is_success:
                return str(response.json()["restored"])
        except (httpx.RequestError, ValueError, TypeError, KeyError) as error:
            raise InputError(f"{url} sent no valid response to /restore: {error!r}") from error
    raise InputError(f"/restore returned status {response.status_code}: {response.text[:300]!r}")


def _get_error(client: httpx.Client) -> str:
    """Return the engine's latest error from /health."""
    try:
        return f"/health reports: {client.get('health').json()['error']!r:.600}"
    except httpx.HTTPError, ValueError, TypeError, KeyError:
        return "See the server's log."


def _request_training(client: httpx.Client, history: Response) -> str:
    """Post `history` to /train. Return a description of the failure, or an empty string."""
    try:
        response = client.post("train", json={name: history[name] for name in TRAIN_FIELDS})
    except CONNECT_ERRORS as error:
        raise InputError(f"Cannot connect to {client.base_url}: {error}") from error
    except httpx.TimeoutException:
        return f"/train took longer than {TRAIN_TIMEOUT:g} s."
    except httpx.RequestError as error:
        return f"/train sent no response: {error!r}"
    return "" if response.is_success else f"/train returned status {response.status_code}: {response.text[:200]!r}"
