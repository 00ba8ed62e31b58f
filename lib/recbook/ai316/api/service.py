"""The graded API's state: training, saving, restoring and replacing the served model."""

import asyncio
import json
import time
import zipfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from fastapi import HTTPException

from recbook.ai316.api import trainer
from recbook.ai316.api.engine_package import EnginePackage
from recbook.ai316.api.engine_worker import FITTED_PREFIX
from recbook.ai316.api.model import load_model
from recbook.ai316.api.model_store import ModelStore
from recbook.ai316.api.processes import run_module
from recbook.ai316.api.served_model import ServedModel, SupervisedModel, logger
from recbook.core.persistence import MANIFEST
from recbook.errors import InputError

STARTUP_WAIT = 15.0  # After it the port opens, and the fallback answers until the given engine is ready.


class ModelService:
    """The served model. Training builds a new one in a subprocess, and one assignment replaces it."""

    def __init__(self, path: Path, deadline: float, package: EnginePackage | None) -> None:
        self.store, self.deadline, self.package, self.lock = ModelStore(path), deadline, package, asyncio.Lock()
        self.model: ServedModel | None = None
        self.rehearsal_model: ServedModel | None = None  # Answers only requests with REHEARSAL_HEADER. Never saved.
        self.is_file_damaged = False

    @asynccontextmanager
    async def serve_saved_model(self) -> AsyncIterator[None]:
        """Load the model file on entry, and stop every process on exit."""
        try:
            self.store.path.lstat()  # Unlike `exists`, this reports a directory that cannot be read.
            with suppress(OSError):
                self.store.restrict_permissions()
            self.model = await self._open_model(self.store.path, self.deadline)
        except FileNotFoundError, NotADirectoryError:
            pass
        except (InputError, OSError) as error:
            self.is_file_damaged = True
            logger.error("%s /health fails until /train or /restore succeeds.", error)
        save_task = asyncio.create_task(self._save_new_fit(self.model))
        try:
            await asyncio.wait([save_task], timeout=STARTUP_WAIT)
            yield
        finally:
            save_task.cancel()
            await asyncio.wait([save_task])
            await asyncio.gather(*(model.close() for model in (self.model, self.rehearsal_model) if model))

    def get_status(self, is_rehearsal: bool) -> dict[str, Any]:
        """Return the body of the response to /health. `error` is preferably that of the caller's model."""
        is_training = self.lock.locked() or bool(self.model and self.model.is_fitting)
        models = (self.rehearsal_model, self.model) if is_rehearsal else (self.model, self.rehearsal_model)
        errors = [model.error for model in models if model and model.error]
        return {"trained": self.model is not None, "training": is_training} | ({"error": errors[0]} if errors else {})

    async def train_model(self, directory: Path, is_rehearsal: bool) -> dict[str, Any]:
        """Train on the request that is stored in `directory`, and serve the new model."""
        async with self.lock:
            start_time = time.monotonic()
            is_finished = await self._run_trainer(directory)
            remaining_time = max(start_time + self.deadline - time.monotonic(), 0)
            model = await self._open_model(directory / trainer.MODEL_FILE, remaining_time)
            async with self._replace_model(model, is_rehearsal):
                is_saved = not is_rehearsal and await self._save_model(model.path)
        is_finished = model.has_new_fit if self.package else is_finished
        report = {"engine": model.kind, "seconds": time.monotonic() - start_time, "finished": is_finished}
        return report | {"saved": is_saved} | ({"error": model.error} if model.error else {})

    async def restore_model(self, version: int | None) -> dict[str, Any]:
        """Serve and save a replaced model."""
        async with self.lock:
            version_path = self.store.get_version_path(version)
            model = await self._open_model(version_path, self.deadline)
            async with self._replace_model(model):
                if not await self._save_model(model.path):
                    raise HTTPException(507, "The model file cannot be written. The current model is unchanged.")
        return {"restored": f"version {version_path.stem}"}

    async def _open_model(self, path: Path, timeout: float) -> ServedModel:
        model = await asyncio.to_thread(load_model, path)
        with zipfile.ZipFile(path) as archive:
            names = archive.namelist()
        if self.package and MANIFEST in names:
            return SupervisedModel(model, path, self.package, timeout, self.deadline)
        # The sampler's file has no ratings to fit a given engine to.
        is_other_engine = self.package or any(name.startswith(FITTED_PREFIX) for name in names)
        error = "The saved model was trained for another engine. Call /train." if is_other_engine else None
        return ServedModel(model, path, error)

    @asynccontextmanager
    async def _replace_model(self, model: ServedModel, is_rehearsal: bool = False) -> AsyncIterator[None]:
        """Wait until `model` is ready, and serve it unless the block raises. Close the model that is not served."""
        unused_model: ServedModel | None = model
        try:
            await model.wait_until_ready()
            yield
            if is_rehearsal:
                unused_model, self.rehearsal_model = self.rehearsal_model, model
            else:
                unused_model, self.model = self.model, model
                if self.rehearsal_model:
                    self.rehearsal_model.error = None
        finally:
            if unused_model:
                await unused_model.close()

    async def _save_new_fit(self, model: ServedModel | None) -> None:
        """Save the start-up model if its engine had to be fitted again, and it is still served."""
        if model:
            await model.wait_until_ready()
            async with self.lock:
                if model.has_new_fit and model is self.model:
                    await self._save_model(model.path)

    async def _run_trainer(self, directory: Path) -> bool:
        """Write a model to `directory`, or raise. Return whether the trainer finished before the deadline."""
        if self.package:
            (directory / trainer.FALLBACK_ONLY_FILE).touch()
        async with run_module(trainer, directory, reserves_core=self.package is not None) as process:
            with suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), self.deadline)
            is_timed_out = process.returncode is None
        if (directory / trainer.REPORT_FILE).exists():
            report = json.loads((directory / trainer.REPORT_FILE).read_bytes())
            if report["status"] != 200:
                raise HTTPException(report["status"], report["detail"])
            return True
        if is_timed_out and (directory / trainer.MODEL_FILE).exists():
            return False
        cause = f"timed out after {self.deadline:g} s" if is_timed_out else f"exited with status {process.returncode}"
        raise HTTPException(503, f"The training process {cause}. The current model is unchanged.")

    async def _save_model(self, source_path: Path) -> bool:
        save_task = asyncio.create_task(
            asyncio.to_thread(self.store.save, source_path, is_current_damaged=self.is_file_damaged)
        )
        try:
            await asyncio.shield(save_task)
        except OSError as error:
            logger.warning("Can't write %s (%s), so a restart will lose this model.", self.store.path, error)
            return False
        finally:
            await asyncio.wait([save_task])  # At shutdown, let the thread finish and remove its temporary files.
        self.is_file_damaged = False
        return True
