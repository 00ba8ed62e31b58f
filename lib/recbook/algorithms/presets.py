"""The `preset` parameter of `user`, `item`, `mf` and `als`."""

from typing import Any, ClassVar, override

from recbook.core.engine import Engine
from recbook.core.state import declare_engine
from recbook.data.ratings import Ratings
from recbook.errors import NotApplicable
from recbook.validation import check_choice

UNSET: Any = None  # The default of a parameter whose value depends on `preset`.


@declare_engine
class PresetEngine(Engine):
    """An engine for which `preset="recagent"` selects RecAgent's formula and its value of each unset parameter."""

    preset: str | None = None

    default_params: ClassVar[dict[str, object]] = {}
    recagent_params: ClassVar[dict[str, object]] = {}

    @override
    def validate_params(self) -> None:
        if self.preset is not None:
            check_choice("preset", self.preset, ["recagent"])
        for name, value in (self.recagent_params if self.preset else self.default_params).items():
            if getattr(self, name) is None:
                setattr(self, name, value)
        super().validate_params()

    @property
    @override
    def has_rating_scores(self) -> bool:
        return self.predicts_ratings and self.preset is not None

    def check_has_values(self, ratings: Ratings, remedy: str) -> None:
        """Raise NotApplicable for binary feedback, on which a model of rating values scores all items equally."""
        if ratings.feedback == "binary":
            raise NotApplicable(f"{self!r} models rating values, and {ratings.name} has binary feedback. {remedy}")
