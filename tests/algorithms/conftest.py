from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbook as rb


@pytest.fixture(scope="session")
def convert_feedback():
    """A function that converts 1-to-5 ratings to "binary", "counts" or "signs", and leaves "ratings" unchanged."""

    def convert_ratings(ratings, feedback):
        frame = ratings.to_frame()[["user", "item", "rating"]]
        if feedback == "binary":
            return rb.load(frame[["user", "item"]])
        if feedback == "counts":
            return rb.load(frame.assign(rating=10 ** frame["rating"]), feedback="counts")
        if feedback == "signs":
            return rb.load(frame.assign(rating=np.where(frame["rating"] > 3, 1, -1)))
        return ratings

    return convert_ratings


@pytest.fixture(scope="session")
def format_1_directory():
    return Path(__file__).parents[1] / "fixtures/engines-1"


@pytest.fixture(scope="session")
def item_cycle():
    """100 item ids, in the cyclic order in which every user rates them."""
    return np.random.default_rng(0).permutation(100)


@pytest.fixture(scope="session")
def cycle_frame(item_cycle):
    """200 users. User u rates 12 consecutive items of `item_cycle` from position u, one each millisecond."""
    users, steps = np.divmod(np.arange(200 * 12), 12)
    timestamps = pd.Timestamp("2020-01-01") + pd.to_timedelta(steps, "ms")
    return pd.DataFrame({"user": users, "item": item_cycle.take(users + steps, mode="wrap"), "timestamp": timestamps})
