"""Arrays as uncompressed .npy members of a zip. Every byte is verified against a CRC-32 before it is used.

Nothing is memory-mapped: another program could overwrite or truncate a mapped file, which changes the array or raises
SIGBUS.
"""

import math
import struct
import threading
import weakref
import zlib
from pathlib import Path
from typing import Any
from zipfile import ZipFile, ZipInfo

import numpy as np
from numpy.lib import format as npy
from scipy import sparse

from recbook.errors import InputError

MIN_LAZY_BYTES = 32_000_000
FIRST_MEMBER_NAME = b"0000000000.npy"
# A member's local header: 26 bytes, then the lengths of the name and the extra field that follow it.
LOCAL_HEADER = struct.Struct("<26xHH")
ZIP64_FIELD_SIZE = 20


def write_array(archive: ZipFile, array: np.ndarray) -> str:
    """Write `array`, and return the member's name, whose leading zeros align the data with a cache line."""
    name = f"{len(archive.filelist)}.npy"
    start = archive.start_dir + LOCAL_HEADER.size + len(name) + ZIP64_FIELD_SIZE
    name = "0" * (-start % npy.ARRAY_ALIGN) + name
    with archive.open(name, "w", force_zip64=True) as stream:
        npy.write_array(stream, array, allow_pickle=False)
    return name


class ArchiveFile:
    """An open zip file. It is closed when the last reference to it is dropped."""

    def __init__(self, path: Path) -> None:
        self.path, self._lock = path, threading.Lock()
        self._file = path.open("rb", buffering=0)
        weakref.finalize(self, self._file.close)
        self.zip_file = ZipFile(self._file)

    def read_into(self, offset: int, buffer: np.ndarray) -> memoryview:
        """Fill `buffer` from `offset`, and return its bytes. This method is thread-safe."""
        with self._lock:
            self._file.seek(offset)
            if self._file.readinto(buffer.data) != buffer.nbytes:
                raise EOFError("the file ends inside an array")
        return buffer.data

    def read_array(self, name: str, *, lazy: bool = False) -> np.ndarray | LazyMatrix:
        """Verify a member and return its array. With `lazy`, a large row-major matrix stays on disk."""
        member = self.zip_file.getinfo(name)
        with self.zip_file.open(member) as stream:
            npy.read_magic(stream)
            shape, is_column_major, dtype = npy.read_array_header_1_0(stream)
            # zipfile verifies the CRC only at the member's end, so the array must extend to it.
            if dtype.hasobject or stream.tell() + dtype.itemsize * math.prod(shape) != member.file_size:
                raise ValueError(f"the header of {name} is invalid")
            is_stored_by_row = len(shape) == 2 and not is_column_major and not member.compress_type
            if lazy and is_stored_by_row and member.file_size >= MIN_LAZY_BYTES:
                return LazyMatrix(self, member, stream.tell(), shape, dtype)
        with self.zip_file.open(member) as stream:
            return npy.read_array(stream, allow_pickle=False)


class LazyMatrix:
    """A read-only matrix that is verified once in full. Its rows are then read on demand, and verified again.

    Once as many rows have been read as it has, or a caller needs an array, the whole matrix is kept in memory.
    """

    def __init__(
        self, file: ArchiveFile, member: ZipInfo, header_size: int, shape: tuple[int, ...], dtype: np.dtype
    ) -> None:
        self.shape, self.dtype, self._file, self._read_count = shape, dtype, file, 0
        self._array: np.ndarray | None = None
        local_header = file.read_into(member.header_offset, np.empty(LOCAL_HEADER.size, np.uint8))
        start = member.header_offset + LOCAL_HEADER.size + sum(LOCAL_HEADER.unpack(local_header))
        self._offset = start + header_size
        self._diagonal, row = np.empty(min(shape), dtype), np.empty(shape[1], dtype)
        # The running CRC before each row, and after the last one.
        self._checksums = [zlib.crc32(file.read_into(start, np.empty(header_size, np.uint8)))]
        for index in range(len(self)):
            self._checksums.append(self._read_row(index, row))
            self._diagonal[index : index + 1] = row[index : index + 1]
        if self._checksums[-1] != member.CRC:
            raise ValueError(f"{member.filename} has a wrong checksum")

    def select_rows(self, weights: sparse.csr_array) -> tuple[sparse.csr_array, np.ndarray]:
        """Return two matrices whose product is `weights @ self`, reading only the rows that `weights` refers to."""
        if self._array is not None:
            return weights, self._array
        indices, columns = np.unique(weights.indices, return_inverse=True)
        components = weights.data, columns.astype(weights.indices.dtype), weights.indptr
        return sparse.csr_array(components, shape=(weights.shape[0], len(indices))), self[indices]

    def _read_row(self, index: int, row: np.ndarray) -> int:
        """Fill `row`, and return the running CRC after it."""
        return zlib.crc32(self._file.read_into(self._offset + index * row.nbytes, row), self._checksums[index])

    def _read_rows(self, indices: np.ndarray) -> np.ndarray:
        rows = np.empty((len(indices), self.shape[1]), self.dtype)
        try:
            for row, index in zip(rows, indices.tolist(), strict=True):
                if self._read_row(index, row) != self._checksums[index + 1]:
                    raise ValueError(f"row {index} has a wrong checksum")
        except (OSError, EOFError, ValueError) as error:
            raise InputError(f"{self._file.path} changed after it was loaded ({error}). Load it again.") from error
        return rows

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, key: Any) -> np.ndarray:
        row_key, *column_key = key if isinstance(key, tuple) else (key,)
        if self._array is None and self._read_count < len(self):
            indices = np.arange(len(self))[row_key]
            if indices.ndim == 0 or (indices.ndim == 1 and not column_key):
                self._read_count += indices.size
                rows = self._read_rows(indices.reshape(-1))
                return rows if indices.ndim else rows[0, *column_key]
        return np.asarray(self)[key]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if self._array is None:
            self._array = self._read_rows(np.arange(len(self)))
        return np.array(self._array, dtype, copy=copy)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._diagonal if function is np.diagonal and len(args) == 1 and not kwargs else NotImplemented

    def __reduce__(self) -> tuple[Any, ...]:
        return np.asarray, (np.asarray(self),)
