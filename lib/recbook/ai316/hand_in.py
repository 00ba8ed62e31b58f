"""`recbook ai316 new`: a student's hand-in, from the files in `template/` and a wheel of the installed recbook."""

import base64
import hashlib
import io
import os
import sys
import zipfile
from contextlib import ExitStack
from importlib import metadata
from pathlib import Path

import recbook
from recbook.errors import InputError

TEMPLATE_DIRECTORY = Path(__file__).with_name("template")
# Of the dependencies that pyproject.toml declares, only those that the graded API loads.
API_PACKAGES = (
    *("numba", "numpy", "scipy", "pandas", "psutil", "threadpoolctl", "cloudpickle", "tqdm"),
    *("fastapi", "uvicorn", "httptools"),
)
WHEEL_METADATA = "Wheel-Version: 1.0\nGenerator: recbook\nRoot-Is-Purelib: true\nTag: py3-none-any\n"


def create_hand_in(directory: Path) -> list[str]:
    """Write the hand-in's files to `directory`, and return their names. If one exists or fails, write none."""
    contents = _build_files()
    if existing_names := [name for name in contents if os.path.lexists(directory / name)]:
        raise InputError(
            f"{directory} already has {', '.join(existing_names)}, so nothing was written. Choose another directory."
        )
    try:
        directory.mkdir(parents=True, exist_ok=True)
        with ExitStack() as rollback:
            for name, content in contents.items():
                with (directory / name).open("xb") as file:
                    rollback.callback((directory / name).unlink)
                    file.write(content)
            rollback.pop_all()
    except OSError as error:
        raise InputError(f"Can't write to {directory}: {error.strerror}.") from error
    return list(contents)


def _build_files() -> dict[str, bytes]:
    wheel_name = f"recbook-{recbook.__version__}-py3-none-any.whl"
    placeholders = {
        "@python_version@": f"{sys.version_info.major}.{sys.version_info.minor}",
        "@wheel_name@": wheel_name,
        "@requirements@": "\n".join(map(_pin_requirement, API_PACKAGES)),
    }
    contents = {}
    for path in sorted(TEMPLATE_DIRECTORY.glob("*.template")):
        text = path.read_text("utf-8")
        for placeholder, value in placeholders.items():
            text = text.replace(placeholder, value)
        contents[path.stem] = text.encode()
    return contents | {wheel_name: _build_wheel()}


def _pin_requirement(name: str) -> str:
    """Pin a package to its installed release, so that the image runs what the student tested."""
    try:
        return f"{name}=={metadata.version(name).partition('+')[0]}"
    except metadata.PackageNotFoundError:
        return name


def _build_wheel() -> bytes:
    """Pack the installed package. A build tool would need pyproject.toml, which an installed wheel lacks."""
    package_directory, distribution = Path(recbook.__file__).parent, metadata.distribution("recbook")
    members = {
        path.relative_to(package_directory.parent).as_posix(): path.read_bytes()
        for path in sorted(package_directory.rglob("*"))
        if path.is_file() and "__pycache__" not in path.parts
    }
    info_directory = f"recbook-{recbook.__version__}.dist-info"
    for name in ("METADATA", "entry_points.txt", "licenses/LICENSE"):
        members[f"{info_directory}/{name}"] = (distribution.read_text(name) or "").encode()
    members[f"{info_directory}/WHEEL"] = WHEEL_METADATA.encode()
    records = [f"{name},sha256={_hash_member(content)},{len(content)}\n" for name, content in members.items()]
    members[f"{info_directory}/RECORD"] = "".join([*records, f"{info_directory}/RECORD,,\n"]).encode()
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return file.getvalue()


def _hash_member(content: bytes) -> str:
    return base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
