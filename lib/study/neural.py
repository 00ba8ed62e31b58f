"""What the notebooks of the neural engines share: the choice of a device, and the parameters for ml-1m."""

from typing import Any

from recbook.errors import import_extra

# Set by hand to train in minutes on two cores, and checked on the validation targets of ml-1m-sasrec.
FAST_TRANSFORMER_PARAMS: dict[str, Any] = {
    "factors": 96,
    "heads": 4,
    "epochs": 5,
    "negatives": 384,
    "batch_size": 2048,
    "dropout": 0.0,
    "lookahead": 0.0,
    "learning_rate": 0.005,
}


def select_device(device: str | None) -> tuple[str, str]:
    """Return `device`, or by default the GPU if there is one, and a description of it. This needs the neural extra."""
    torch = import_extra("torch", "neural")
    device = device or ("cuda" if torch.cuda.is_available() else "cpu")
    hardware = torch.cuda.get_device_name() if device == "cuda" and torch.cuda.is_available() else "a CPU"
    return device, f"{hardware}, with PyTorch {torch.__version__}"
