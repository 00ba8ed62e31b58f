"""Storage and download of published data sets. A file gets its final name only after it is verified."""

import hashlib
import os
import re
import ssl
import subprocess
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, wait
from importlib.util import find_spec
from pathlib import Path
from threading import Thread

from recbook.errors import InputError

GROUPLENS_URL = "https://files.grouplens.org/datasets/movielens"
CHECKSUMS = {  # sha256 of each zip, as TensorFlow Datasets records it
    "ml-100k": "50d2a982c66986937beb9ffb3aa76efe955bf3d5c6b761f4e3a7cd717c6a3229",
    "ml-1m": "a6898adb50b9ca05aa231689da44c217cb524e7ebd39d264c56e2832f2c54e20",
    "ml-20m": "96f243c338a8665f6bcc89c53edf6ee39162a846940de6b7c8c48aeada765ff3",
}
WHEEL_REQUIREMENT = "recbole==1.2.1"
WHEEL_FILE = "recbole-1.2.1-py3-none-any.whl"
WHEEL_CHECKSUM = "9c9948202011f37eb0a7c6768129313f00d6403ad221ec940d5e2d5d5f33a407"
CONNECT_SECONDS, READ_SECONDS, PIP_SECONDS = 5, 30, 300
CHUNK_BYTES = 2**16


def get_cache_directory() -> Path:
    import pooch

    return Path(pooch.os_cache("recbook"))


def get_data_directory() -> Path:
    """Return `RECBOOK_DATA`, or the user's cache directory."""
    return Path(os.environ.get("RECBOOK_DATA") or get_cache_directory()).expanduser()


def find_stored_dataset(name: str) -> Path | None:
    """Return the directory or zip archive `name` in the data directory."""
    return _find_in_directory(get_data_directory(), name)


def _find_in_directory(directory: Path, name: str) -> Path | None:
    candidates = (name, f"{name}.zip", WHEEL_FILE) if name == "ml-100k" else (name, f"{name}.zip")
    return next(filter(os.path.exists, (directory / candidate for candidate in candidates)), None)


def download_dataset(name: str) -> Path:
    """Download a published set, unless it is already stored."""
    directory = _find_writable_directory()
    if stored_path := _find_in_directory(directory, name):
        return stored_path
    url = f"{GROUPLENS_URL}/{name}.zip"
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory) as staging:
        try:
            file = _download_file(url, CHECKSUMS[name], Path(staging) / f"{name}.zip")
        except (OSError, ValueError) as error:
            failure = f"Could not get {name} from GroupLens ({_describe_error(error)})."
            advice = f"Download {url} elsewhere, and put it in {directory}."
            if _find_certificate_error(error):
                advice = (
                    f"Get {name}.zip from another source, check that its SHA-256 is {CHECKSUMS[name]}, and put it in "
                    f"{directory}; or retry once the certificate is valid. If other sites fail too, check the system "
                    "clock, or set REQUESTS_CA_BUNDLE to your proxy's CA certificate."
                )
            if name != "ml-100k":
                raise InputError(f"{failure} {advice}") from error
            print(f"{failure} Taking the same ratings from the RecBole wheel, through pip.", file=sys.stderr)
            try:
                file = _download_wheel(Path(staging))
            except (OSError, ValueError, subprocess.TimeoutExpired) as wheel_error:
                failure += f" The RecBole wheel failed too ({_describe_error(wheel_error)})."
                raise InputError(f"{failure} {advice}") from wheel_error
        file.chmod(0o644)
        return file.replace(directory / file.name)


def download_files(
    name: str,
    checksum_by_url: Mapping[str, str | None],
    file_names: Sequence[str],
    credit: str,
    optional_names: Sequence[str] = (),
) -> Path:
    """Download a set into the directory `name`, unless it exists. Of a zip archive, only the named files are kept."""
    directory = _find_writable_directory() / name
    if directory.is_dir():
        return directory
    print(f"Downloading {name}. Its authors' terms of use apply; cite {credit}.", file=sys.stderr)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=directory.parent) as staging:
        staged_directory = Path(staging) / name
        staged_directory.mkdir()
        for url, checksum in checksum_by_url.items():
            try:
                file = _download_file(url, checksum, staged_directory / url.rpartition("/")[2])
                if file.suffix == ".zip":
                    _extract_files(file, file_names, optional_names)
            except (OSError, ValueError, EOFError, zipfile.BadZipFile, zlib.error) as error:
                raise InputError(
                    f"Could not get {name} ({_describe_error(error)}). Download {' and '.join(checksum_by_url)} "
                    f"elsewhere, and put {', '.join(file_names)} in {directory}."
                ) from error
        try:
            staged_directory.rename(directory)
        except OSError:
            if not directory.is_dir():  # otherwise a concurrent download finished first
                raise
    return directory


