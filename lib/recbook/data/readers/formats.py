"""The registry of file formats.

To add a format, write a function `(file, options) -> Table` and add one `FileFormat` to `FORMATS`. Column selection,
value parsing, directories, zip archives and item tables then work for it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from recbook.data.datasets import DATASETS
from recbook.data.readers.binary import read_parquet, read_workbook
from recbook.data.readers.delimited import read_delimited
from recbook.data.readers.json_lines import read_json
from recbook.data.readers.line_layouts import read_item_lists, read_matrix, read_netflix_blocks
from recbook.data.readers.options import FORMAT_OPTIONS, RATING_ROLES, Options
from recbook.data.readers.tables import File, Table, check_limit, decompress_file, get_directory_name, get_file_size
from recbook.validation import check_choice


@dataclass(frozen=True)
class FileFormat:
    """A file format.

    Attributes
    ----------
    name : str
        The name in messages, and the value of `format=`, in any case.
    reader : callable
        The function that reads a file of this format.
    options : tuple of str
        Those of `FORMAT_OPTIONS` and "encoding" that apply. Setting another is an error.
    suffixes : tuple of str
        The lowercase file name suffixes that identify the format. A directory is searched for `ratings*` with the
        first one. A further ".gz" is ignored.
    file_name : str, optional
        The name of a data set's ratings file, which also identifies the format. It has priority in a directory, and
        the item and user files next to it are read with it.
    defaults : mapping
        The default options of a ratings file.
    notes : tuple of str
        Notes for the ratings of every file of this format.
    has_fixed_columns : bool
        Whether the format defines the role of each value, so that options such as `user=` do not apply.
    """

    name: str
    reader: Callable[[File, Options], Table]
    options: tuple[str, ...] = ()
    suffixes: tuple[str, ...] = ()
    file_name: str | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    has_fixed_columns: bool = False

    def apply_defaults(self, options: Options) -> Options:
        defaults = {name: value for name, value in self.defaults.items() if getattr(options, name) is None}
        return replace(options, **defaults)

    def read_table(self, file: File, options: Options) -> Table:
        """Check the options and the limits, decompress a gzip file, and call the reader."""
        # The caller checks `encoding`, which applies if the ratings file or the item file is text.
        options.check_unset((name for name in FORMAT_OPTIONS if name not in self.options), f"the file is {self.name}")
        check_limit("bytes", get_file_size(file))
        if self.has_fixed_columns:
            options.check_unset((*RATING_ROLES[:2], "variables"), f"format={self.name!r} has no columns to choose from")
        table = self.reader(decompress_file(file), options)
        check_limit("rows", table.cells.height)
        check_limit("columns", table.cells.width)
        return table


_TEXT_OPTIONS = ("header", "separator", "encoding", "multiline")
_LINE_OPTIONS = ("header", "separator", "encoding")
_MOVIELENS = {"user": 0, "item": 1, "rating": 2, "timestamp": 3, "header": False, "separator": "\t"}
_CSV = FileFormat("CSV", read_delimited, _TEXT_OPTIONS, (".csv",), "ratings.csv")
# The first match wins.
FORMATS = (
    FileFormat("ml-100k", read_delimited, _TEXT_OPTIONS, file_name="u.data", defaults=_MOVIELENS),
    FileFormat(
        "ml-1m", read_delimited, _TEXT_OPTIONS, file_name="ratings.dat", defaults=_MOVIELENS | {"separator": "::"}
    ),
    _CSV,
    FileFormat(
        "RecBole's ml-100k",
        read_delimited,
        _TEXT_OPTIONS,
        file_name="ml-100k.inter",
        defaults=_MOVIELENS | {"header": 1},
        notes=("Read from RecBole's copy of ml-100k, which has the same ratings as GroupLens's.",),
    ),
    FileFormat("TSV", read_delimited, _TEXT_OPTIONS, (".tsv",)),
    FileFormat("Parquet", read_parquet, suffixes=(".parquet", ".pq")),
    FileFormat("xlsx", read_workbook, ("header", "sheet"), (".xlsx", ".xlsm")),
    FileFormat("JSONL", read_json, ("encoding",), (".jsonl", ".ndjson")),
    FileFormat("JSON", read_json, ("encoding",), (".json",)),
    FileFormat("adjacency", read_item_lists, _LINE_OPTIONS, has_fixed_columns=True),
    FileFormat("sequences", read_item_lists, _LINE_OPTIONS, defaults={"chronological": True}, has_fixed_columns=True),
    FileFormat("matrix", read_matrix, _LINE_OPTIONS, has_fixed_columns=True),
    FileFormat("netflix", read_netflix_blocks, ("encoding",), has_fixed_columns=True),
)


def get_format_names() -> list[str]:
    """Return the values of `format=`."""
    return [file_format.name.lower() for file_format in FORMATS if file_format.suffixes or not file_format.file_name]


def find_format(file: File, name: str | None = None) -> FileFormat:
    """Return the format `name`, or else that of `file` by its path. The default is CSV, with any separator."""
    dataset = DATASETS.get(get_directory_name(file))
    if name is None and dataset and file.name in (dataset.ratings_file, dataset.test_file):
        name = dataset.format
    if name is not None:
        check_choice("format", name.lower(), get_format_names())
        return next(file_format for file_format in FORMATS if file_format.name.lower() == name.lower())
    file_name = file.name.removesuffix(".gz")
    for file_format in FORMATS:
        if file_name == file_format.file_name or file_name.lower().endswith(file_format.suffixes):
            return file_format
    return _CSV
