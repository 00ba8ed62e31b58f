"""The exceptions of the public API, and the import of optional dependencies."""

import importlib
import sys
from types import ModuleType

PYTHON_3_14_PACKAGES = ("implicit", "outlines", "outlines_core", "surprise")  # see the markers in pyproject.toml
UV_EXTRAS = ("llm", "local")  # outlines declares Python below 3.14, which pip enforces and uv does not


class InputError(ValueError):
    """An argument, a file or a data set is invalid. This is a `ValueError`, and the base of recbook's other errors."""


class NotApplicable(InputError):
    """The data lacks what the operation needs, such as timestamps, explicit ratings or genres."""


class FitError(InputError):
    """A fit diverged, returned scores that are not finite, or needs more memory than is available."""


class MetadataUnavailableError(InputError):
    """The files that `metadata=` names are missing and cannot be downloaded, or are damaged."""


class MissingExtraError(InputError, ImportError):
    """An optional dependency is not installed."""


def import_extra(module: str, extra: str | None) -> ModuleType:
    """Import a dependency that may be absent, or raise an error that says how to install it.

    `extra` is None for a core dependency that an environment marker omits on some Python versions.
    """
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = (error.name or module).partition(".")[0]
        requirement = f"This needs {package}" + (f", from the '{extra}' extra." if extra else ".")
        if package in PYTHON_3_14_PACKAGES and sys.version_info >= (3, 15):
            remedy = f"{package} has no build for Python 3.15 or later. Install recbook on Python 3.14 to use it."
        else:
            installer = "pip install uv && python -m uv pip" if extra in UV_EXTRAS else "pip"
            remedy = f'In a clone of recbook, run: {installer} install ".{f"[{extra}]" if extra else ""}"'
        raise MissingExtraError(f"{requirement} {remedy}") from error
