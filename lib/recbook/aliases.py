"""Type aliases for the arguments of the public API. They are evaluated lazily, so this module imports nothing heavy."""

from collections.abc import Iterable, Mapping
from os import PathLike
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd
    import polars as pl

    from recbook.core.engine import Engine
    from recbook.data.ratings import Ratings

type FilePath = str | PathLike[str]
type DataFrame = pd.DataFrame | pl.DataFrame | pl.LazyFrame
type DataSource = Ratings | FilePath | DataFrame
"""Ratings, the name of a data set, a path or a data frame: anything that `recbook.load` accepts."""

type EntityId = int | float | str | np.generic
"""The caller's identifier of a user or an item. 196, 196.0 and "196" are the same id."""
type UserIds = EntityId | Iterable[EntityId]
type ItemIds = EntityId | Iterable[EntityId] | pd.DataFrame
"""One item or several, by id or title, or a frame with an `item` column."""
type RatedItems = ItemIds | Mapping[EntityId, float]
"""Liked items, oldest first, or a mapping from items to ratings."""

type EngineSpec = Engine | str
"""An engine, or the name of a built-in kind."""
type JsonValue = bool | int | float | str | list[JsonValue] | dict[str, JsonValue] | None
