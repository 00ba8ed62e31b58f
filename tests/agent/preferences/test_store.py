import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest

import recbook as rb
from recbook.agent import RecClient

WRITER_SCRIPT = """
import itertools, sys
import recbook as rb
from recbook.agent.preferences.store import PreferenceStore
from recbook.agent.preferences.state_directory import StateDirectory
store = PreferenceStore(StateDirectory(sys.argv[1], rb.load_engine(sys.argv[2]).data))
for item in itertools.count():
    store.save_entries(sys.argv[3], "loved", [item], "test", "")
    print(item, flush=True)
"""


def test_acknowledged_writes_survive_killed_writers(ease, tmp_path):
    ease.save(tmp_path / "engine")
    command = [sys.executable, "-c", WRITER_SCRIPT, tmp_path / "state", tmp_path / "engine"]
    writers = {user: subprocess.Popen([*command, user], stdout=subprocess.PIPE) for user in "ab"}
    acknowledged = {}
    try:
        for user, writer in writers.items():
            acknowledged[user] = {int(writer.stdout.readline()) for _ in range(15)}
            writer.kill()
            acknowledged[user] |= {*map(int, writer.communicate()[0].split())}
    finally:
        for writer in writers.values():
            writer.kill()
    store = RecClient(engine=ease, llm=None, state=tmp_path / "state").preference_store
    for user, items in acknowledged.items():
        assert items <= {entry.item for entry in store.read_entries(user)}


def test_note_survives_a_dislike_but_not_a_deletion(client):
    def get_notes():
        return {name: entries[0].note for name, entries in client.get_preferences(1).preferences.items()}

    client.save_preference(1, "loved", [3], note="first date")
    client.feedback(1, 3, liked=False)
    assert get_notes() == {"disliked": ""}
    client.feedback(1, 3, liked=True)
    assert get_notes() == {"loved": "first date"}
    client.feedback(1, 3, liked=False)
    assert client.delete_preference(1, "loved", [3]).deleted == 0
    client.feedback(1, 3, liked=True)
    assert get_notes() == {"loved": ""}


def test_deleting_a_dislike_restores_the_item(client):
    expected = client.recommend(1, remember=False).items
    client.feedback(1, expected[0].item_id, liked=False)
    assert client.delete_preference(1, "disliked", [expected[0].title]).deleted == 1
    assert client.recommend(1).items == expected
    for category, items in (("adored", [1]), ("loved", [2]), ("loved", [])):
        with pytest.raises(rb.InputError):
            client.delete_preference(1, category, items)


@pytest.mark.parametrize("feedback", ["ratings", "counts", "binary"])
def test_preferences_apply_to_each_feedback_type(small_ratings, feedback):
    client = RecClient(rb.load(small_ratings.to_frame(), feedback=feedback), llm=None, state=None)
    first, second = (item.item_id for item in client.recommend(1, k=2, remember=False).items)
    client.feedback(1, first, liked=False)
    client.feedback(1, second, liked=True)
    response = client.recommend(1, k=20)
    assert not {first, second} & {item.item_id for item in response.items}
    assert client.verify(response) == []
    explanation = client.explain(1, response.items[0].item_id)
    assert ("which you rated" in explanation.text) == (feedback == "ratings")
    means = [response.trace.evidence.mean_rating, explanation.user_mean, explanation.mean_rating]
    assert {mean is not None for mean in [*means, client.catalog(first).mean_rating]} == {feedback == "ratings"}


def test_preferences_persist_and_latest_feedback_applies(ease, tmp_path):
    first = RecClient(engine=ease, llm=None, state=tmp_path / "state")
    first.recommend(1)
    assert not (tmp_path / "state").exists()
    assert first.save_preference(1, "loved", [1, 3, 3], note="'; DROP TABLE preferences").added == 2
    first.feedback("1", 3, liked=False)
    second = RecClient(engine=ease, llm=None, state=tmp_path / "state")
    saved = second.get_preferences(1).preferences
    assert {name: [entry.item_id for entry in entries] for name, entries in saved.items()} == {
        "loved": [1],
        "disliked": [3],
    }
    assert "DROP TABLE" in second.get_preference_summary(1)


def test_invalid_save_stores_nothing(client):
    for category, items in (("adored", [1]), ("loved", [1, 2]), ("loved", [])):
        with pytest.raises(rb.InputError):
            client.save_preference(1, category, items)
    assert not client.get_preferences(1).preferences


def test_newer_schema_is_rejected(ease, tmp_path):
    with closing(sqlite3.connect(tmp_path / "memory.sqlite")) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(rb.InputError, match="newer"):
        RecClient(engine=ease, llm=None, state=tmp_path)


@pytest.mark.parametrize("row", ["guest,1,3", "2,x9,3"])
def test_preferences_survive_id_type_change(tmp_path, row):
    path = tmp_path / "ratings.csv"
    path.write_text("user,item,rating\n1,1,5\n2,2,3\n3,3,4\n")
    RecClient(path, "popular", llm=None, state=tmp_path / "state").save_preference(1, "disliked", [3])
    path.write_text(path.read_text() + row)
    listed = RecClient(tmp_path, "popular", llm=None, state=tmp_path / "state").recommend(1).items
    assert {str(item.item_id) for item in listed} - {"x9"} == {"2"}
