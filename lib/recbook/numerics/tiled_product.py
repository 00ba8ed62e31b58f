"""The product of a dense matrix with few rows and a transposed sparse matrix, with the sums in vector registers."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from scipy import sparse

from recbook.numerics.jit import kernel
from recbook.numerics.parallel import map_blocks

TILE_WIDTH = 32
ROWS_PER_BLOCK = 2 * TILE_WIDTH
CACHE_LINE_BYTES = 64


def multiply_by_transposed(dense: np.ndarray, matrix: sparse.csr_array) -> np.ndarray:
    """Compute `dense @ matrix.T` in the dtype of `dense`. It reads `matrix` once for every 32 rows of `dense`."""
    dense, out = np.ascontiguousarray(dense), np.empty((len(dense), matrix.shape[0]), dense.dtype)
    arrays = matrix.indptr, matrix.indices.astype(np.int32, copy=False), matrix.data.astype(dense.dtype, copy=False)
    map_blocks(
        lambda start, stop: _multiply_tiles(dense[start:stop], *arrays, out[start:stop]), len(out), ROWS_PER_BLOCK
    )
    return out


def _define_sum_rows(typing_context: Any, indices: Any, values: Any, start: Any, stop: Any, tile: Any, out: Any) -> Any:
    """Define `_sum_rows`: `out` = Σ `values[entry]` × row `indices[entry]` of `tile`, for `start` <= entry < `stop`.

    A numba loop would keep the `TILE_WIDTH` sums in memory, which is several times slower.
    """

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        index_data, value_data, tile_data, out_data = (
            context.make_array(signature.args[position])(context, builder, arguments[position]).data
            for position in (0, 1, 4, 5)
        )
        vector_type, int32 = ir.VectorType(context.get_value_type(values.dtype), TILE_WIDTH), cgutils.int32_t
        tile_rows, alignment = builder.bitcast(tile_data, vector_type.as_pointer()), values.dtype.bitwidth // 8
        zeros, broadcast_mask = vector_type([0.0] * TILE_WIDTH), ir.VectorType(int32, TILE_WIDTH)([0] * TILE_WIDTH)
        total = cgutils.alloca_once_value(builder, zeros)
        with cgutils.for_range(builder, arguments[3], start=arguments[2]) as loop:
            index, value = (builder.load(builder.gep(data, [loop.index])) for data in (index_data, value_data))
            weights = builder.shuffle_vector(builder.insert_element(zeros, value, int32(0)), zeros, broadcast_mask)
            row = builder.load(builder.gep(tile_rows, [index]), align=alignment)
            product = builder.fmul(weights, row, flags=("contract",))
            builder.store(builder.fadd(builder.load(total), product, flags=("contract",)), total)
        builder.store(builder.load(total), builder.bitcast(out_data, vector_type.as_pointer()), align=alignment)

    return numba.void(indices, values, numba.int64, numba.int64, tile, out), generate_code


_sum_rows: Any = intrinsic(_define_sum_rows)


@kernel
def _multiply_tiles(
    dense: np.ndarray, indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, out: np.ndarray
) -> None:
    buffer = np.zeros(dense.shape[1] * TILE_WIDTH + CACHE_LINE_BYTES, dense.dtype)
    tile = buffer[-np.int64(buffer.ctypes.data) % CACHE_LINE_BYTES // dense.itemsize :]
    sums = np.empty(TILE_WIDTH, dense.dtype)
    for start in range(0, len(dense), TILE_WIDTH):
        dense_rows, out_rows = dense[start : start + TILE_WIDTH], out[start : start + TILE_WIDTH]
        for column in range(dense.shape[1]):
            for offset in range(len(dense_rows)):
                tile[np.uint64(column * TILE_WIDTH + offset)] = dense_rows[offset, column]
        for row in range(out.shape[1]):
            _sum_rows(indices, values, indptr[row], indptr[row + 1], tile, sums)
            for offset in range(len(out_rows)):
                out_rows[offset, row] = sums[offset]
