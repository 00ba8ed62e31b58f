import shutil
from pathlib import Path

import numpy as np
import pytest
from fastapi.testclient import TestClient

import recbook as rb
from recbook.ai316 import OrdinalSampler
from recbook.ai316.api.model import build_ratings, fit_engines, load_model, save_model
from recbook.ai316.api.request_parsing import History
from recbook.ai316.graded import graded_app

FIXTURES = Path(__file__).parents[1] / "fixtures"  # Written by f5ccc0c, which gave the ratings expected below.


@pytest.mark.parametrize("values", [[1, 1, 1], [1, 2, 5000]])
def test_repeated_pair_keeps_latest_rating(values):
    ratings = build_ratings(History([0, 0, 1], [0, 0, 1], values))
    assert (ratings.feedback, ratings.rating.tolist()) == ("ratings", values[1:])


@pytest.mark.parametrize("values", [[4.0], [3.0] * 300, list(np.linspace(-1e6, 1e6, 300)), [0, 1] * 150])
def test_model_of_degenerate_history_predicts_within_scale(values, tmp_path):
    indices = np.arange(len(values))
    for engine in fit_engines(build_ratings(History(list(indices // 20), list(indices % 20), values))):
        save_model(engine, tmp_path / "model.zip")
        for user in (0, 999):
            assert min(values) <= load_model(tmp_path / "model.zip").build_response(user, 0)["rating"] <= max(values)


@pytest.mark.parametrize(("name", "expected"), [("sampler-1.zip", 4.996252), ("fm-1.zip", 4.279333)])
def test_format_1_model_gives_same_rating(tmp_path, name, expected):
    with TestClient(graded_app(shutil.copy(FIXTURES / name, tmp_path))) as http:
        assert http.get("/predict?user=0&item=0").json()["rating"] == pytest.approx(expected, abs=1e-5)


def test_changed_byte_is_detected_or_harmless(tmp_path):
    original_bytes = (FIXTURES / "sampler-1.zip").read_bytes()
    expected = load_model(FIXTURES / "sampler-1.zip").build_response(0, 0)
    detected_count = 0
    for index in range(0, len(original_bytes), 37):
        changed_bytes = bytearray(original_bytes)
        changed_bytes[index] ^= 1
        (tmp_path / "model.zip").write_bytes(changed_bytes)
        try:
            assert load_model(tmp_path / "model.zip").build_response(0, 0) == expected
        except rb.InputError:
            detected_count += 1
    assert detected_count


def test_sampler_file_has_released_keys(tmp_path):
    sampler = OrdinalSampler(warmup=3, draws=2, leaps=2).fit(build_ratings(History([0, 0, 1], [0, 1, 1], [1, 3, 5])))
    save_model(sampler, tmp_path / "model.zip")
    with np.load(tmp_path / "model.zip") as actual, np.load(FIXTURES / "sampler-1.zip") as expected:
        assert sorted(actual.files) == sorted(expected.files)
        assert all(actual[key].ndim == expected[key].ndim for key in expected.files)
