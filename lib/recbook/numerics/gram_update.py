"""The update of the inverse of a regularized Gram matrix when some of its vectors change."""

import numpy as np
from scipy import sparse

from recbook.numerics.dense_linalg import invert_cholesky_factor
from recbook.numerics.parallel import limit_blas_threads, map_blocks
from recbook.numerics.sparse_linalg import multiply_dense

ROWS_PER_BLOCK = 128


@limit_blas_threads()
def update_gram_inverse(
    inverse: np.ndarray, new_rows: sparse.csr_array, change: sparse.csr_array
) -> tuple[np.ndarray, np.ndarray]:
    """Update M = (YᵀY + Λ)⁻¹ after `change` was added to some rows of Y, which are now `new_rows`.

    Returns M − UᵀU + VᵀV, and U stacked on V. By the Woodbury identity, U adds the new rows and V then removes the
    previous ones. In this order, the intermediate system is no closer to singular than the other two.
    `inverse` is not modified.
    """
    count, stacked = new_rows.shape[0], sparse.vstack([new_rows, change], format="csr")
    terms = np.vstack(map_blocks(lambda start, stop: multiply_dense(stacked[start:stop], inverse), 2 * count, 100))
    # `change` has far fewer entries than the previous rows, whose products follow by subtraction.
    terms[count:] = terms[:count] - terms[count:]
    products, identity = multiply_dense(stacked, np.ascontiguousarray(terms.T)), np.eye(count, dtype=inverse.dtype)
    products[count:] = products[:count] - products[count:]
    addition_factor = invert_cholesky_factor(identity + products[:count, :count])
    coupling = products[count:, :count] @ addition_factor.T
    removal_factor = invert_cholesky_factor(identity - products[count:, count:] + coupling @ coupling.T)
    terms[:count] = addition_factor @ terms[:count]
    terms[count:] = removal_factor @ (terms[count:] - coupling @ terms[:count])
    signs, updated = np.repeat([-1, 1], count).astype(inverse.dtype)[:, None], np.empty_like(inverse)

    def update_block(start: int, stop: int) -> None:
        block = (signs * terms[:, start:stop]).T @ terms[:, :stop]
        block += inverse[start:stop, :stop]
        block[:, start:] = (block[:, start:] + block[:, start:].T) / 2
        updated[start:stop, :stop], updated[:start, start:stop] = block, block[:, :start].T

    map_blocks(update_block, len(inverse), ROWS_PER_BLOCK)
    return updated, terms
