"""Which preference store a data set gets, and who can read the state directory."""

import os
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.data.synthetic import generate_ratings

FIXTURES = Path(__file__).parents[2] / "fixtures"
SCHEMA_1_STORE = FIXTURES / "preferences-1/memory.sqlite"
FEEDBACK_LINE = '{"user_id": 1, "item_id": 3, "liked": true}\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    previous_umask = os.umask(0o022)
    yield
    os.umask(previous_umask)


@pytest.fixture
def frame(small_ratings):
    return small_ratings.to_frame()


@pytest.fixture(scope="module")
def other_frame():
    """Unrelated ratings with the ids of `frame`."""
    return generate_ratings(users=300, items=120, ratings=6000, seed=7).to_frame()


def create_client(data, state="state", **options):
    return RecClient(data, "popular", llm=None, state=state, **options)


def save_note(data, note="first", **options):
    create_client(data, **options).save_preference(1, "loved", [3], note=note)


def get_notes(data, **options):
    preferences = create_client(data, **options).get_preferences(1).preferences
    return [entry.note for entries in preferences.values() for entry in entries if entry.item_id == 3]


def write_csv(frame, path):
    Path(path).parent.mkdir(exist_ok=True)
    frame.to_csv(path, index=False)
    return path


def copy_schema_1_store(directory, owner=None):
    Path(directory).mkdir(parents=True)
    shutil.copy(SCHEMA_1_STORE, directory)
    with closing(sqlite3.connect(Path(directory, "memory.sqlite"))) as database, database:
        database.execute("INSERT INTO ingested VALUES ('[2, 7]')")  # as written by releases that have `owner`
    if owner:
        Path(directory, "owner").write_text(f"{owner}\n")


def test_preferences_follow_moved_sorted_and_extended_data(frame, other_frame):
    save_note(write_csv(frame[:4000], "old/ratings.csv"))
    Path("old").rename("new")
    assert get_notes("new/ratings.csv") == ["first"]
    assert get_notes(write_csv(frame.sort_values("item"), "sorted.csv")) == ["first"]
    assert get_notes(frame) == get_notes(frame.drop(columns="rating")) == ["first"]
    rb.engine("popular").fit(frame).save("saved")
    assert "first" in RecClient(engine=rb.load_engine("saved"), llm=None, state="state").get_preference_summary(1)
    assert get_notes(write_csv(other_frame, "old/ratings.csv")) == []


@pytest.mark.parametrize("source", ["frame", "same path", "ml-100k"])
def test_datasets_never_share_preferences(frame, other_frame, source):
    def load_source(ratings):
        return ratings if source == "frame" else rb.load(write_csv(ratings, f"{source}/ratings.csv"))

    save_note(load_source(frame))
    assert get_notes(load_source(other_frame)) == []
    save_note(load_source(other_frame), "second")
    Path("state/owner").unlink()
    assert (get_notes(load_source(other_frame)), get_notes(load_source(frame))) == (["second"], ["first"])


def test_clients_created_before_the_first_write_get_separate_stores(frame, other_frame):
    first, second = create_client(frame), create_client(other_frame)
    first.save_preference(1, "loved", [3], note="first")
    assert not second.get_preferences(1).preferences
    second.save_preference(1, "loved", [3], note="second")
    assert (get_notes(frame), get_notes(other_frame)) == (["first"], ["second"])


def test_dense_implicit_data_with_random_overlap_is_rejected():
    first, second = (
        pd.DataFrame(np.argwhere(np.random.default_rng(seed).random((20, 20)) < 0.85), columns=["user", "item"])
        for seed in (1, 2)
    )
    save_note(first)
    with pytest.raises(rb.InputError, match="--store"):
        create_client(second)


