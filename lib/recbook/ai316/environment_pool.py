"""The environment server's environments: one for each token, in bounded memory."""

import hashlib
import math
from collections import OrderedDict
from time import monotonic
from typing import Any

from fastapi import HTTPException

from recbook.ai316.environments import Environment, OutOfTurnError, Response

MAX_ENVIRONMENTS = 1000
MAX_POOL_BYTES = 256 * 2**20
MAX_EXPIRED_TOKENS = 10_000
IDLE_TIMEOUT = 1800.0
IDLE_TIMEOUT_WHEN_FULL = 60.0


class EnvironmentPool:
    """Create an `Environment(env, seed, **settings)` for each token, and expire the idle ones. Not thread-safe."""

    def __init__(self, env: int, seed: int | None, settings: dict[str, Any]) -> None:
        self.env, self.seed, self.settings = env, seed, settings
        environment_bytes = Environment(env, seed, **settings).estimate_bytes()  # This also validates the settings.
        self.capacity = max(1, min(MAX_ENVIRONMENTS, MAX_POOL_BYTES // environment_bytes))
        # By token hash, least recently used first: the time of the last request, and the environment.
        self._active: OrderedDict[int, tuple[float, Environment]] = OrderedDict()
        # These hold only their seed sequence, so that a token's next reset does not repeat its first.
        self._expired: OrderedDict[int, Environment] = OrderedDict()

    def reset_environment(self, token: str) -> Response:
        key = _hash_token(token)
        self._expire_idle()
        if key in self._active:
            environment = self._active[key][1]
        else:
            if len(self._active) >= self.capacity:
                self._evict_oldest()
            seed = None if self.seed is None else [self.seed, key]
            expired_environment = self._expired.pop(key, None)
            environment = expired_environment or Environment(self.env, seed, **self.settings)
        self._mark_used(key, environment)
        return environment.reset()

    def get_environment(self, token: str) -> Environment:
        key = _hash_token(token)
        self._expire_idle()
        if key not in self._active:
            raise OutOfTurnError("This user_id has no environment, or it expired while idle. Call /reset first.")
        environment = self._active[key][1]
        self._mark_used(key, environment)
        return environment

    def _mark_used(self, key: int, environment: Environment) -> None:
        self._active[key] = monotonic(), environment
        self._active.move_to_end(key)

    def _get_max_idle_time(self) -> float:
        return monotonic() - next(iter(self._active.values()))[0]

    def _expire_idle(self) -> None:
        while self._active and self._get_max_idle_time() >= IDLE_TIMEOUT:
            self._expire_oldest()

    def _evict_oldest(self) -> None:
        retry_after = math.ceil(IDLE_TIMEOUT_WHEN_FULL - self._get_max_idle_time())
        if retry_after > 0:
            detail = f"All {self.capacity:,} environments are in use. Retry in {retry_after} s."
            raise HTTPException(429, detail, {"retry-after": str(retry_after)})
        self._expire_oldest()

    def _expire_oldest(self) -> None:
        key, (_, environment) = self._active.popitem(last=False)
        environment.episode = None
        self._expired[key] = environment
        if len(self._expired) > MAX_EXPIRED_TOKENS:
            self._expired.popitem(last=False)


def _hash_token(token: str) -> int:
    return int.from_bytes(hashlib.sha256(token.encode()).digest()[:8])
