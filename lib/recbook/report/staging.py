"""`StagingArea`: a working copy of results/ and reports/, which is published only after a whole run has passed."""

import hashlib
import os
import shutil
from pathlib import Path

from recbook.report.result_files import write_atomically

OUTPUT_DIRECTORIES = ("results", "reports")


def compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def compute_file_digest(path: Path) -> str | None:
    """Hash the file's bytes. Return None if it does not exist."""
    return compute_digest(path.read_bytes()) if path.is_file() else None


def compute_file_digests(directory: Path, pattern: str = "**/*") -> dict[Path, str | None]:
    """Hash each file that matches `pattern`. The keys are relative to `directory`, and sorted."""
    paths = sorted(path for path in directory.glob(pattern) if path.is_file())
    return {path.relative_to(directory): compute_file_digest(path) for path in paths}


class StagingArea:
    """Notebooks write under `root`. A snapshot after each notebook lets an interrupted run resume."""

    def __init__(self, directory: Path, project_root: Path, target_root: Path) -> None:
        self.directory, self.root, self._target_root = directory, directory / "root", target_root
        self._target_digests: dict[Path, str | None] = {}
        shutil.rmtree(self.root, ignore_errors=True)
        self.root.mkdir(parents=True)
        for name in OUTPUT_DIRECTORIES:
            self._target_digests |= compute_file_digests(target_root, f"{name}/**/*")
            if (project_root / name).is_dir():
                shutil.copytree(project_root / name, self.root / name)
        self._initial_paths = self._list_files()
        for path in self._initial_paths:
            os.utime(self.root / path, (0, 0))  # Any other modification time marks a file that this run wrote.

    def record_target_digest(self, path: Path) -> None:
        """Record the content that `publish_files` may replace at `path`, which is relative to the target root."""
        self._target_digests[path] = compute_file_digest(self._target_root / path)

    def _list_files(self) -> set[Path]:
        return {path.relative_to(self.root) for path in self.root.rglob("*") if path.is_file()}

    def list_written_files(self) -> list[Path]:
        return sorted(path for path in self._list_files() if (self.root / path).stat().st_mtime)

    def compute_output_digest(self) -> str:
        """Hash every staged result and report, which the next notebook may read."""
        return compute_digest([compute_file_digests(self.root / name) for name in OUTPUT_DIRECTORIES])

    def save_snapshot(self, key: str) -> None:
        temporary_directory = self.directory / "partial"
        shutil.rmtree(temporary_directory, ignore_errors=True)
        shutil.copytree(self.root, temporary_directory)
        temporary_directory.rename(self.directory / key)

    def restore_snapshot(self, key: str) -> bool:
        """Replace `root` with the snapshot `key`. Return False if there is no such snapshot."""
        if not (self.directory / key).is_dir():
            return False
        shutil.rmtree(self.root)
        shutil.copytree(self.directory / key, self.root)
        return True

    def publish_files(self) -> dict[Path, Path]:
        """Apply this run's writes and deletions to the target root, then delete the staging area.

        A target that was edited or deleted during the run is kept. The result maps it to this run's version.
        """
        conflicts = {}
        for path in self.list_written_files():
            content = (self.root / path).read_bytes()
            unedited_digests = (self._target_digests.get(path), compute_digest(content))
            if compute_file_digest(self._target_root / path) not in unedited_digests:
                conflicts[path] = Path("build", "conflicts", path)
            write_atomically(self._target_root / conflicts.get(path, path), content)
        for path in self._initial_paths - self._list_files():
            if compute_file_digest(self._target_root / path) == self._target_digests.get(path):
                (self._target_root / path).unlink(missing_ok=True)
        shutil.rmtree(self.directory)
        return conflicts
