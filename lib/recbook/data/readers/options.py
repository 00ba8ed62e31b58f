"""The reader options of `recbook.load`, and their command-line syntax."""

import shlex
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recbook.errors import InputError
from recbook.validation import check_choice

RATING_ROLES = ("user", "item", "rating", "timestamp")
ITEM_ROLES = ("item", "title", "genres", "year")
USER_ROLES = ("user",)
FORMAT_OPTIONS = ("header", "separator", "sheet", "multiline")  # each applies to some file formats only
INTERACTION_OPTIONS = ("feedback", "chronological")
FRAME_OPTIONS = (*RATING_ROLES, "variables", *INTERACTION_OPTIONS)
PARSING_OPTIONS = ("decimal", "dayfirst", "time_format", "skip_bad")  # they apply to the cells of files and of frames
RATING_OPTIONS = (*FRAME_OPTIONS, *FORMAT_OPTIONS, "format", "encoding", *PARSING_OPTIONS)
TABLE_FILE_OPTIONS = (*FORMAT_OPTIONS, "decimal", "dayfirst")  # those of an item file or a user file
ITEM_OPTIONS = (*ITEM_ROLES, *TABLE_FILE_OPTIONS, "encoding")
USER_OPTIONS = (*USER_ROLES, *TABLE_FILE_OPTIONS, "encoding")
BOOLEAN_BY_WORD = {"true": True, "yes": True, "false": False, "no": False}
SEPARATOR_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";"}


class ReaderOptionError(InputError):
    """Input that cannot be read with the current options. The message names the option to set or to remove."""


@dataclass(frozen=True)
class Options:
    """The options for one table, whose columns can have `roles`. None means that the reader detects the value.

    A column is specified by its name, by its index, or as False if the role has no column.
    """

    roles: tuple[str, ...]
    user: Hashable = None
    item: Hashable = None
    rating: Hashable = None
    timestamp: Hashable = None
    variables: Sequence[Hashable] | None = None
    title: Hashable = None
    genres: Hashable = None
    year: Hashable = None
    format: str | None = None
    header: bool | int | None = None
    separator: str | None = None
    encoding: str | None = None
    sheet: str | int | None = None
    multiline: bool | None = None
    decimal: str | None = None
    dayfirst: bool | None = None
    time_format: str | None = None
    skip_bad: bool | None = None
    feedback: str | None = None
    chronological: bool | None = None

    def __post_init__(self) -> None:
        if not (self.header is None or self.header is False or (isinstance(self.header, int) and self.header > 0)):
            raise InputError(f"header must be a line number of at least 1, or False; got {self.header!r}.")
        for name in ("dayfirst", "skip_bad", "chronological", "multiline"):
            if not isinstance(getattr(self, name), bool | None):
                raise InputError(f"{name} must be True or False; got {getattr(self, name)!r}.")
        for name in ("format", "separator", "encoding", "time_format"):
            if not isinstance(getattr(self, name), str | None) or getattr(self, name) == "":
                raise InputError(f"{name} must be a non-empty string; got {getattr(self, name)!r}.")
        if self.decimal not in (None, ".", ","):
            raise InputError(f"decimal must be '.' or ','; got {self.decimal!r}.")

    @property
    def requested_columns(self) -> dict[str, Hashable]:
        """The option of each role."""
        return {role: getattr(self, role) for role in self.roles}

    def check_unset(self, names: Iterable[str], reason: str) -> None:
        """Raise `ReaderOptionError` if any of the options `names`, which do not apply for `reason`, is set."""
        for name in names:
            if getattr(self, name) is not None:
                raise ReaderOptionError(f"{name}={getattr(self, name)!r} does not apply: {reason}.")


def create_options(roles: tuple[str, ...], values: Mapping[str, Any], valid_names: Sequence[str]) -> Options:
    """Create `Options` from `values`, whose keys must be in `valid_names`."""
    for name in values:
        check_choice("option", name, valid_names)
    return Options(roles, **values)


def parse_option_value(name: str, text: str) -> Any:
    """Convert the command-line string `text` to a value of the option `name`."""
    if name == "separator":
        return SEPARATOR_BY_NAME.get(text, text)
    if name == "variables":
        return text.split(",")
    return int(text) if name == "header" and text.isdecimal() else BOOLEAN_BY_WORD.get(text.lower(), text)


def parse_options(text: str) -> dict[str, Any]:
    """Parse a string such as `encoding=latin-1 user='Member no' items.sheet=Films` into keywords of `recbook.load`."""
    try:
        tokens = shlex.split(text)
    except ValueError as error:
        raise InputError(f"Can't parse the options {text!r}: {error}.") from error
    options: dict[str, Any] = {}
    for token in tokens:
        name, equals_sign, value = token.partition("=")
        if not equals_sign:
            raise InputError(f"An option must have the form name=value; got {token!r}. Quote a value that has spaces.")
        table_options = (*(f"items.{key}" for key in ITEM_OPTIONS), *(f"users.{key}" for key in USER_OPTIONS))
        check_choice("option", name, (*RATING_OPTIONS, *table_options))
        table_name, _, name = name.rpartition(".")
        target = options.setdefault(f"{table_name[:-1]}_options", {}) if table_name else options
        target[name] = parse_option_value(name, value)
    return options
