"""The decorator of all numba kernels, and primitives that they share."""

from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic


def kernel(function: Any = None, **options: Any) -> Any:
    """Apply `numba.njit`, with a disk cache and without the GIL."""
    decorator = numba.njit(cache=True, nogil=True, error_model="numpy", **options)
    return decorator if function is None else decorator(function)


@kernel(inline="always")
def splitmix64(counter: np.uint64) -> np.uint64:
    """Hash `counter` to 64 random bits (SplitMix64; Steele et al. 2014), so that a draw needs no shared state."""
    bits = counter * np.uint64(0x9E3779B97F4A7C15)
    bits = (bits ^ (bits >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return bits ^ (bits >> np.uint64(31))


def _define_prefetch(typing_context: Any, address: Any) -> Any:
    """Define `prefetch(address)`, a cache hint for kernels. It dereferences nothing, so any address is safe."""

    def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        pointer_type, int32 = cgutils.voidptr_t, cgutils.int32_t
        function_type = ir.FunctionType(ir.VoidType(), [pointer_type, int32, int32, int32])
        function = builder.module.declare_intrinsic("llvm.prefetch", [pointer_type], function_type)
        builder.call(function, [builder.inttoptr(arguments[0], pointer_type), int32(0), int32(3), int32(1)])

    return numba.void(numba.uint64), generate_code


prefetch: Any = intrinsic(_define_prefetch)
