import hashlib
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

import recbook as rb

TABLE = {"UserID": ["a", "b", "a"], "movie_id": [5, 5, 2], "Rating": [4.5, 0.0, 3.0], "Timestamp": [30, 20, 10]}


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pl.LazyFrame])
def test_conventional_column_names_are_detected(frame):
    assert list(rb.load(frame(TABLE)).to_frame().to_dict("list").values()) == list(TABLE.values())


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_named_columns_round_trip(frame):
    table = frame({"who": [1, 2], "what": [3, 4], "liking": [1, 2], "time": [0.5, 0.25], "heat": [7, 8]})
    data = rb.load(table, user="who", item="what", rating="liking", variables=["time", "heat"])
    assert data.variables.tolist() == [[0.5, 7], [0.25, 8]]
    assert data.timestamp is None
    assert rb.load(data.to_frame()).fingerprint == data.fingerprint
    assert rb.load(data) is data


def test_missing_rating_column_gives_implicit_feedback():
    data = rb.load(pd.DataFrame({"user": [1], "item": [2], "liking": ["high"]}))
    assert data.rating is None
    assert "liking" in data.notes[0]
    assert rb.load(pd.DataFrame(TABLE), rating=False).rating is None


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_item_attributes_are_read_from_ratings_frame(frame):
    attributes = {
        "title": ["Fly, The (1986)", "Fly, The (1986)", "Up"],
        "genres": ["Horror|Sci-Fi", "Horror|Sci-Fi", None],
    }
    data = rb.load(frame(TABLE | attributes))
    assert data.find("the fly") == 5
    assert data.catalogue.attributes["genres"] == [(), ("Horror", "Sci-Fi")]
    assert data.catalogue.attributes["year"] == [None, 1986]


@pytest.mark.parametrize("kind", [sparse.csr_array, sparse.csc_matrix, sparse.coo_array])
def test_matrix_indices_become_ids(kind):
    data = rb.load(kind(([5.0, 0.0], ([1, 3], [2, 7])), shape=(5, 9)))
    assert data.to_frame().to_dict("list") == {"user": [1, 3], "item": [2, 7], "rating": [5, 0]}


def test_matrix_repeated_ratings_are_not_summed():
    assert rb.load(sparse.coo_array(([5, 2], ([0, 0], [1, 1])))).rating.tolist() == [2]


@pytest.mark.parametrize(
    ("source", "options", "cause"),
    [
        ("ml-100", {}, "ml-100k, ml-1m, ml-20m"),
        ("", {}, "not a file"),
        (np.eye(2), {}, "ndarray"),
        (sparse.csr_array((2, 2)), {}, "empty"),
        (sparse.eye_array(2), {"user": "u"}, "fixed layout"),
        (pd.DataFrame({"x": [1], "item": [1]}), {}, "no user column"),
        (pd.DataFrame({"uid": [1], "user_id": [1], "item": [1]}), {}, "could be any"),
        (pd.DataFrame({"user": [1], "item": [2], "liking": [5]}), {}, "rating='liking'"),
        (pd.DataFrame(TABLE), {"separator": ";"}, "is a frame"),
        (pd.DataFrame(TABLE), {"sep": ";"}, "Unknown option 'sep'.*separator"),
        (pd.DataFrame(TABLE), {"items": "no-such.csv"}, "items="),
        (pd.DataFrame(TABLE), {"rating": "stars"}, "it matches 0"),
        (pd.DataFrame(TABLE), {"user": "UserID", "item": "UserID"}, "two roles"),
    ],
)
def test_invalid_source_error_names_cause(source, options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.load(source, **options)


def test_loading_imports_neither_polars_nor_pooch():
    script = "import sys, recbook.data.loading; print({'polars', 'pooch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize("kind", [pd.DataFrame, pl.DataFrame])
def test_compact_dates_match_between_frame_and_file(kind, tmp_path):
    table = TABLE | {"Timestamp": [20240131, 20240201, 19991231]}
    pd.DataFrame(table).to_csv(tmp_path / "dated.csv", index=False)
    assert rb.load(kind(table)).timestamp[0] == 1706659200
    assert rb.load(kind(table)).fingerprint == rb.load(tmp_path / "dated.csv").fingerprint
    with pytest.raises(rb.InputError, match="20240231"):
        rb.load(kind(TABLE | {"Timestamp": [20240231, 20240201, 19991231]}))


@pytest.mark.parametrize("source", ["ml-100k", "./ml-100k", "ml-100k/u.data"])
def test_private_directory_is_not_the_published_set(source, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path / "empty"))
    (tmp_path / "ml-100k").mkdir()
    (tmp_path / "ml-100k" / "u.data").write_text("1\t2\t3\t881250949\n")
    data = rb.load(source)
    assert data.origin == hashlib.sha256(repr((str(tmp_path.resolve() / "ml-100k"), None)).encode()).hexdigest()[:12]
    assert any("other ratings than the published" in note for note in data.notes) == (source == "ml-100k")


def test_published_origin_depends_on_pairs(ml100k, tmp_path):
    frame = ml100k.to_frame()
    frame.to_parquet(tmp_path / "ml-100k.parquet")
    assert rb.load(tmp_path / "ml-100k.parquet", rating=False).origin == ml100k.origin == "ml-100k"
    frame.assign(user=944 - frame["user"]).to_parquet(tmp_path / "ml-100k.parquet")
    assert rb.load(tmp_path / "ml-100k.parquet").origin != "ml-100k"
