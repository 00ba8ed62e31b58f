"""The graded API's model file, and the numbered versions that it replaced."""

import os
import re
import shutil
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from recbook.errors import InputError
from recbook.permissions import make_private_directory

MAX_HISTORY_BYTES = 2**30
VERSION_FILE_PATTERN = re.compile(r"(\d+)\.(zip|damaged)")


class ModelStore:
    """Save to `path`, after copying the file that is there to `<path>.previous/<version>.zip`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.history_directory = path.with_name(f"{path.name}.previous")

    def save(self, source_path: Path, *, is_current_damaged: bool = False) -> None:
        """Replace the model file with a copy of `source_path`. After a failure, the model file is unchanged."""
        self.restrict_permissions()
        make_private_directory(self.history_directory)
        if self.path.exists():
            version = max(self._find_version_paths(), default=0) + 1
            extension = "damaged" if is_current_damaged else "zip"
            self._copy_atomically(self.path, self.history_directory / f"{version}.{extension}")
        self._copy_atomically(source_path, self.path)
        self._prune_history()

    def restrict_permissions(self) -> None:
        make_private_directory(self.path.parent, [self.path.name, self.history_directory.name])

    def list_versions(self) -> list[dict[str, Any]]:
        """Describe the restorable versions, oldest first."""
        return [
            {
                "version": version,
                "trained_at": datetime.fromtimestamp(path.stat().st_mtime, UTC).isoformat(timespec="seconds"),
                "bytes": path.stat().st_size,
            }
            for version, path in self._find_restorable_paths().items()
        ]

    def get_version_path(self, version: int | None) -> Path:
        """Return the file of `version`, or for None that of the most recently replaced model."""
        paths = self._find_restorable_paths()
        if not paths:
            raise InputError("There is no previous model to restore.")
        if version is not None and version not in paths:
            raise InputError(f"version must be one of {list(paths)!s:.200}; got {version}.")
        return paths[max(paths) if version is None else version]

    def _find_version_paths(self) -> dict[int, Path]:
        matches = [(VERSION_FILE_PATTERN.fullmatch(path.name), path) for path in self.history_directory.glob("*")]
        return dict(sorted((int(match[1]), path) for match, path in matches if match))

    def _find_restorable_paths(self) -> dict[int, Path]:
        return {version: path for version, path in self._find_version_paths().items() if path.suffix == ".zip"}

    def _prune_history(self) -> None:
        """Delete the oldest versions beyond `MAX_HISTORY_BYTES`, except the first, the last and damaged files."""
        paths = list(self._find_restorable_paths().values())
        total_bytes = sum(path.stat().st_size for path in paths)
        for path in paths[1:-1]:
            if total_bytes <= MAX_HISTORY_BYTES:
                break
            total_bytes -= path.stat().st_size
            path.unlink()

    def _copy_atomically(self, source_path: Path, target_path: Path) -> None:
        with TemporaryDirectory(dir=self.history_directory) as temporary_directory:
            temporary_path = Path(shutil.copy2(source_path, temporary_directory))
            temporary_path.chmod(0o600)
            with temporary_path.open("r+b") as file:
                os.fsync(file.fileno())
            temporary_path.replace(target_path)
