"""The process that fits and queries a given engine: `python -m recbook.ai316.api.engine_worker DIRECTORY`.

It reads one JSON query from each line of its input, and writes one JSON reply. The first reply reports the fit.

The model file is a saved fallback engine, which holds the ratings, with the extra member `fitted/<fingerprint>`. That
member is the saved fit of the given engine, or is empty if saving would alter the engine.
"""

import faulthandler
import json
import os
import pickle
import sys
import time
import traceback
import zipfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from recbook.ai316.api.engine_package import serialize_engine
from recbook.ai316.api.trainer import MODEL_FILE
from recbook.aliases import FilePath
from recbook.core.cloning import get_uncached_attributes
from recbook.core.engine import Engine
from recbook.core.persistence import load_engine
from recbook.errors import FitError

ENGINE_FILE = "engine.pickle"
FITTED_PREFIX = "fitted/"
MAX_ERROR_LENGTH = 500

type Reply = dict[str, Any]


class EngineWorker:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def prepare_engine(self) -> Reply:
        """Load the saved fit if this version of the engine wrote it. Otherwise fit it to the saved ratings.

        The reply's `is_new` is whether the model file changed.
        """
        sys.path[:], fingerprint, pickled_engine = pickle.loads((self.directory / ENGINE_FILE).read_bytes())
        template: Engine = pickle.loads(pickled_engine)
        with zipfile.ZipFile(self.directory / MODEL_FILE) as archive:
            is_known_version = FITTED_PREFIX + fingerprint in archive.namelist()
            with suppress(Exception):
                self.engine = _load_fit(archive.extract(FITTED_PREFIX + fingerprint, self.directory), template)
                return {"is_new": False}
        fallback, initial_bytes = load_engine(self.directory / MODEL_FILE), serialize_engine(template)
        self.engine = template.clone_unfitted().fit(fallback.data.compact())  # Without `COLD_START_ID`.
        saved_bytes = b""
        with suppress(Exception):
            if serialize_engine(template) == initial_bytes:  # Otherwise `learn` changed a global or a class attribute.
                saved_bytes = self._save_engine()
        if is_known_version and not saved_bytes:
            return {"is_new": False}
        fallback.save(self.directory / "model.partial")
        with zipfile.ZipFile(self.directory / "model.partial", "a") as archive:
            archive.writestr(FITTED_PREFIX + fingerprint, saved_bytes)
        (self.directory / "model.partial").replace(self.directory / MODEL_FILE)
        return {"is_new": True}

    def _save_engine(self) -> bytes:
        path = self.directory / "fitted.zip"
        self.engine.save(path)
        is_preserved = self.engine.is_built_in or _has_same_types(self.engine, _load_fit(path, self.engine))
        return path.read_bytes() if is_preserved else b""

    def predict_rating(self, user_index: int, item_index: int, variables: list[float] | None) -> Reply:
        """Predict one rating. An unknown id has the index -1."""
        indices = np.array([user_index]), np.array([item_index])
        if min(user_index, item_index) >= 0:
            ratings = self.engine.predict_by_index(*indices, None, np.array([variables], float) if variables else None)
        else:
            ratings = self.engine.clip_to_scale(self.engine.score_unknown_pairs(*indices))
        rating = float(np.asarray(ratings).item())
        if not np.isfinite(rating):
            raise FitError("score_unknown_pairs returned NaN.")
        return {"rating": rating}


def _load_fit(path: FilePath, template: Engine) -> Engine:
    engine = load_engine(path)
    engine.__class__ = type(template)  # `load_engine` finds a class by its name, which may be ambiguous.
    return engine


def _has_same_types(original: Any, loaded: Any) -> bool:
    """Return whether saving preserved every type. It converts a `defaultdict` to a `dict`, for example."""
    if type(original.item() if isinstance(original, np.generic) else original) is not type(loaded):
        return False
    if isinstance(original, Engine):
        original, loaded = get_uncached_attributes(type(original), vars(original)), vars(loaded)
    if isinstance(original, dict):
        return all(_has_same_types(value, loaded[key]) for key, value in original.items())
    return not isinstance(original, list | tuple) or all(map(_has_same_types, original, loaded, strict=True))


def run_worker(directory: Path) -> None:
    # The pipes get private descriptors, so that `print` in the engine goes to the log and `input` reads nothing.
    queries, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb", buffering=0)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send_reply(function: Callable[[], Reply], deadline: float) -> None:
        # This watchdog needs no GIL. It logs the line that hangs, and ends the process even if the server is gone.
        faulthandler.dump_traceback_later(max(deadline - time.monotonic(), 0.001), exit=True)
        try:
            reply = function()
        except BaseException as error:
            reply = {"error": f"{type(error).__name__}: {error}"[:MAX_ERROR_LENGTH], "trace": traceback.format_exc()}
        replies.write(json.dumps(reply).encode() + b"\n")
        faulthandler.cancel_dump_traceback_later()

    worker = EngineWorker(directory)
    for line in queries:
        deadline, query = json.loads(line)  # All processes share the clock of `time.monotonic`.
        send_reply(worker.prepare_engine if query is None else partial(worker.predict_rating, *query), deadline)


if __name__ == "__main__":
    run_worker(Path(sys.argv[1]))