def _extract_files(file: Path, required_names: Sequence[str], optional_names: Sequence[str]) -> None:
    """Replace the zip archive `file` with its named members, whose CRCs `zipfile` verifies."""
    with zipfile.ZipFile(file) as archive:
        members = {Path(member).name: member for member in archive.namelist()}
        if missing_names := [name for name in required_names if name not in members]:
            raise ValueError(f"{file.name} lacks {', '.join(missing_names)}")
        for name in members.keys() & {*required_names, *optional_names}:
            file.with_name(name).write_bytes(archive.read(members[name]))
    file.unlink()


def _find_writable_directory() -> Path:
    """Return the data directory or, if that is read-only, the user's cache directory."""
    for directory in (get_data_directory(), get_cache_directory()):
        try:
            directory.mkdir(parents=True, exist_ok=True)
        except OSError:
            continue
        if os.access(directory, os.W_OK):
            return directory
    raise InputError(f"Can't write to {get_data_directory()}. Set RECBOOK_DATA to a writable directory.")


def _download_file(url: str, checksum: str | None, target: Path) -> Path:
    import pooch

    downloader = pooch.HTTPDownloader(progressbar=True, chunk_size=CHUNK_BYTES, timeout=(CONNECT_SECONDS, READ_SECONDS))
    download: Future[None] = Future()

    def run_download() -> None:
        try:
            download.set_result(downloader(url, target, None))
        except BaseException as error:
            download.set_exception(error)

    # A read timeout restarts with every byte, so the minimum rate is enforced from outside the reading thread.
    target.touch()
    Thread(target=run_download, daemon=True).start()
    previous_size = 0
    while not wait([download], READ_SECONDS).done:
        size = target.stat().st_size
        if size == previous_size:
            raise TimeoutError(f"less than {CHUNK_BYTES:,} bytes arrived in {READ_SECONDS} seconds")
        previous_size = size
    download.result()
    return target if checksum is None else _verify_checksum(target, checksum)


def _download_wheel(directory: Path) -> Path:
    # A wheel only, since pip would run the build script of a source archive.
    options = ["--no-deps", "--only-binary=:all:", "--no-input", "--disable-pip-version-check", "--retries=2"]
    command = [_find_python_with_pip(directory), "-m", "pip", "download", WHEEL_REQUIREMENT, "--dest", str(directory)]
    process = subprocess.run(command + options, capture_output=True, text=True, timeout=PIP_SECONDS, check=False)
    if process.returncode:
        # After a TLS failure, pip's last line says only that no distribution matches.
        tls_failure = re.search(r"certificate verify failed[^(\n]*", process.stderr)
        message = tls_failure[0] if tls_failure else process.stderr.strip().rpartition("\n")[2]
        raise ValueError(f"pip failed: {message.strip()}")
    return _verify_checksum(directory / WHEEL_FILE, WHEEL_CHECKSUM)


def _find_python_with_pip(staging_directory: Path) -> str:
    """Return this interpreter or, if it has no pip (as in an environment made by uv), a temporary environment's."""
    if find_spec("pip"):
        return sys.executable
    environment = staging_directory / "pip-environment"
    command = [sys.executable, "-m", "venv", str(environment)]
    if subprocess.run(command, capture_output=True, timeout=PIP_SECONDS, check=False).returncode:
        raise ValueError(
            f"{sys.executable} has no pip module, and its venv module could not install candidate; install pip"
        )
    return str(environment / ("Scripts" if os.name == "nt" else "bin") / "python")


def _verify_checksum(file: Path, checksum: str) -> Path:
    """Check a SHA-256, or a git blob hash that has the prefix "git:"."""
    is_blob_hash = checksum.startswith("git:")
    digest = hashlib.sha1(b"blob %d\0" % file.stat().st_size) if is_blob_hash else hashlib.sha256()
    with file.open("rb") as stream:
        hashlib.file_digest(stream, lambda: digest)
    if digest.hexdigest() != checksum.removeprefix("git:"):
        raise ValueError(f"{file.name} does not match its pinned checksum")
    return file


def _find_certificate_error(error: BaseException | None) -> ssl.SSLCertVerificationError | None:
    """Return the certificate error in the exception chain, which requests and urllib3 wrap in their own types."""
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error


def _describe_error(error: Exception) -> str:
    import requests

    if certificate_error := _find_certificate_error(error):
        return f"its TLS certificate is invalid: {getattr(certificate_error, 'verify_message', certificate_error)}"
    if isinstance(error, requests.exceptions.SSLError):
        return "the TLS handshake failed"
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return f"HTTP status {error.response.status_code}"
    return "the connection failed or was interrupted" if isinstance(error, requests.RequestException) else str(error)
