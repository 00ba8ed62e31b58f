"""Lazy imports of a package's public names, which keep the import of the package fast."""

import importlib
from collections.abc import Callable, Mapping
from typing import Any


def create_lazy_getattr(package: str, module_paths: Mapping[str, str]) -> Callable[[str], Any]:
    """Create a `__getattr__` for `package`, which imports each name from its submodule in `module_paths`."""

    def import_attribute(name: str) -> Any:
        if name not in module_paths:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{package}.{module_paths[name]}"), name)

    return import_attribute
