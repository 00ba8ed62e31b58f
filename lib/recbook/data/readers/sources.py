"""Discovery of a data set's files in a directory, in a zip archive, or next to a ratings file."""

import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePosixPath

from recbook.data.datasets import DATASETS
from recbook.data.readers import formats, movielens
from recbook.data.readers.tables import File, get_directory_name
from recbook.errors import InputError

type FilesByName = dict[str, File]

BENCHMARK_ITEM_FILES = {dataset.ratings_file: dataset.item_file for dataset in DATASETS.values()}


@contextmanager
def open_source(path: Path) -> Iterator[tuple[File, FilesByName]]:
    """Yield the ratings file, and all files of its data set. A zip archive is read without extraction."""
    try:
        if path.is_dir():
            listings = [_list_files(path)]
            if _find_ratings_file(listings[0]) is None:
                listings = [_list_files(child) for child in path.iterdir() if child.is_dir()]
            yield _select_dataset(path, listings)
        elif path.suffix.lower() in (".zip", ".whl"):
            with zipfile.ZipFile(path) as archive:
                directories: dict[PurePosixPath, FilesByName] = {}
                for member in map(PurePosixPath, archive.namelist()):
                    directories.setdefault(member.parent, {})[member.name] = zipfile.Path(archive, str(member))
                yield _select_dataset(path, directories.values())
        else:
            has_siblings = formats.find_format(path).file_name == path.name
            has_siblings |= path.suffix == ".inter" or bool(BENCHMARK_ITEM_FILES.get(path.name))
            yield path, _list_files(path.parent) if has_siblings else {path.name: path}
    except (OSError, EOFError, zipfile.BadZipFile, zlib.error) as error:
        raise InputError(f"Can't read {path}: {error}.") from error


def find_item_file(ratings_file: File, files: FilesByName) -> File | None:
    """Return the item table among the `files` of a data set."""
    own_name = BENCHMARK_ITEM_FILES.get(ratings_file.name) or ratings_file.name.removesuffix(".inter") + ".item"
    names = (own_name, *movielens.ITEM_FILES, "movies.csv", "items.csv")
    return next((files[name] for name in names if name in files), None)


def find_user_file(ratings_file: File, files: FilesByName) -> File | None:
    """Return the user table among the `files` of a data set."""
    names = (ratings_file.name.removesuffix(".inter") + ".user", *movielens.USER_FILES)
    return next((files[name] for name in names if name in files), None)


def _list_files(directory: Path) -> FilesByName:
    return {file.name: file for file in directory.iterdir()}


def _find_ratings_file(files: FilesByName) -> File | None:
    """Return the file that has a format's `file_name`, or else the only `ratings*`, `*.inter` or benchmark file."""
    for file_format in formats.FORMATS:
        if file_format.file_name in files:
            return files[file_format.file_name]
    suffixes = tuple(file_format.suffixes[0] for file_format in formats.FORMATS if file_format.suffixes)
    matches = [name for name in files if name.lower().startswith("ratings")]
    matches = [name for name in matches if name.lower().removesuffix(".gz").endswith(suffixes)]
    matches = matches or [name for name in files if name.endswith(".inter") or _is_benchmark_file(files[name])]
    return files[matches[0]] if len(matches) == 1 else None


def _is_benchmark_file(file: File) -> bool:
    """Return whether `file` has a benchmark's ratings. A name such as train.txt counts only in its set's directory."""
    return any(
        file.name == dataset.ratings_file and (not dataset.test_file or get_directory_name(file) == name)
        for name, dataset in DATASETS.items()
    )


def _select_dataset(path: Path, listings: Iterable[FilesByName]) -> tuple[File, FilesByName]:
    candidates = [(_find_ratings_file(files), files) for files in listings]
    datasets = [(file, files) for file, files in candidates if file is not None]
    if not datasets:
        remedy = "Pass the file's path." if path.is_dir() else "Extract the archive, and pass the file's path."
        raise InputError(f"{path} contains no MovieLens ratings, such as u.data or ratings.csv. {remedy}")
    if len(datasets) > 1:
        raise InputError(f"{path} contains {len(datasets)} data sets. Pass the directory of one.")
    return datasets[0]
