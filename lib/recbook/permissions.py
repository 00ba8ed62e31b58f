"""Owner-only permissions and a `.gitignore` for directories that hold users' data."""

import glob
import os
from collections.abc import Iterable, Sequence
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

STATE_FILE_PATTERNS = ("memory.sqlite*", "owner", "ai316-model.zip*")
ENGINE_FILE_PATTERNS = ("kind", f"*.{'[0-9a-f]' * 12}.engine")
GITIGNORE_HEADER = "# Created by recbook.\n"
GITIGNORE_ALL = f"{GITIGNORE_HEADER}*\n"


def make_private_directory(directory: Path, file_names: Iterable[str] = ()) -> None:
    """Create `directory` if necessary, restrict recbook's files in it to their owner, and make git ignore them.

    A directory that contains only recbook's files loses all group and other permissions, recursively, and gets a
    `.gitignore` for everything. Any other directory, the working directory and the home directory keep their
    permissions: only recbook's files in them are restricted, and ignored unless the user has a `.gitignore` there.

    Parameters
    ----------
    directory : Path
        The directory to create or restrict. Call the function again after adding a file.
    file_names : iterable of str
        The names of the caller's files in `directory`, if they are not the defaults.
    """
    directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    directory = directory.resolve()
    patterns = [*STATE_FILE_PATTERNS, *map(glob.escape, file_names)]
    if _is_dedicated(directory, patterns):
        _restrict_directory(directory)
        return
    for pattern in patterns:
        for path in directory.glob(pattern):
            if path.is_file():
                _restrict_permissions(path)
    _write_gitignore(directory, GITIGNORE_HEADER + "".join(f"/{pattern}\n" for pattern in (".gitignore", *patterns)))
    for subdirectory in (*directory.glob("models/*/"), *directory.glob("preferences/*/")):
        if any(subdirectory.iterdir()) and _is_dedicated(subdirectory, patterns):
            _restrict_directory(subdirectory)


def _is_dedicated(directory: Path, patterns: Sequence[str]) -> bool:
    """Return whether `directory` contains nothing but recbook's files."""
    if directory == Path.home().resolve() or (directory == Path.cwd() and directory.name != ".recbook"):
        return False
    if directory.name == ".recbook" or _read_text(directory / ".gitignore") == GITIGNORE_ALL:
        return True
    recbook_patterns = (*patterns, *ENGINE_FILE_PATTERNS, "feedback.jsonl")
    return all(
        _read_text(parent / name).startswith(GITIGNORE_HEADER)
        if name == ".gitignore"
        else any(fnmatchcase(name, pattern) for pattern in recbook_patterns)
        for parent, _, names in directory.walk()
        for name in names
    )


def _restrict_directory(directory: Path) -> None:
    _write_gitignore(directory, GITIGNORE_ALL)
    for path in (directory, *directory.rglob("*")):
        _restrict_permissions(path)


def _restrict_permissions(path: Path) -> None:
    # The file may be another process's temporary file, or belong to another user or a read-only file system.
    with suppress(OSError):
        mode = path.lstat().st_mode
        if mode & 0o077 and not path.is_symlink():
            path.chmod(mode & 0o700)


def _write_gitignore(directory: Path, content: str) -> None:
    """Write `.gitignore`, unless the user has one in `directory` or the directory is read-only."""
    path = directory / ".gitignore"
    current = _read_text(path)
    is_replaceable = not os.path.lexists(path) or (current.startswith(GITIGNORE_HEADER) and content == GITIGNORE_ALL)
    if is_replaceable and current != content and os.access(directory, os.W_OK):
        path.write_text(content)


def _read_text(path: Path) -> str:
    return path.read_text(errors="replace") if path.is_file() else ""
