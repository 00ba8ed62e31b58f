"""`Study`: a notebook's data set, and the location of its results."""

import logging
import os
import re
import shutil
import tempfile
from collections.abc import Iterable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

import recbook as rb
from recbook.data.downloads import CHECKSUMS, find_stored_dataset
from recbook.data.readers.options import parse_options
from recbook.errors import InputError
from recbook.report.page import Page
from recbook.report.result_files import DEFAULT_STUDY, PUBLIC_DATASET_SIZES, Record, find_project_root, read_page
from recbook.validation import check_choice

TOPICS = {"offline": "Offline", "agent": "The agent", "online": "Online", "ai316": "AI316", "speed": "Speed"}
TOPIC_DIRECTORIES = ("benchmarks", "online", "ai316", "timings")
REFERENCE_FINGERPRINT = "33f04d651f27e062"  # of the whole of ml-100k
LARGE_RATING_COUNT = 5_000_000
SMALL_USER_COUNT, SMALL_ITEM_COUNT = 120, 300


class Study:
    """The study of one data set: its ratings, and the pages of results that notebooks save about it.

    Parameters
    ----------
    source : str or Path, optional
        The name of a data set or the path of ratings, as in `recbook.load`. Omit it if the notebook needs no data.
    **options
        Keyword arguments of `recbook.load`. None values are ignored. For a path, the environment variable
        `RECBOOK_READ` adds more, as in "encoding=latin-1 dayfirst=true", and `RECBOOK_USERS` sets `users`.

    Attributes
    ----------
    small : bool
        Whether `RECBOOK_SMALL=1` is set. `data` is then a sample of 120 users and up to 300 items.
    root : Path
        The directory that contains `results/`: `RECBOOK_OUTPUT`, or else the project root. If `small` is true, it
        is a temporary directory with a copy of the results.
    """

    def __init__(self, source: str | Path | None = None, **options: object) -> None:
        self.source = source
        self.options: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
        self.small = os.environ.get("RECBOOK_SMALL") == "1"
        self.root = Path(os.environ.get("RECBOOK_OUTPUT") or find_project_root())
        if self.small:
            self._temporary_directory = tempfile.TemporaryDirectory(prefix="recbook-")
            results_directory, self.root = self.root / "results", Path(self._temporary_directory.name)
            if results_directory.is_dir():
                shutil.copytree(results_directory, self.root / "results")

    @cached_property
    def data(self) -> rb.Ratings:
        """The ratings, loaded on first use."""
        if self.small:
            return self._full_data.sample(users=SMALL_USER_COUNT).sample(items=SMALL_ITEM_COUNT)
        return self._full_data

    @cached_property
    def _full_data(self) -> rb.Ratings:
        if self.source is None:
            raise InputError("The study has no data set, because source is None. Create it with Study(DATA).")
        read_options: dict[str, Any] = {}
        if self.source not in PUBLIC_DATASET_SIZES:
            read_options = parse_options(os.environ.get("RECBOOK_READ", ""))
            read_options |= {"users": path} if (path := os.environ.get("RECBOOK_USERS")) else {}
        # `reproduce` logs the reader's notes once, before the first notebook.
        with patch.object(logging.getLogger("recbook"), "disabled", "RECBOOK_NOTEBOOK" in os.environ):
            return rb.load(self.source, **read_options | self.options)

    @cached_property
    def name(self) -> str:
        """The directory name under `results/`. For private data it includes the fingerprint, so it is unique."""
        if self.source is None or not self.is_private:
            return str(self.source or DEFAULT_STUDY)
        stem = re.sub(r"[^\w-]+", "-", Path(self.source).absolute().stem.lower()).strip("-")[:40] or "ratings"
        return f"own-{stem}-{self._full_data.fingerprint[:8]}"

    @property
    def large(self) -> bool:
        """Whether the data has more than five million ratings."""
        return self.source is not None and len(self.data) > LARGE_RATING_COUNT

    @property
    def is_reference(self) -> bool:
        """Whether the data is the whole of ml-100k, where published figures apply."""
        return self.source is not None and self.data.fingerprint == REFERENCE_FINGERPRINT

    @cached_property
    def is_private(self) -> bool:
        """Whether the data is not a public MovieLens set, by both name and content. Git ignores private results."""
        if self.source is None:
            return False
        if self.source not in PUBLIC_DATASET_SIZES or self.options:
            return True
        name = str(self.source)
        if name in CHECKSUMS and not find_stored_dataset(name) and not Path(name).exists():
            return False  # It will be downloaded and verified by its checksum.
        data = self._full_data
        if name == DEFAULT_STUDY:
            return data.fingerprint != REFERENCE_FINGERPRINT
        return (len(data), data.n_users, data.n_items) != PUBLIC_DATASET_SIZES[name]

    def read(self, name: str, folder: str | None = None) -> Record | None:
        """Read a saved page.

        Parameters
        ----------
        name : str
            The page's name.
        folder : str, optional
            A directory under `results/`. The default is this study's.

        Returns
        -------
        dict or None
            The page, with each value of `Page.keep` under its name. None if the page does not exist.

        Raises
        ------
        InputError
            If the file is not valid JSON.
        """
        path = self.root / "results" / (folder or self.name) / f"{name}.json"
        return read_page(path) if path.is_file() else None

    def page(
        self,
        name: str,
        *,
        title: str,
        topic: str = "offline",
        parameters: Mapping[str, object] | None = None,
        seeds: Iterable[int] = (),
        folder: str | None = None,
    ) -> Page:
        """Create a page of results.

        Parameters
        ----------
        name : str
            The stem of the page's JSON file.
        title : str
            The question that the page answers, in Markdown.
        topic : {"offline", "agent", "online", "ai316", "speed"}, default "offline"
            The section of FINDINGS.
        parameters : mapping, optional
            The parameters to record. Absolute paths and the credentials in URLs are redacted.
        seeds : iterable of int, optional
            The random seeds to record.
        folder : {"benchmarks", "online", "ai316", "timings"}, optional
            The directory under `results/`. The default is the study's name. `make check` ignores "timings".

        Returns
        -------
        Page
            An empty page. Nothing is written until `Page.save`.

        Raises
        ------
        InputError
            If `topic` or `folder` is unknown.
        """
        check_choice("topic", topic, TOPICS)
        if folder is not None:
            check_choice("folder", folder, TOPIC_DIRECTORIES)
        # The top-level topic directories belong to the default study. Other studies nest theirs.
        parts = [folder or self.name] if self.name == DEFAULT_STUDY else [self.name, folder or ""]
        path = self.root.joinpath("results", *parts, f"{name}.json")
        return Page(self, path, title=title, topic=topic, parameters=parameters or {}, seeds=list(seeds))
