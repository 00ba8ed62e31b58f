"""Differentiable products with a scipy CSR matrix. Their cost is proportional to its number of entries.

The backward passes are `embedding_bag` calls, which are about three times as fast as those of torch's sparse tensors.
"""

import warnings
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor


def to_tensor(array: np.ndarray, like: Tensor) -> Tensor:
    """Return `array` as a tensor on the device of `like`."""
    return torch.from_numpy(array).to(like.device, non_blocking=True)


def _multiply(pattern: sparse.csr_array, values: Tensor, dense: Tensor, is_transposed: bool = False) -> Tensor:
    """Multiply `dense` from the left by the matrix that has `values` at the entries of `pattern`, or its transpose."""
    if is_transposed:
        pattern = sparse.csr_array((np.arange(pattern.nnz), pattern.indices, pattern.indptr), pattern.shape).tocsc()
        values = values[to_tensor(pattern.data, dense)]
    indices, offsets = to_tensor(pattern.indices, dense), to_tensor(pattern.indptr[:-1], dense)
    return torch.nn.functional.embedding_bag(
        indices, dense.detach().contiguous(), offsets, mode="sum", per_sample_weights=values
    )


class SparseProduct(torch.autograd.Function):
    """`matrix @ dense`, where `matrix` is constant."""

    @staticmethod
    def forward(context: Any, matrix: sparse.csr_array, dense: Tensor) -> Tensor:
        context.matrix, context.values = matrix, to_tensor(matrix.data, dense)
        return _multiply(matrix, context.values, dense)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor]:
        return None, _multiply(context.matrix, context.values, gradient, is_transposed=True)


class SampledProduct(torch.autograd.Function):
    """The entries of `left @ right.T` that `pattern` stores, as a vector."""

    @staticmethod
    def forward(context: Any, pattern: sparse.csr_array, left: Tensor, right: Tensor) -> Tensor:
        context.pattern = pattern
        context.save_for_backward(left, right)
        if not pattern.nnz:
            return left.new_zeros(0)
        arrays = to_tensor(pattern.indptr, left), to_tensor(pattern.indices, left), left.new_zeros(pattern.nnz)
        with warnings.catch_warnings(action="ignore", category=UserWarning):  # "Sparse CSR support is in beta state"
            zeros = torch.sparse_csr_tensor(*arrays, pattern.shape, check_invariants=False)
        return torch.sparse.sampled_addmm(zeros, left, right.T).values().clone()

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[None, Tensor, Tensor]:
        (left, right), gradient = context.saved_tensors, gradient.contiguous()
        left_gradient = _multiply(context.pattern, gradient, right)
        return None, left_gradient, _multiply(context.pattern, gradient, left, is_transposed=True)