@pytest.mark.parametrize(("store", "expected"), [("default", ["first"]), ("excerpt", [])])
def test_ambiguous_data_is_rejected_until_store_is_named(frame, store, expected):
    save_note(frame)
    excerpt = frame[frame["user"] <= 120]
    with pytest.raises(rb.InputError, match="store='default'"):
        create_client(excerpt)
    create_client(excerpt, store=store).save_preference(2, "loved", [3])
    assert (get_notes(excerpt), get_notes(frame)) == (expected, ["first"])


@pytest.mark.parametrize("options", [{"store": "../x"}, {"store": ""}, {"store": "x", "state": None}])
def test_invalid_store_is_rejected(frame, options):
    with pytest.raises(rb.InputError, match="store"):
        create_client(frame, **options)


def test_root_feedback_requires_store_name_with_two_datasets(frame, other_frame):
    save_note(frame)
    save_note(other_frame, "second")
    Path("state/feedback.jsonl").write_text(FEEDBACK_LINE.replace("true", "false"))
    with pytest.warns(UserWarning, match="--store default"):
        assert get_notes(frame) == ["first"]
    assert get_notes(other_frame) == ["second"]
    assert list(create_client(frame, store="default").get_preferences(1).preferences) == ["disliked"]


def test_feedback_for_another_catalog_is_left_for_its_dataset(frame):
    Path("state").mkdir()
    Path("state/feedback.jsonl").write_text(FEEDBACK_LINE + FEEDBACK_LINE.replace("3", "2") * 2)
    save_note(frame)
    assert create_client(frame).state != Path("state").absolute()
    assert create_client(frame).get_preferences(1).preferences["loved"][0].source == "user"


def test_schema_1_stores_migrate_and_then_follow_their_data(frame, other_frame):
    first, second = rb.load(write_csv(frame, "a.csv")), rb.load(write_csv(other_frame, "b.csv"))
    copy_schema_1_store("state", owner=first.origin)
    copy_schema_1_store(f"state/preferences/{second.origin}")
    assert get_notes(first) == get_notes(second) == ["café 'noir'"]
    save_note(second, "second")
    assert (get_notes(frame), get_notes(other_frame)) == (["café 'noir'"], ["second"])
    assert Path("state/memory.sqlite").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize("owner", [None, "ml-100k"])
def test_schema_1_store_of_unknown_data_requires_store_name(frame, owner):
    copy_schema_1_store("state", owner)
    write_csv(frame, "ml-100k/ratings.csv")
    with pytest.raises(rb.InputError, match="--store default"):
        create_client(Path("ml-100k"))
    assert get_notes(Path("ml-100k"), store="default") == get_notes(frame) == ["café 'noir'"]


@pytest.mark.parametrize("damage", ["emptied", "zeroed", "zeroed page"])
def test_damaged_store_is_an_error_and_is_not_modified(frame, damage):
    save_note(frame)
    path = Path("state/memory.sqlite")
    content = path.read_bytes()
    damaged = {
        "emptied": b"",
        "zeroed": bytes(len(content)),
        "zeroed page": content[:8192] + bytes(4096) + content[12288:],
    }
    path.write_bytes(damaged[damage])
    for data in (frame, write_csv(frame, "moved.csv")):
        with pytest.raises(rb.InputError, match=r"memory\.sqlite"):
            create_client(data)
    assert path.read_bytes() == damaged[damage]


@pytest.mark.parametrize("state", ["state", ".", "project"])
def test_only_recbook_files_are_private_and_ignored(frame, state):
    subprocess.run(["git", "init", "-q"], check=True)
    Path("project").mkdir()
    Path("project/notes.txt").write_text("the user's own")
    modes = {path: Path(path).stat().st_mode for path in (".", "project", "project/notes.txt")}
    save_note(frame, state=state)
    status = subprocess.run(["git", "status", "--porcelain", "-uall"], capture_output=True, text=True, check=True)
    assert status.stdout == "?? project/notes.txt\n"
    assert modes == {path: Path(path).stat().st_mode for path in modes}
    private_paths = [Path(state, "memory.sqlite"), *Path().glob("state/**")]
    assert not any(path.stat().st_mode & 0o077 for path in private_paths)
