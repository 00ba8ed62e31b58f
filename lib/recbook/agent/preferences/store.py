"""Persistent user preferences and fusion weights, in SQLite."""

import json
import re
import sqlite3
import threading
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from recbook.agent.preferences.state_directory import StateDirectory
from recbook.agent.preferences.store_file import STORE_FILE, connect_in_memory, translate_store_errors
from recbook.agent.schemas import Id
from recbook.errors import InputError

WHERE_KEY = "WHERE user = ? AND category = ? AND item = ?"
CATEGORIES = ("loved", "disliked", "comfort", "discovery", "mood:<name>", "context:<name>", "genre:<name>")


class NewFeedbackError(Exception):
    """`ingest_feedback` found new lines, and `allow_new` was False."""


class PreferenceEntry(NamedTuple):
    category: str
    item: Id
    added_at: str
    source: str
    note: str


def parse_category(text: object) -> str:
    name = text.strip().lower() if isinstance(text, str) else ""
    if not re.fullmatch(r"loved|disliked|comfort|discovery|(?:mood|context|genre):\w[\w '&-]{0,59}", name):
        raise InputError(f"Unknown category {text!r:.80}. Choose from: {', '.join(CATEGORIES)}.")
    return name


class PreferenceStore:
    """A write returns only once it is on disk. The file is created at the first write, unless `directory` is None."""

    def __init__(self, directory: StateDirectory | None) -> None:
        self.directory, self._lock = directory, threading.Lock()
        self._database: sqlite3.Connection | None = None

    @property
    def path(self) -> Path | None:
        return self.directory.path / STORE_FILE if self.directory else None

    @contextmanager
    def _open_transaction(self, begin_statement: str) -> Iterator[sqlite3.Connection]:
        with self._lock, translate_store_errors(self.path):
            if self._database is None:
                self._database = self.directory.open_database() if self.directory else connect_in_memory()
            with self._database as database:
                database.execute(begin_statement)
                yield database

    def _has_database(self) -> bool:
        return self._database is not None or bool(self.path and self.path.exists())

    def _fetch_rows(self, query: str, *parameters: str) -> list[tuple]:
        if not self._has_database():
            return []
        with self._open_transaction("BEGIN") as database:
            return database.execute(query, parameters).fetchall()

    def read_entries(self, user: Id) -> list[PreferenceEntry]:
        """Return the user's entries, oldest first."""
        query = "SELECT category, item, added_at, source, note FROM preferences WHERE user = ? ORDER BY rowid"
        rows = self._fetch_rows(query, _serialize_id(user))
        with translate_store_errors(self.path):
            return [PreferenceEntry(category, json.loads(item), *fields) for category, item, *fields in rows]

    def save_entries(self, user: Id, category: str, items: Sequence[Id], source: str, note: str) -> int:
        """Store `items` under `category`, and return the number of new entries."""
        with self._open_transaction("BEGIN IMMEDIATE") as database:
            return sum(_save_entry(database, user, category, item, source, note) for item in items)

    def delete_entries(self, user: Id, category: str, items: Sequence[Id]) -> int:
        """Delete the entries and their notes, and return the number of entries deleted."""
        if not self._has_database():
            return 0
        keys = [(_serialize_id(user), category, _serialize_id(item)) for item in items]
        with self._open_transaction("BEGIN IMMEDIATE") as database:
            database.executemany(f"DELETE FROM superseded_notes {WHERE_KEY}", keys)
            return database.executemany(f"DELETE FROM preferences {WHERE_KEY}", keys).rowcount

    def ingest_feedback(self, file_name: str, feedback: Mapping[tuple[Id, Id], Sequence[bool]], allow_new: bool) -> int:
        """Store a file's values of `liked` by (user, item) in one transaction, and return the number of new lines.

        A pair's last value is saved if the file has a new line for the pair, or had another last value at the previous
        read. So a file can be extended, edited or replaced, and rereading it never overwrites later feedback.
        """
        added_count = 0
        with self._open_transaction("BEGIN IMMEDIATE") as database:

            def insert_marker(key: str) -> int:
                return database.execute("INSERT OR IGNORE INTO ingested VALUES (?)", (key,)).rowcount

            for pair, values in feedback.items():
                user, item = map(_normalize_id, pair)
                new_count = sum(
                    insert_marker(f"{json.dumps([user, item, liked])}{occurrence}")
                    for liked, count in Counter(values).items()
                    for occurrence in range(1, count + 1)
                )
                liked = values[-1]
                opposite_marker = json.dumps([file_name, user, item, not liked])
                database.execute("DELETE FROM ingested WHERE line = ?", (opposite_marker,))
                is_new_pair = insert_marker(json.dumps([user, item]))
                has_new_last_value = insert_marker(json.dumps([file_name, user, item, liked]))
                if new_count or (has_new_last_value and not is_new_pair):
                    has_changed = _save_entry(database, user, "loved" if liked else "disliked", item, "feedback", "")
                    added_count += new_count or has_changed
            if added_count and not allow_new:
                raise NewFeedbackError  # rolls back the transaction
        return added_count

    def read_weights(self) -> dict[str, float]:
        """Return the weights by key, oldest first."""
        return dict(self._fetch_rows("SELECT setting, weight FROM weights ORDER BY rowid"))

    def save_weight(self, key: str, weight: float) -> None:
        with self._open_transaction("BEGIN IMMEDIATE") as database:
            database.execute("INSERT OR REPLACE INTO weights VALUES (?, ?)", (key, weight))

    def close(self) -> None:
        with self._lock:
            if self._database:
                self._database.close()
            self._database = None


def _normalize_id(entity_id: Id) -> Id:
    """Store 7 and "7" alike, since one new id can change a file's ids from integers to strings."""
    return int(entity_id) if re.fullmatch(r"0|-?[1-9][0-9]{0,18}", str(entity_id)) else entity_id


def _serialize_id(entity_id: Id) -> str:
    return json.dumps(_normalize_id(entity_id))


def _save_entry(database: sqlite3.Connection, user: Id, category: str, item: Id, source: str, note: str) -> bool:
    """Insert an entry or update its note. "loved" and "disliked" replace each other, and their notes are kept."""
    key = _serialize_id(user), category, _serialize_id(item)
    if opposite := {"loved": "disliked", "disliked": "loved"}.get(category):
        opposite_key = key[0], opposite, key[2]
        note_query = f"SELECT user, category, item, note FROM preferences {WHERE_KEY} AND note != ''"
        database.execute(f"INSERT OR REPLACE INTO superseded_notes {note_query}", opposite_key)
        database.execute(f"DELETE FROM preferences {WHERE_KEY}", opposite_key)
        for (superseded_note,) in database.execute(f"SELECT note FROM superseded_notes {WHERE_KEY}", key).fetchall():
            note = note or superseded_note
        database.execute(f"DELETE FROM superseded_notes {WHERE_KEY}", key)
    if note:
        database.execute(f"UPDATE preferences SET note = ? {WHERE_KEY}", (note, *key))
    row = (*key, datetime.now(UTC).isoformat(timespec="seconds"), source, note)
    return bool(database.execute("INSERT OR IGNORE INTO preferences VALUES (?, ?, ?, ?, ?, ?)", row).rowcount)
