"""The AI316 course: its three environments, players for them, and the graded API.

Names are imported lazily, for a fast command-line start-up.
"""

from typing import TYPE_CHECKING

from recbook.lazy import create_lazy_getattr

if TYPE_CHECKING:
    from recbook.ai316.environment_client import Remote
    from recbook.ai316.environments import Environment
    from recbook.ai316.grader import grade
    from recbook.ai316.runner import play
    from recbook.ai316.sampler.engine import OrdinalSampler

__all__ = ["Environment", "OrdinalSampler", "Remote", "grade", "play"]

_MODULE_BY_NAME = {
    "Environment": "environments",
    "OrdinalSampler": "sampler.engine",
    "Remote": "environment_client",
    "grade": "grader",
    "play": "runner",
}
__getattr__ = create_lazy_getattr(__name__, _MODULE_BY_NAME)
