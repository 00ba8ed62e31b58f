"""The recommendation agent: planning, candidate retrieval, an optional language model, and a guard.

Start with `RecClient`. Names load on first use, so that `recbook.agent.schemas` can be imported without numba.
"""

from typing import TYPE_CHECKING

from recbook.lazy import create_lazy_getattr

if TYPE_CHECKING:
    from recbook.agent.client import RecClient
    from recbook.agent.evaluation import evaluate_agent

__all__ = ["RecClient", "evaluate_agent"]
__getattr__ = create_lazy_getattr(__name__, {"RecClient": "client", "evaluate_agent": "evaluation"})
