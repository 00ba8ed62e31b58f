"""Select a data set's preference store. Ids are not comparable across data sets, so two never share a store."""

import hashlib
import json
import logging
import os
import re
import sqlite3
from contextlib import closing
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from recbook.agent.feedback import FEEDBACK_FILE, matches_catalog
from recbook.agent.preferences import store_file
from recbook.agent.preferences.dataset_identity import (
    PUBLISHED_RATING_COUNTS,
    DatasetSignature,
    MatchLevel,
    compute_signature,
    get_origin,
    is_published,
    match_signature,
)
from recbook.agent.preferences.store_file import STORE_FILE
from recbook.aliases import FilePath
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.permissions import make_private_directory

ROOT_STORE = "default"

logger = logging.getLogger("recbook")


class StoreCandidate(NamedTuple):
    """A store and how well it matches the data. `hint` is logged if the store is unused but may belong to the data."""

    directory: Path
    match: MatchLevel
    has_same_origin: bool
    description: str
    hint: str | None = None

    @property
    def priority(self) -> tuple[bool, MatchLevel]:
        return self.has_same_origin, self.match


class StateDirectory:
    """The first data set to write has its store in `root`, and each later one in `root/preferences/<store>`.

    `store` names the store to use or create. By default it is selected by the content of `data`.
    """

    def __init__(self, root: FilePath, data: Ratings, store: str | None = None) -> None:
        if store is not None and not (isinstance(store, str) and re.fullmatch(r"\w[\w.%~-]{0,220}", store)):
            raise InputError(f"store must be a name of letters, digits, '.', '_' and '-'; got {store!r:.60}.")
        self.root, self.data, self.store = Path(root).expanduser().absolute(), data, store
        self._selection: tuple[list[Path], Path] | None = None
        self._is_open = False

    @cached_property
    def signature(self) -> DatasetSignature:
        return compute_signature(self.data)

    @property
    def path(self) -> Path:
        """The store's directory. Until the store is open, it changes if another client creates a store there."""
        if self.store is not None:
            return self.root if self.store == ROOT_STORE else self.root / "preferences" / self.store
        if self._selection is None or not (self._is_open or self._selection[0] == self._list_stores()):
            directories = self._list_stores()
            self._selection = directories, self._find_store(directories) or self._choose_new_directory(directories)
        return self._selection[1]

    @property
    def has_ambiguous_feedback(self) -> bool:
        """Whether the store's feedback file is the one in `root`, which other data sets use too."""
        return self.store is None and self.path == self.root and any(self.root.glob("preferences/*/*"))

    def open_database(self) -> sqlite3.Connection:
        """Open the store, creating or migrating it if necessary, and record the data's signature in it."""
        if not (self.path / STORE_FILE).exists():
            self._create_store()
        path = self.path / STORE_FILE
        database = store_file.open_store(path)
        try:
            if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
                with closing(database):
                    return store_file.copy_to_memory(database)
            make_private_directory(self.root)
            with database:
                database.execute("BEGIN IMMEDIATE")
                store_file.migrate_store(database)
                self._record_signature(database)
        except BaseException:
            database.close()
            raise
        self._is_open = True
        return database

    def _create_store(self) -> None:
        make_private_directory(self.root)
        # SQLite provides a portable lock between processes, which a crash releases.
        lock_path = self.root / f"{STORE_FILE}.lock"
        with closing(sqlite3.connect(lock_path, timeout=store_file.LOCK_TIMEOUT_SECONDS, isolation_level=None)) as lock:
            lock.execute("BEGIN EXCLUSIVE")
            self._is_open = False
            directory = self.path
            if not (directory / STORE_FILE).exists():
                directory.mkdir(mode=0o700, parents=True, exist_ok=True)
                store_file.create_store(directory / STORE_FILE, self.signature)
                if directory == self.root and not (self.root / "owner").exists():
                    (self.root / "owner").write_text(f"{self.signature.origin}\n")

    def _record_signature(self, database: sqlite3.Connection) -> None:
        """Add the signature, or update the matching one unless the data has shrunk."""
        signatures = store_file.read_signatures(database)
        matches = {row_id: match_signature(stored, self.data) for row_id, stored in signatures.items()}
        row_id = max(matches, key=matches.__getitem__, default=None)
        if row_id is not None and matches[row_id] >= MatchLevel.SAME:
            if signatures[row_id] == self.signature or len(self.data) < signatures[row_id].rating_count:
                return
            if matches[row_id] == MatchLevel.IDENTICAL and not self.data.origin:
                return  # keeps the origin of the file that a frame was read from
            database.execute("DELETE FROM datasets WHERE rowid = ?", (row_id,))
        elif signatures and self.store is None and not self._is_open:
            raise InputError(f"{self.path / STORE_FILE} was just assigned to another data set. Create a new client.")
        store_file.add_signature(database, self.signature)

    def _list_stores(self) -> list[Path]:
        return [path.parent for name in ("", "preferences/*/") for path in sorted(self.root.glob(name + STORE_FILE))]

    def _find_store(self, directories: list[Path]) -> Path | None:
        candidates, errors = [], []
        for directory in directories:
            try:
                candidates.append(self._match_store(directory))
            except InputError as error:
                if self._read_origin(directory) == get_origin(self.data):
                    raise
                errors.append(error)
        matching = [candidate for candidate in candidates if candidate.match >= MatchLevel.SAME]
        best_priority = max((candidate.priority for candidate in matching), default=None)
        best_candidates = [candidate for candidate in matching if candidate.priority == best_priority]
        if len(best_candidates) == 1:
            return best_candidates[0].directory
        if errors:  # an unreadable store may be this data's
            raise errors[0]
        ambiguous = best_candidates or [store for store in candidates if store.match == MatchLevel.AMBIGUOUS]
        if ambiguous:
            choices = "; ".join(
                f"{self._format_option(store.directory)} for {store.description}" for store in ambiguous
            )
            raise InputError(
                f"Can't tell which preferences in {self.root} belong to {self.data.name}. To use stored ones, pass "
                f"{choices}. To start empty, pass a new name as store= (--store), or another state= (--state)."
            )
        for candidate in candidates:
            if candidate.hint:
                option = self._format_option(candidate.directory)
                logger.warning("Not using %s: %s. To use them, pass %s.", candidate.description, candidate.hint, option)
        return None

    def _match_store(self, directory: Path) -> StoreCandidate:
        path, origin = directory / STORE_FILE, get_origin(self.data)
        with (
            store_file.translate_store_errors(path),
            closing(store_file.open_store(path, check_pages=False)) as database,
        ):
            signatures = store_file.read_signatures(database).values()
            if not signatures:
                return self._match_schema_1_store(directory, database)
        candidates = [
            StoreCandidate(
                directory,
                match_signature(stored, self.data),
                stored.origin == origin,
                f"the preferences of {stored.name} ({stored.rating_count:,} ratings)",
                "the file has other ratings" if stored.origin == self.data.origin else None,
            )
            for stored in signatures
        ]
        return max(candidates, key=lambda candidate: candidate.match)

    def _match_schema_1_store(self, directory: Path, database: sqlite3.Connection) -> StoreCandidate:
        """Schema 1 records only the data's origin, so the stored item ids are the only other evidence."""
        origin = self._read_origin(directory)
        items = [json.loads(item) for (item,) in database.execute("SELECT DISTINCT item FROM preferences")]
        has_known_items = 2 * sum(self.data.catalogue.get(item) >= 0 for item in items) >= len(items)
        description = f"the preferences in {directory / STORE_FILE}"
        if origin == get_origin(self.data):
            is_same = has_known_items and (origin not in PUBLISHED_RATING_COUNTS or is_published(self.data))
        elif not origin:
            is_same = has_known_items and _predates_owner_file(database)
        elif origin in PUBLISHED_RATING_COUNTS and (
            origin == self.data.name or PUBLISHED_RATING_COUNTS[origin] == len(self.data)
        ):
            is_same = False  # schema 1 gave this origin to every directory with the published set's name
        else:
            is_possible_move = has_known_items and bool(items) and origin not in PUBLISHED_RATING_COUNTS
            hint = "they were saved for another path or name" if is_possible_move else None
            return StoreCandidate(directory, MatchLevel.DIFFERENT, False, description, hint)
        match = MatchLevel.SAME if is_same else MatchLevel.AMBIGUOUS
        return StoreCandidate(directory, match, bool(origin), description)

    def _choose_new_directory(self, directories: list[Path]) -> Path:
        origin, feedback_path = get_origin(self.data), self.root / FEEDBACK_FILE
        if self.root not in directories and self._read_origin(self.root) in ("", origin):
            is_only_dataset = not directories and len(list(self.root.glob("models/*/"))) <= 1
            if not feedback_path.exists() or (is_only_dataset and matches_catalog(feedback_path, self.data)):
                return self.root
            option = self._format_option(self.root)
            logger.warning(
                "Not reading %s, which may be for another data set. To use it, pass %s.", feedback_path, option
            )
        directory = self.root / "preferences" / origin
        is_unique_origin = self.data.origin and (origin not in PUBLISHED_RATING_COUNTS or is_published(self.data))
        if directory not in directories and (is_unique_origin or (directory / FEEDBACK_FILE).exists()):
            return directory
        return directory.with_name(f"{origin}-{hashlib.sha256(repr(self.signature.sample).encode()).hexdigest()[:8]}")

    def _read_origin(self, directory: Path) -> str:
        if directory != self.root:
            return directory.name
        owner_path = self.root / "owner"
        return owner_path.read_text(errors="replace").partition("\n")[0] if owner_path.is_file() else ""

    def _format_option(self, directory: Path) -> str:
        name = ROOT_STORE if directory == self.root else directory.name
        return f"store={name!r} (--store {name})"


def _predates_owner_file(database: sqlite3.Connection) -> bool:
    """Return whether the store never had an `owner` file. Such stores ingested lines without a marker for each pair."""
    lines = [line for (line,) in database.execute("SELECT line FROM ingested")]
    return bool(lines) and not any(line.endswith("]") for line in lines)
