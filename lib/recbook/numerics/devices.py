"""The `device` parameter of an engine. PyTorch is imported only when a fit needs it."""

from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType

import numpy as np

from recbook.errors import FitError, InputError, import_extra

DEVICES = ("cpu", "cuda")


@contextmanager
def use_device(device: str) -> Iterator[ModuleType]:
    """Yield `torch` if `device` is available, and report a lack of GPU memory as a `FitError`."""
    torch = import_extra("torch", "neural")
    if device == "cuda" and not torch.cuda.is_available():
        raise InputError(
            f"device='cuda' needs an NVIDIA GPU, and PyTorch {torch.__version__} finds none. "
            "Pass device='cpu', or set engine.device = 'cpu' on a loaded engine."
        )
    try:
        yield torch
    except torch.OutOfMemoryError as error:
        raise FitError("The fit needs more GPU memory than is free. Use a smaller model, or device='cpu'.") from error


def invert_on_gpu(matrix: np.ndarray) -> np.ndarray:
    """Replace a positive definite `matrix` with its inverse, which a GPU computes by Cholesky factorization."""
    with use_device("cuda") as torch:
        factor, status = torch.linalg.cholesky_ex(torch.from_numpy(matrix).cuda())
        if status:
            raise FitError("The fit diverged: its system of equations is singular. Increase regularization.")
        inverse = torch.cholesky_inverse(factor)
        del factor
        torch.from_numpy(matrix).copy_((inverse + inverse.T).div_(2))  # Callers read a column as a row.
    return matrix
