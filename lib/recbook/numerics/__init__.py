"""Threads, numba kernels, linear algebra and top-n selection, on plain arrays."""
