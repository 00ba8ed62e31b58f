"""The engine that `graded_app` was given, in a form that another process can load."""

import functools
import hashlib
import io
import pickle
import sys
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from numbers import Real
from pathlib import Path
from types import ModuleType
from typing import Any, override

import cloudpickle

import recbook
from recbook.ai316.api.model import build_ratings
from recbook.ai316.api.request_parsing import History
from recbook.core import registry
from recbook.core.engine import Engine
from recbook.errors import InputError


class EnginePackage:
    """An unfitted engine, with a fingerprint that changes when its parameters or its source files do."""

    def __init__(self, engine: Engine | str) -> None:
        if isinstance(engine, str):
            engine = registry.engine(engine)
        if not isinstance(engine, Engine):
            raise InputError(f"engine must be a kind or an Engine instance, such as MyEngine(); got {engine!r}.")
        engine.check_predicts_ratings(build_ratings(History([0], [0], [1.0])))
        with _report_pickling_errors(engine):
            self.engine = engine.clone_unfitted()
            self.fingerprint = _compute_fingerprint(self.engine)

    @functools.cached_property
    def payload(self) -> bytes:
        """The input of `engine_worker`. It is built on first use, when the engine's module has run to its end."""
        with _report_pickling_errors(self.engine):
            return pickle.dumps((sys.path, self.fingerprint, serialize_engine(self.engine)))


@contextmanager
def _report_pickling_errors(engine: Engine) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"The {engine.kind} engine cannot be sent to its process: {error}. "
            "Create that object in learn, or as a global of a module that serve.py imports."
        ) from error


class _Pickler(cloudpickle.Pickler):
    @override
    def reducer_override(self, value: Any) -> Any:
        # pickle refers to a memoized function by name, which another process cannot resolve in `__main__`.
        if isinstance(value, functools._lru_cache_wrapper):
            return _memoize_function, (value.__wrapped__, value.cache_parameters())
        return super().reducer_override(value)


def _memoize_function(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def serialize_engine(engine: Engine) -> bytes:
    """Pickle `engine` with its class's code, so that its module is not run again, and a later edit has no effect."""
    with ExitStack() as stack, suppress(TypeError, pickle.PicklingError):
        for module in filter(None, _find_user_modules(engine)):
            cloudpickle.register_pickle_by_value(module)
            stack.callback(cloudpickle.unregister_pickle_by_value, module)
        _Pickler(file := io.BytesIO()).dump(engine)
        return file.getvalue()
    return cloudpickle.dumps(engine)  # The code uses a global such as a lock, so the process must import its module.


def _find_user_modules(engine: Engine) -> list[ModuleType | None]:
    """Return the modules outside recbook that define the engine's class and its bases; None for an unknown module."""
    names = {base.__module__ for base in type(engine).__mro__ if base is not object}
    user_names = [name for name in sorted(names) if name.partition(".")[0] not in ("recbook", *sys.stdlib_module_names)]
    return [sys.modules.get(name) for name in user_names]


def _compute_fingerprint(engine: Engine) -> str:
    """Hash the parameters, the Python files beside the class's, and the imported modules in their subdirectories."""
    source_paths = [Path(getattr(module, "__file__", None) or "") for module in _find_user_modules(engine)]
    if "<locals>" in type(engine).__qualname__ or not all(path.is_file() for path in source_paths):
        return uuid.uuid4().hex  # No file determines this class, as in a notebook, so no saved fit is reused.
    directories = {path.absolute().parent for path in source_paths}
    paths = {path for directory in directories for path in directory.glob("*.py") if path.is_file()}
    for module in list(sys.modules.values()):
        path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        if "site-packages" not in path.parts and not directories.isdisjoint(path.parents) and path.is_file():
            paths.add(path)
    # A class attribute may come from outside these files, such as from an environment variable.
    class_values = [(name, getattr(type(engine), name)) for name in dir(type(engine)) if not name.startswith("__")]
    class_scalars = [(name, value) for name, value in class_values if isinstance(value, Real | str)]
    header = f"{recbook.__version__} {engine.kind} {class_scalars}"
    digest = hashlib.sha256(header.encode() + cloudpickle.dumps(vars(engine)))
    for path in sorted(paths):
        digest.update(path.read_bytes())
    return digest.hexdigest()
