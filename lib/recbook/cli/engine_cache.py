"""The cache of fitted engines. File names hash every input of the fit, so an engine never serves other data."""

import hashlib
import logging
import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import recbook as rb
from recbook.agent.client import RecClient
from recbook.agent.models import open_model
from recbook.core.registry import KINDS
from recbook.data.datasets import DATASETS
from recbook.data.downloads import CHECKSUMS
from recbook.data.hetrec import COLUMNS_BY_FILE, locate_hetrec
from recbook.data.loading import locate_source
from recbook.errors import InputError
from recbook.permissions import make_private_directory
from recbook.validation import check_choice

DEFAULT_KIND = "ease"
# A reader may open these files.
SIDECAR_FILE_NAME = re.compile(r"u\.|ratings|movies|items|users|ml-100k|.*\.(inter|item|user)$", re.IGNORECASE)
BENCHMARK_FILE_NAMES = {name for dataset in DATASETS.values() for name in (dataset.ratings_file, dataset.item_file)}

logger = logging.getLogger("recbook")


def _compute_digest(*values: object) -> str:
    return hashlib.sha256(repr(values).encode(errors="replace")).hexdigest()[:12]


@dataclass
class EngineCache:
    """One data source with its reader options, and the engines that `state_directory` stores for it."""

    source: str
    state_directory: Path
    items_path: Path | None
    reader_options: Mapping[str, Any]
    users_path: Path | None = None

    @cached_property
    def _source_path(self) -> Path:
        return locate_source(self.source)[0]

    @cached_property
    def _directory(self) -> Path:
        name = self.source if self.source in CHECKSUMS else _compute_digest(str(self._source_path.resolve()))
        return self.state_directory / "models" / name

    @cached_property
    def _data_digest(self) -> str:
        """A hash of the metadata of every file that the reader may open, the reader options and recbook's version."""
        source, items = self._source_path, self.items_path
        nearby_paths = [*source.glob("*"), *source.glob("*/*")] if source.is_dir() else source.parent.glob("*")
        sidecar_paths = sorted(
            path for path in nearby_paths if SIDECAR_FILE_NAME.match(path.name) or path.name in BENCHMARK_FILE_NAMES
        )
        paths = [source, items, self.users_path, *sidecar_paths]
        if metadata := self.reader_options.get("metadata"):
            metadata_path = locate_hetrec(metadata)
            paths += metadata_path, *(metadata_path / name for name in COLUMNS_BY_FILE)
        stats = [(path.resolve(), path.stat()) for path in paths if path and path.is_file()]
        stamps = [(str(path), stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns) for path, stat in stats]
        options = sorted(self.reader_options.items())
        options += [("users", str(self.users_path.resolve()))] if self.users_path else []
        return _compute_digest(stamps, str(items and items.resolve()), options, rb.__version__)

    @property
    def default_kind(self) -> str:
        """The kind of the last `recbook train` on this source."""
        path = self._directory / "kind"
        kind = path.read_text(errors="replace").strip() if path.is_file() else DEFAULT_KIND
        if kind not in KINDS:
            raise InputError(f"{path} must contain an engine kind; got {kind!r}. Run `recbook train --cf KIND` again.")
        return kind

    def load_ratings(self) -> rb.Ratings:
        return rb.load(self.source, items=self.items_path, users=self.users_path, **self.reader_options)

    def get_engine_path(self, kind: str) -> Path:
        check_choice("engine", kind, KINDS)
        return self._directory / f"{kind}.{self._data_digest}.engine"

    def train_default_engine(self, kind: str) -> rb.Engine:
        """Fit and save an engine, and make its kind the default."""
        engine = self._train_engine(kind)
        (self._directory / "kind").write_text(kind)
        make_private_directory(self.state_directory)
        return engine

    def _train_engine(self, kind: str) -> rb.Engine:
        path = self.get_engine_path(kind)  # Hash first, so that a change to the data during the fit invalidates it.
        engine = rb.engine(kind).fit(self.load_ratings())
        make_private_directory(self.state_directory)
        self._directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.unlink(missing_ok=True)  # `save` refuses to replace a damaged file.
        engine.save(path)
        for stale_path in set(self._directory.glob(f"{kind}.*.engine")) - {path}:
            stale_path.unlink(missing_ok=True)
        make_private_directory(self.state_directory)
        return engine

    def _load_or_train_engine(self, kind: str) -> rb.Engine:
        path = self.get_engine_path(kind)
        if not path.is_file():
            is_stale = any(self._directory.glob(f"{kind}.*.engine"))
            reason = "The data or its options have changed" if is_stale else "Nothing is trained yet"
            logger.warning("%s: training %s on %s, to save in %s.", reason, kind, self.source, self.state_directory)
            return self._train_engine(kind)
        make_private_directory(self.state_directory)
        try:
            engine = rb.load_engine(path, lazy=True)
            if engine.kind != kind:
                raise InputError(f"{path} contains a {engine.kind} engine; expected {kind}.")
        except InputError as error:
            logger.warning("%s Training it again.", error)
            return self._train_engine(kind)
        if engine.data.origin not in CHECKSUMS:
            for note in engine.data.notes:
                logger.warning("%s: %s", engine.data.name, note)
        return engine

    def create_client(self, kind: str | None, llm: str, store: str | None) -> RecClient:
        """Create a client for the cached engine, which is trained first if it is missing, stale or damaged."""
        model = open_model(llm)
        if model and model.endpoint:
            logger.warning("Sending requests, liked titles and notes to the model server at %s.", model.endpoint)
        engine = self._load_or_train_engine(kind or self.default_kind)
        return RecClient(engine=engine, llm=model, state=self.state_directory, store=store)
