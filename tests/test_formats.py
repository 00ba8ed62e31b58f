"""Files that previous versions wrote, from synthetic data. Every later version must open them."""

import json
import runpy
import shutil
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.models import Model
from recbook.agent.preferences.store_file import SCHEMA_VERSION
from recbook.ai316.api.model import load_model
from recbook.core.persistence import FORMAT_VERSION, MANIFEST
from recbook.core.state import get_state
from recbook.data.columns import from_columns

FIXTURES = Path(__file__).parent / "fixtures"
ENGINE_PATHS = sorted(FIXTURES.glob("engines-*/*.recbook"))
STORE_PATHS = sorted(path for path in FIXTURES.glob("preferences-*") if path.is_dir())
CUSTOM_ENGINES = runpy.run_path(FIXTURES / "custom_engines.py")  # `load_engine` finds these classes by name
parametrize_engines = pytest.mark.parametrize("path", ENGINE_PATHS, ids=lambda path: f"{path.parent.name}/{path.stem}")


def read_expected(path):
    return json.loads(path.with_suffix(".json").read_text())


def create_client(state):
    return RecClient(engine=rb.load_engine(FIXTURES / "engines-1/ease.recbook"), llm=None, state=state)


@pytest.fixture(params=STORE_PATHS, ids=lambda path: path.name)
def store_directory(request, tmp_path):
    shutil.copy(request.param.with_suffix(".json"), tmp_path / "state.json")
    return shutil.copytree(request.param, tmp_path / "state")


def test_current_formats_have_fixtures():
    assert {path.stem for path in FIXTURES.glob(f"engines-{FORMAT_VERSION}/*.recbook")} >= {*rb.engines()}
    assert FIXTURES / f"preferences-{SCHEMA_VERSION}" in STORE_PATHS


@parametrize_engines
def test_saved_engine_returns_recorded_results(path):
    engine, expected = rb.load_engine(path), read_expected(path)
    lists = engine.recommend(expected["users"], n=4)
    assert lists["item"].tolist() == expected["lists"]
    np.testing.assert_allclose(lists["score"], expected["scores"], rtol=1e-4, atol=1e-5)
    assert engine.recommend_for(expected["items"], n=4)["item"].tolist() == expected["stranger"]
    if expected["predictions"]:
        np.testing.assert_allclose(
            engine.predict(expected["users"], expected["items"]), expected["predictions"], rtol=1e-4
        )


@parametrize_engines
def test_saved_engine_returns_recorded_lists_for_low_and_high_ratings(path):
    engine, expected = rb.load_engine(path), json.loads(path.with_suffix(".calls.json").read_text())
    for call in expected["recommend_for"]:
        lists = engine.recommend_for(dict(call["history"]), n=engine.data.n_items)
        assert lists["item"].tolist() == call["items"]
        np.testing.assert_allclose(lists["score"], call["scores"], rtol=1e-4, atol=1e-4)
    if call := expected["predict"]:
        np.testing.assert_allclose(engine.predict(**call["arguments"], return_std=True), call["result"], rtol=1e-4)


@parametrize_engines
def test_saved_engine_can_be_cloned(path):
    engine = rb.load_engine(path)
    assert engine.clone_unfitted().get_params() == engine.get_params()


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("ai316-*/*.npz")), ids=lambda path: path.stem)
def test_ai316_model_returns_recorded_results(path):
    model = load_model(path)
    for call in read_expected(path):
        expected = call["answer"] | {"rating": pytest.approx(call["answer"]["rating"], rel=1e-4)}
        assert model.build_response(call["user"], call["item"]) == expected


@pytest.mark.parametrize("path", sorted(FIXTURES.glob("fusion-weights-*/*")), ids=lambda path: path.name)
def test_store_applies_fusion_weight_only_to_its_engine(path, tmp_path):
    state = shutil.copytree(path, tmp_path / "state")
    for kind, expected in ((path.name, read_expected(path.parent)[path.name]), ("knn", None)):
        engine = rb.load_engine(FIXTURES / f"engines-1/{kind}.recbook")
        assert RecClient(engine=engine, llm=Model(), state=state).weight == expected


