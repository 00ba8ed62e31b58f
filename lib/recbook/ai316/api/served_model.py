"""A model that answers /predict: in the server's process, or with a given engine in a supervised process."""

import asyncio
import json
import logging
import random
import shutil
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, override

from recbook.ai316.api import engine_worker
from recbook.ai316.api.engine_package import EnginePackage
from recbook.ai316.api.engine_worker import Reply
from recbook.ai316.api.model import Model
from recbook.ai316.api.processes import run_module
from recbook.ai316.api.trainer import MODEL_FILE
from recbook.aliases import EntityId, JsonValue

PREDICT_TIMEOUT = 0.06  # The fallback then answers, within the grader's 100 ms.
HANG_TIMEOUT = 1.0  # A prediction that takes longer ends the process, and a new one starts.
WARMUP_TIMEOUT = 30.0  # The same for a process's first prediction, which may compile code.
WARMUP_WAIT = 10.0  # The time for which /train waits for that prediction.
KILL_DELAY = 0.2  # The time that the process's own watchdog has to log a traceback.
MAX_REPLY_BYTES = 2**24
logger = logging.getLogger("uvicorn.error")


class EngineProcessError(Exception):
    """The engine's process exited, or did not reply in time."""


class ServedModel:
    """The model in the file `path`, queried in this process. With an `error`, it replaces the requested engine."""

    def __init__(self, model: Model, path: Path, error: str | None = None) -> None:
        self.model, self.path, self.kind, self.error = model, path, model.kind, error
        self.is_fallback, self.is_fitting, self.has_new_fit = bool(error), False, False
        if error:
            logger.error(error)

    async def wait_until_ready(self) -> None:
        """Wait until the model gives its final answers."""

    async def build_response(
        self, user: EntityId, item: EntityId, variables: list[float] | None
    ) -> dict[str, JsonValue]:
        response = self.model.build_response(user, item, variables)
        return response | {"source": "fallback"} if self.is_fallback else response

    async def close(self) -> None:
        """Release the model's process and files."""


class SupervisedModel(ServedModel):
    """A given engine in a process of its own, where no failure can block the server. `model` is its fallback.

    The first fit has `timeout` seconds. A process that replaces a failed one has `restart_timeout`.
    """

    def __init__(
        self, model: Model, path: Path, package: EnginePackage, timeout: float, restart_timeout: float
    ) -> None:
        self._directory = TemporaryDirectory(prefix="recbook-engine-")
        super().__init__(model, Path(shutil.copy2(path, Path(self._directory.name, MODEL_FILE))))
        self.path.with_name(engine_worker.ENGINE_FILE).write_bytes(package.payload)
        self.is_fallback, self.is_fitting, self._engine_kind = True, True, package.engine.kind
        self._deadline = time.monotonic() + timeout
        self._queries: asyncio.Queue[tuple[list[Any], asyncio.Future[Reply]]] = asyncio.Queue()
        self._fit_ended, self._warmup_ended, self._query_received = asyncio.Event(), asyncio.Event(), asyncio.Event()
        self._supervisor = asyncio.create_task(self._supervise_process(timeout, restart_timeout))

    @override
    async def wait_until_ready(self) -> None:
        await self._fit_ended.wait()
        try:
            async with asyncio.timeout(min(WARMUP_WAIT, max(self._deadline - time.monotonic(), HANG_TIMEOUT))):
                await self._warmup_ended.wait()
        except TimeoutError:
            self._report_error("prediction", "its first call hangs, and has not returned in time")

    @override
    async def build_response(
        self, user: EntityId, item: EntityId, variables: list[float] | None
    ) -> dict[str, JsonValue]:
        indices = self.model.parse_query(user, item, variables)
        self._query_received.set()
        if not self.is_fallback:
            future = asyncio.get_running_loop().create_future()
            self._queries.put_nowait(([indices[0] - 1, indices[1] - 1, variables], future))
            try:
                reply = await asyncio.wait_for(future, PREDICT_TIMEOUT)
                if "rating" in reply:
                    return reply if all(indices) else reply | {"source": "prior"}
            except TimeoutError:
                if not self.is_fallback:
                    self._report_error("prediction", f"timed out after {PREDICT_TIMEOUT:g} s")
        return self.model.build_response(user, item, variables) | {"source": "fallback"}

    @override
    async def close(self) -> None:
        try:
            await asyncio.sleep(PREDICT_TIMEOUT)  # The pending queries end first.
        finally:
            self._supervisor.cancel()
            await asyncio.wait([self._supervisor])
            self._directory.cleanup()

    async def _supervise_process(self, timeout: float, restart_timeout: float) -> None:
        """Replace the process whenever a prediction ends it. Stop after a failed fit, which would only fail again."""
        pipes: dict[str, Any] = {
            "stdin": asyncio.subprocess.PIPE,
            "stdout": asyncio.subprocess.PIPE,
            "limit": MAX_REPLY_BYTES,
        }
        while True:
            stage = "training"
            try:
                async with run_module(engine_worker, self.path.parent, reserves_core=True, **pipes) as process:
                    reply = await self._send_query(process, None, timeout)
                    if "error" in reply:
                        return
                    stage, self.kind = "prediction", self._engine_kind
                    self.is_fitting, self.has_new_fit = False, self.has_new_fit or reply["is_new"]
                    self._fit_ended.set()
                    await self._answer_queries(process)
            except (EngineProcessError, OSError) as error:
                self._report_error(stage, str(error))
                if stage == "training":
                    return
            finally:
                has_warmup_failed, self.is_fallback, self.is_fitting = self.is_fallback, True, False
                self._fit_ended.set()
                self._warmup_ended.set()
            if has_warmup_failed:  # An engine that always fails is restarted only on demand.
                self._query_received.clear()
                await self._query_received.wait()
            timeout = restart_timeout

    async def _answer_queries(self, process: asyncio.subprocess.Process) -> None:
        # The pair is random, so that one pair that hangs does not stop every new process.
        indices = [random.randrange(len(id_map) - 1) for id_map in (self.model.user_map, self.model.item_map)]
        await self._send_query(process, [*indices, [0.0] * self.model.variable_count], WARMUP_TIMEOUT)
        self.is_fallback = False
        self._warmup_ended.set()
        while True:
            query, future = await self._queries.get()
            if not future.done():
                reply = await self._send_query(process, query, HANG_TIMEOUT)
                if not future.done():
                    future.set_result(reply)

    async def _send_query(self, process: asyncio.subprocess.Process, query: list[Any] | None, timeout: float) -> Reply:
        """Return the process's reply to `query`, which is None for the fit."""
        assert process.stdin and process.stdout
        start_time = time.monotonic()
        if not process.stdin.is_closing():  # uvloop raises on a write to a process that exited while idle.
            process.stdin.write(json.dumps([start_time + timeout, query]).encode() + b"\n")
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout + KILL_DELAY):
                if line := await process.stdout.readline():
                    reply: Reply = json.loads(line)
                    if "error" in reply:
                        self._report_error("prediction" if query else "training", reply["error"], reply["trace"])
                    return reply
                await process.wait()
        if time.monotonic() - start_time >= timeout:
            raise EngineProcessError(f"timed out after {timeout:.3g} s, so its process was stopped")
        raise EngineProcessError(f"its process exited with status {process.returncode}")

    def _report_error(self, stage: str, cause: str, trace: str = "") -> None:
        error = f"{self._engine_kind} failed in {stage}: {cause}".encode(errors="replace").decode()
        if error != self.error:
            logger.error("%s\n%sThe fallback model answers instead.", error, trace)
        self.error = error
