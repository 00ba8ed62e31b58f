"""Saved engines: one zip file of .npy arrays and a JSON manifest, with no pickle.

The manifest holds the format version and the engine, which `serialization` encodes.
"""

import json
import shutil
import zipfile
import zlib
from pathlib import Path
from tempfile import TemporaryDirectory
from tokenize import TokenError

from recbook.aliases import FilePath
from recbook.core.engine import Engine
from recbook.core.npy_archive import FIRST_MEMBER_NAME, LOCAL_HEADER, ArchiveFile
from recbook.core.serialization import Decoder, Encoder
from recbook.errors import InputError

FORMAT_VERSION = 2
MANIFEST = "engine.json"
# What zipfile, numpy and json raise for corrupt input. zipfile reports corrupt flags as RuntimeError.
_CORRUPTION_ERRORS = (
    zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError, RuntimeError, SyntaxError, TokenError,
)  # fmt: skip


def save_engine(engine: Engine, path: FilePath) -> None:
    """Write a temporary file and rename it to `path`, so that a failure leaves an existing file intact."""
    path = Path(path).expanduser()
    _ = engine.data  # Raises if the engine is not fitted.
    try:
        if path.exists() and not _is_replaceable(path):
            raise InputError(f"{path} exists and is not a saved engine, so it was not replaced. Choose another path.")
        path.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=path.parent) as temporary_directory:
            temporary_path = Path(temporary_directory) / "engine"
            with zipfile.ZipFile(temporary_path, "w") as archive:
                manifest = {"format": FORMAT_VERSION, "engine": Encoder(archive).encode(engine, "engine")}
                archive.writestr(MANIFEST, json.dumps(manifest), zipfile.ZIP_DEFLATED)
            if path.exists():
                shutil.copymode(path, temporary_path)
            temporary_path.replace(path)
    except OSError as error:
        raise InputError(f"Can't write {path}: {error.strerror}.") from error


def _is_replaceable(path: Path) -> bool:
    """Return whether `path` is an empty file or a saved engine, including one that is truncated."""
    if not path.is_file():
        return False
    with path.open("rb") as file:
        prefix = file.read(LOCAL_HEADER.size + len(FIRST_MEMBER_NAME))
    if not prefix or (prefix.startswith(b"PK") and prefix.endswith(FIRST_MEMBER_NAME)):
        return True
    try:
        with zipfile.ZipFile(path) as archive:
            return json.loads(archive.read(MANIFEST)).keys() >= {"format", "engine"}
    except (*_CORRUPTION_ERRORS, AttributeError):
        return False


def load_engine(path: FilePath, *, lazy: bool = False) -> Engine:
    """Load an engine that `Engine.save` wrote, and verify all checksums. The file cannot run code.

    Parameters
    ----------
    path : str or path
        The saved engine. For a user-defined engine, define or import its class first.
    lazy : bool, default False
        Whether to leave an `ease` matrix over 32 MB on disk. Its rows are then read and verified again on use. If the
        file has changed by then, the call that needs them raises `InputError`.

    Returns
    -------
    Engine
        The fitted engine, with its training data.

    Raises
    ------
    InputError
        If the file is unreadable, corrupt or of a newer format, or if the engine's class is not defined.
    """
    try:
        archive = ArchiveFile(Path(path).expanduser())
        manifest = json.loads(archive.zip_file.read(MANIFEST))
        if manifest["format"] > FORMAT_VERSION:
            raise InputError(
                f"{path} has format {manifest['format']}, and this recbook reads up to {FORMAT_VERSION}. "
                "It comes from a newer recbook: upgrade to open it."
            )
        return Decoder(archive, manifest["format"], lazy=lazy).decode(manifest["engine"])
    except InputError:
        raise
    except OSError as error:
        raise InputError(f"Can't read {path}: {error.strerror}.") from error
    except _CORRUPTION_ERRORS as error:
        raise InputError(f"{path} is truncated, damaged or not a saved engine ({error}).") from error
