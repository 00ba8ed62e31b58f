import json
import pickle
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

import recbook as rb
from recbook.core.npy_archive import LazyMatrix
from recbook.data.columns import from_columns

FORMAT_1_FILE = Path(__file__).parents[1] / "fixtures/engines-1/ease.recbook"


class UnserializableEngine(rb.Engine):
    def learn(self, ratings):
        self.callback = lambda: None


@pytest.fixture
def saved_path(tmp_path):
    data = from_columns(["007", "007", "é"], ["a", "b", "a"], [1.0, 2.0, 5.0], [3, 2, 1])
    rb.engine("mf").fit(data).save(tmp_path / "engine")
    return tmp_path / "engine"


def test_load_preserves_ids_and_timestamps(saved_path):
    assert rb.load_engine(saved_path).data.to_frame().iloc[0].tolist() == ["007", "a", 1.0, 3]


def test_load_rejects_truncated_file(saved_path):
    saved_path.write_bytes(saved_path.read_bytes()[:-200])
    with pytest.raises(rb.InputError, match="truncated"):
        rb.load_engine(saved_path)


def test_load_rejects_newer_format(saved_path):
    with zipfile.ZipFile(saved_path, "w") as archive:
        archive.writestr("engine.json", json.dumps({"format": 99}))
    with pytest.raises(rb.InputError, match="newer recbook"):
        rb.load_engine(saved_path)


def test_failed_save_preserves_existing_file(saved_path, small_ratings):
    expected = saved_path.read_bytes()
    with pytest.raises(rb.InputError, match="'callback'"):
        UnserializableEngine().fit(small_ratings).save(saved_path)
    assert saved_path.read_bytes() == expected
    assert list(saved_path.parent.iterdir()) == [saved_path]


@pytest.fixture(params=["format 1", "current format"])
def large_file(request, small_ratings, tmp_path, monkeypatch):
    """A saved `ease` engine, with a limit under which its matrix is lazy."""
    monkeypatch.setattr("recbook.core.npy_archive.MIN_LAZY_BYTES", 1000)
    path = tmp_path / "engine"
    if request.param == "format 1":
        shutil.copyfile(FORMAT_1_FILE, path)
    else:
        rb.engine("ease", regularization=50).fit(small_ratings).save(path)
    return path


def test_lazy_engine_matches_eager_after_save_replaces_file(large_file, small_ratings):
    engine, lazy = rb.load_engine(large_file), rb.load_engine(large_file, lazy=True)
    assert isinstance(lazy.precision, LazyMatrix)
    rb.engine("popular").fit(small_ratings).save(large_file)
    assert lazy.recommend(1).equals(engine.recommend(1))
    assert lazy.explain(1, 3).equals(engine.explain(1, 3))
    assert lazy.similar_items(3).equals(engine.similar_items(3))
    assert pickle.loads(pickle.dumps(lazy)).recommend(2).equals(engine.recommend(2))
    lazy.save(large_file)
    assert rb.load_engine(large_file).recommend(2).equals(engine.recommend(2))
    new_ratings, users = engine.recommend(1, n=1)[["user", "item"]].assign(rating=5), engine.data.people.ids
    assert lazy.update(new_ratings).recommend(users).equals(engine.update(new_ratings).recommend(users))


@pytest.mark.parametrize("lazy", [False, True])
def test_load_detects_or_ignores_changed_byte(large_file, lazy):
    original, expected = large_file.read_bytes(), rb.load_engine(large_file)
    matrix_start = original.index(expected.precision.tobytes())
    matrix_offsets = range(matrix_start, matrix_start + expected.precision.nbytes)
    # The start holds a local header and a .npy header, and the end holds the zip's central directory.
    for offset in [*range(0, 200, 7), *range(200, len(original), len(original) // 40), *range(-120, 0, 3)]:
        corrupted = bytearray(original)
        corrupted[offset] ^= 0x41
        large_file.write_bytes(corrupted)
        try:
            engine = rb.load_engine(large_file, lazy=lazy)
        except rb.InputError:
            continue
        assert offset not in matrix_offsets
        assert engine.data.fingerprint == expected.data.fingerprint
        np.testing.assert_array_equal(np.asarray(engine.precision), expected.precision)


@pytest.mark.parametrize("size_fraction", [0, 1])
def test_overwritten_file_never_changes_lists(large_file, size_fraction):
    engine, lazy = rb.load_engine(large_file), rb.load_engine(large_file, lazy=True)
    expected = engine.recommend(1)
    large_file.write_bytes(bytes(size_fraction * large_file.stat().st_size))
    assert engine.recommend(1).equals(expected)
    with pytest.raises(rb.InputError, match="changed after it was loaded"):
        lazy.recommend(1)


@pytest.mark.parametrize(
    "write_file",
    [
        lambda path: path.write_text("user,item,rating\n1,2,5\n"),
        lambda path: np.savez(path, np.arange(3)),
        lambda path: path.write_bytes(b"PK"),
    ],
)
def test_save_refuses_to_replace_other_file(write_file, small_ratings, tmp_path):
    path = tmp_path / "ratings.npz"
    write_file(path)
    original = path.read_bytes()
    with pytest.raises(rb.InputError, match="not a saved engine"):
        rb.engine("popular").fit(small_ratings).save(path)
    assert path.read_bytes() == original


@pytest.mark.parametrize("size", [0, 300, None])
def test_save_replaces_empty_truncated_or_complete_engine_and_preserves_mode(saved_path, small_ratings, size):
    saved_path.write_bytes(saved_path.read_bytes()[:size])
    saved_path.chmod(0o600)
    rb.engine("popular").fit(small_ratings).save(saved_path)
    assert (rb.load_engine(saved_path).kind, saved_path.stat().st_mode & 0o777) == ("popular", 0o600)