@parametrize_engines
def test_saved_engine_can_be_updated_and_saved_again(path, tmp_path):
    engine, top_item = rb.load_engine(path), read_expected(path)["lists"][0]
    rating_count, timestamp = len(engine.data), engine.data.timestamp.max() + 1
    ratings = None if engine.data.rating is None else [5, 4]
    variables = None if engine.data.variables is None else engine.data.variables[:2]
    engine.update(from_columns([1, 999], [top_item, 998], ratings, [timestamp, timestamp], variables))
    lists = engine.recommend([1, 999], n=4)
    assert (len(engine.data), len(lists)) == (rating_count + 2, 8)
    assert top_item not in lists["item"][:4].tolist()
    engine.save(tmp_path / "updated")
    assert rb.load_engine(tmp_path / "updated").recommend([1, 999], n=4).equals(lists)


def read_manifest(path):
    with zipfile.ZipFile(path) as archive:
        return json.loads(archive.read(MANIFEST))["engine"]


def test_saved_records_keep_their_keys(small_ratings, tmp_path):
    """A renamed field of `Ratings` or `IdMap` needs an entry in `serialization._KEY_BY_ATTRIBUTE`."""
    rb.engine("popular").fit(small_ratings).save(tmp_path / "engine")
    encoded = read_manifest(tmp_path / "engine")["state"]["_ratings"]
    class_tag, _, fields = encoded["record"]
    assert class_tag == "Ratings"
    assert fields.keys() == {
        *("people", "catalogue", "user", "item", "rating", "timestamp", "variables", "name", "notes", "origin"),
        *("feedback", "is_feedback_declared", "tie_breaker", "is_chronological", "includes_unrated"),
    }
    assert dict(encoded["summaries"]["dict"]).keys() == {"layout", "item_counts", "scale", "mean", "liked_rating"}
    class_tag, _, fields = fields["people"]["record"]
    assert (class_tag, fields.keys()) == ("Roster", {"noun", "ids", "attributes"})


@pytest.mark.parametrize(
    "path", sorted(FIXTURES.glob(f"engines-{FORMAT_VERSION}/*.recbook")), ids=lambda path: path.stem
)
def test_loaded_engine_keeps_every_stored_key(path):
    assert get_state(rb.load_engine(path)).keys() == read_manifest(path)["state"].keys()


@pytest.mark.parametrize("fraction", [0, 0.01, 0.5, 0.999])
def test_truncated_engine_is_rejected(fraction, tmp_path):
    content = (FIXTURES / "engines-1/blend.recbook").read_bytes()
    (tmp_path / "truncated").write_bytes(content[: int(len(content) * fraction)])
    with pytest.raises(rb.InputError, match="truncated"):
        rb.load_engine(tmp_path / "truncated")


def test_store_returns_recorded_preferences_and_accepts_more(store_directory):
    client, expected = create_client(store_directory), read_expected(store_directory)
    assert [client.get_preferences(user).model_dump() for user in (1, 2)] == expected
    assert client.preference_store.read_weights()["a model"] == 0.25
    disliked = expected[0]["preferences"]["disliked"][0]["item_id"]
    assert disliked not in [item.item_id for item in client.recommend(1).items]
    assert client.save_preference(1, "loved", [3, 9]).added == 1
    loved = create_client(store_directory).get_preferences(1).preferences["loved"]
    assert [preference.item_id for preference in loved] == [1, 3, 9]


@pytest.mark.parametrize("fraction", [0.002, 0.1, 0.5, 0.9])
def test_truncated_store_is_rejected_and_unchanged(store_directory, fraction):
    file = store_directory / "memory.sqlite"
    truncated = file.read_bytes()[: int(file.stat().st_size * fraction)]
    file.write_bytes(truncated)
    with pytest.raises(rb.InputError, match=r"memory\.sqlite.*(malformed|not a database)"):
        create_client(store_directory).save_preference(1, "loved", [9])
    assert file.read_bytes() == truncated


def test_newer_store_is_rejected_and_unchanged(store_directory):
    file = store_directory / "memory.sqlite"
    with closing(sqlite3.connect(file)) as database:
        database.execute(f"PRAGMA user_version = {SCHEMA_VERSION + 1}")
    original = file.read_bytes()
    with pytest.raises(rb.InputError, match="newer recbook"):
        create_client(store_directory).save_preference(1, "loved", [9])
    assert file.read_bytes() == original
