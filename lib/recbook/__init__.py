"""recbook: a reproducible study of recommender systems, and the library under it.

Most names are imported on first use, so `import recbook` loads neither numba nor pandas.
"""

from typing import TYPE_CHECKING

from recbook.core.registry import engine, engines
from recbook.errors import FitError, InputError, NotApplicable
from recbook.lazy import create_lazy_getattr

if TYPE_CHECKING:
    from recbook.core.engine import Engine
    from recbook.core.engine_checks import check_engine
    from recbook.core.persistence import load_engine
    from recbook.data.histories import Histories
    from recbook.data.loading import load
    from recbook.data.ratings import Ratings
    from recbook.offline.runner import compare
    from recbook.offline.splitting import make_splits

__version__ = "0.1.0"
__all__ = [
    "Engine",
    "FitError",
    "Histories",
    "InputError",
    "NotApplicable",
    "Ratings",
    "check_engine",
    "compare",
    "engine",
    "engines",
    "load",
    "load_engine",
    "make_splits",
]

_MODULE_PATHS = {
    "Engine": "core.engine",
    "Histories": "data.histories",
    "Ratings": "data.ratings",
    "check_engine": "core.engine_checks",
    "compare": "offline.runner",
    "load": "data.loading",
    "load_engine": "core.persistence",
    "make_splits": "offline.splitting",
}
__getattr__ = create_lazy_getattr(__name__, _MODULE_PATHS)


def __dir__() -> list[str]:
    return __all__
