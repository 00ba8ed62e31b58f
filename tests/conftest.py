import os
import socket
from pathlib import Path

import pytest
from hypothesis import settings

import recbook as rb
from recbook.data.synthetic import generate_ratings
from recbook.errors import MissingExtraError

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Skip a test that reaches a neural engine without PyTorch. `make test-neural` installs it."""
    try:
        return (yield)
    except MissingExtraError as error:
        if "'neural' extra" not in str(error):
            raise
        pytest.skip("needs torch, from the 'neural' extra")


@pytest.fixture(scope="session", autouse=True)
def _refuse_metadata_download():
    """Point the download of the agent's default metadata at a loopback port that is bound and accepts nothing."""
    with socket.socket() as closed_socket, pytest.MonkeyPatch.context() as monkeypatch:
        closed_socket.bind(("127.0.0.1", 0))
        monkeypatch.setattr("recbook.data.hetrec.URL", f"http://127.0.0.1:{closed_socket.getsockname()[1]}/hetrec.zip")
        yield


@pytest.fixture(scope="session")
def create_quick_engine():
    """`rb.engine`, with few epochs for the neural kinds."""
    neural_kinds = ("transformer", "autorec", "cf-nade")
    return lambda kind, **params: rb.engine(kind, **params, **({"epochs": 3} if kind in neural_kinds else {}))


@pytest.fixture(scope="session")
def ml100k():
    if not (Path(os.environ.get("RECBOOK_DATA", "unset")) / "ml-100k").exists():
        pytest.skip("ml-100k is not under RECBOOK_DATA")
    return rb.load("ml-100k")


@pytest.fixture(scope="session")
def small_ratings():
    """Synthetic ratings with times, titles, years and genres. Users are 1 to 300, and items the odd numbers."""
    return generate_ratings(users=300, items=120, ratings=6000)
