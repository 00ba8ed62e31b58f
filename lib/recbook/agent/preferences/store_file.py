"""The file `memory.sqlite`: its schema, creation, integrity checks and migration."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from recbook.agent.preferences.dataset_identity import DatasetSignature
from recbook.errors import InputError

STORE_FILE = "memory.sqlite"
LOCK_TIMEOUT_SECONDS = 60
SCHEMA_VERSION = 2
SCHEMA_1_TABLES = (
    "preferences (user TEXT, category TEXT, item TEXT, added_at TEXT, source TEXT, note TEXT, "
    "UNIQUE (user, category, item))",
    "ingested (line TEXT PRIMARY KEY)",
    "weights (setting TEXT PRIMARY KEY, weight REAL)",
)
SCHEMA_2_TABLES = (
    "datasets (signature TEXT)",
    "superseded_notes (user TEXT, category TEXT, item TEXT, note TEXT, UNIQUE (user, category, item))",
)


@contextmanager
def translate_store_errors(path: Path | None) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (sqlite3.Error, OSError, ValueError) as error:
        raise InputError(f"Can't use the stored preferences in {path}: {error}.") from error


def connect_in_memory() -> sqlite3.Connection:
    database = _connect_database(":memory:")
    _create_tables(database)
    return database


def create_store(path: Path, signature: DatasetSignature) -> None:
    """Create the file atomically, so that an empty one is always damaged. The caller holds the lock."""
    temporary_path = path.with_name(f"{path.name}.new")
    temporary_path.unlink(missing_ok=True)
    temporary_path.touch(0o600)
    with closing(_connect_database(temporary_path.as_uri())) as database:
        _create_tables(database)
        add_signature(database, signature)
    temporary_path.replace(path)


def open_store(path: Path, check_pages: bool = True) -> sqlite3.Connection:
    """Open an existing file without modifying it. Raise InputError if it is damaged or has a newer schema."""
    database = _connect_database(f"{path.as_uri()}?mode=rw")
    try:
        version = get_schema_version(database)
        if version > SCHEMA_VERSION:
            raise InputError(f"{path} has schema {version}, from a newer recbook. Upgrade to open it.")
        problem = None
        if version < 1:
            problem = "it is empty, or is not a preference store"
        elif path.stat().st_size % database.execute("PRAGMA page_size").fetchone()[0]:
            # SQLite notices missing pages, but reads the lost end of the last one as zeros.
            problem = "it is truncated in the middle of a page"
        elif check_pages and database.execute("PRAGMA integrity_check(1)").fetchone()[0] != "ok":
            problem = "it fails SQLite's integrity check"
        if problem:
            raise InputError(f"{path} is malformed: {problem}. Restore it from a backup, or delete it to start empty.")
    except BaseException:
        database.close()
        raise
    return database


def migrate_store(database: sqlite3.Connection) -> None:
    """Upgrade schema 1 inside the caller's transaction. No row is changed or deleted."""
    if get_schema_version(database) == SCHEMA_VERSION:
        return
    for table in SCHEMA_2_TABLES:
        database.execute(f"CREATE TABLE {table}")
    database.execute(f"PRAGMA user_version = {SCHEMA_VERSION}")


def copy_to_memory(database: sqlite3.Connection) -> sqlite3.Connection:
    """Return a migrated, read-only copy, for a file that cannot be written."""
    copy = _connect_database(":memory:")
    database.backup(copy)
    migrate_store(copy)
    copy.execute("PRAGMA query_only = ON")
    return copy


def get_schema_version(database: sqlite3.Connection) -> int:
    return int(database.execute("PRAGMA user_version").fetchone()[0])


def read_signatures(database: sqlite3.Connection) -> dict[int, DatasetSignature]:
    """Return the signatures by row id. Schema 1 has none."""
    rows = database.execute("SELECT rowid, signature FROM datasets") if get_schema_version(database) > 1 else ()
    return {row_id: DatasetSignature.model_validate_json(text) for row_id, text in rows}


def add_signature(database: sqlite3.Connection, signature: DatasetSignature) -> None:
    database.execute("INSERT INTO datasets VALUES (?)", (signature.model_dump_json(),))


def _connect_database(uri: str) -> sqlite3.Connection:
    database = sqlite3.connect(
        uri, timeout=LOCK_TIMEOUT_SECONDS, isolation_level=None, check_same_thread=False, uri=True
    )
    database.execute("PRAGMA secure_delete = ON")  # overwrites deleted notes
    return database


def _create_tables(database: sqlite3.Connection) -> None:
    with database:
        database.execute("BEGIN")
        for table in SCHEMA_1_TABLES:
            database.execute(f"CREATE TABLE {table}")
        migrate_store(database)
