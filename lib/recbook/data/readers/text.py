"""Decoding of text files, and the splitting of lines at any of several separators."""

import re

from recbook.data.readers.options import Options, ReaderOptionError
from recbook.data.readers.tables import File
from recbook.errors import InputError

MIXED_SEPARATOR = "mixed"
COMPRESSION_MAGIC = re.compile(rb"BZh[1-9]1AY&SY|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf")
# A space before a time of day is part of a date. A single colon separates only a number from a final rating.
_ANY_SEPARATOR = re.compile(r" *(?:[\t,;|]|::) *| +(?!\d\d?:\d\d)|:(?<=\d:)(?=\d(?:\.\d+)?$)", re.MULTILINE)
_LINE_PADDING = re.compile(r"^ +| +$", re.MULTILINE)


def decode_text(content: bytes, encoding: str | None, errors: str = "strict") -> str:
    """Decode `content`, by default as UTF-8, and remove a byte order mark."""
    try:
        return content.decode(encoding or "utf-8", errors).removeprefix("\ufeff")
    except LookupError as error:
        raise ReaderOptionError(f"Unknown encoding={encoding!r}. Try 'cp1252', 'latin-1' or 'utf-16'.") from error
    except UnicodeDecodeError as error:
        line_number = content.count(b"\n", 0, error.start) + 1
        raise ReaderOptionError(
            f"Line {line_number:,} is not valid {encoding or 'UTF-8'}. Specify the encoding, as in encoding='cp1252' "
            "(Excel on Windows), 'latin-1' or 'utf-16'."
        ) from error


def check_is_text(content: bytes, options: Options) -> None:
    """Raise `InputError` if `content` is compressed, or starts like a binary or a UTF-16 file with no encoding set."""
    if COMPRESSION_MAGIC.match(content):
        raise InputError("The file is compressed with bzip2, xz, zstd or 7z. Decompress it; only gzip is read.")
    if b"\0" in content[:16] and not options.encoding:
        from recbook.data.readers.formats import get_format_names  # the registry imports every reader

        raise ReaderOptionError(
            f"The file is not UTF-8 text. Set encoding=, or format= to one of {get_format_names()}."
        )


def read_utf8(file: File, options: Options) -> bytes:
    """Return the content as UTF-8 with LF line terminators. With `separator="mixed"`, separators become tabs."""
    content = file.read_bytes()
    check_is_text(content, options)
    if options.encoding or not content.isascii():
        content = decode_text(content, options.encoding).encode()
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    return unify_separators(content.decode()).encode() if options.separator == MIXED_SEPARATOR else content


def unify_separators(text: str) -> str:
    """Replace each comma, semicolon, bar, double colon or run of spaces with a tab."""
    return _ANY_SEPARATOR.sub("\t", _LINE_PADDING.sub("", text))
