"""A one-pass parser for large files of plain numbers, such as ml-20m's. It stores only the final columns.

polars parses 007 as 7, so it also needs a validation pass, and a load with it takes about 1.5 times the CPU time.
"""

from typing import IO

import numpy as np

from recbook.data.readers.tables import check_limit
from recbook.numerics.jit import kernel

BLOCK_BYTES = 2**20
POINT, RETURN, NEWLINE, ZERO, NINE = b".\r\n09"


def scan_ratings(stream: IO[bytes], size: int, separator: str, width: int) -> list[np.ndarray] | None:
    """Parse the first `width` of user, item, rating and timestamp from at most `size` bytes.

    Return None unless each field is an unsigned integer, with no leading zero in an id and at most one decimal in a
    rating.
    """
    # Pages that are never written use no memory, so the arrays can have the most rows that fit in the file.
    columns = [np.empty(size // (2 * width) + 1, dtype) for dtype in (np.int32, np.int32, np.float64, np.int64)]
    row_count = 0
    while block := stream.read(BLOCK_BYTES):
        block += stream.readline()
        text = np.frombuffer(block.rstrip(b"\r\n") + b"\n" if len(block) < BLOCK_BYTES else block, np.uint8)
        row_count = _scan_block(text, ord(separator), width, row_count, *columns) if text[-1] == NEWLINE else -1
        if row_count < 0:
            return None
        check_limit("rows", row_count, is_lower_bound=True)
    for column in columns:
        column.resize(row_count, refcheck=False)
    return columns[:width]


@kernel
def _scan_block(
    text: np.ndarray,
    separator: int,
    width: int,
    row: int,
    user: np.ndarray,
    item: np.ndarray,
    rating: np.ndarray,
    timestamp: np.ndarray,
) -> int:
    """Fill the columns from `row` on. Return the new row count, or -1 at a line of another form.

    `text` ends with a newline, which stops every inner loop. Unsigned indices remove the check for negative ones.
    """
    offset = 0
    while offset < len(text) and row < len(user):
        for field in range(4):
            start, value, byte = offset, 0, text[np.uint64(offset)]
            while ZERO <= byte <= NINE:
                value = value * 10 + byte - ZERO
                offset += 1
                byte = text[np.uint64(offset)]
            if not 0 < offset - start <= (18 if field == 3 else 9):
                return -1
            if field < 2 and text[np.uint64(start)] == ZERO and offset - start > 1:  # an id such as 007 is text
                return -1
            if field == 0:
                user[row] = value
            elif field == 1:
                item[row] = value
            elif field == 3:
                timestamp[row] = value
            elif byte == POINT and ZERO <= text[offset + 1] <= NINE:
                rating[row] = (value * 10 + text[offset + 1] - ZERO) / 10
                offset += 2
            else:
                rating[row] = value
            if field == width - 1:
                break
            if text[np.uint64(offset)] != separator:
                return -1
            offset += 1
        offset += text[np.uint64(offset)] == RETURN
        if text[np.uint64(offset)] != NEWLINE:
            return -1
        offset += 1
        row += 1
    return row if offset == len(text) else -1
