"""The last stage of loading, shared by files and data frames: typed columns become `Ratings`."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from recbook.data.columns import from_columns
from recbook.data.ratings import Ratings
from recbook.data.readers.column_names import normalize_name
from recbook.data.readers.column_selection import ColumnSelection
from recbook.data.readers.item_metadata import set_item_attributes
from recbook.data.readers.options import RATING_ROLES, Options


def build_ratings(columns: Any, selection: ColumnSelection, options: Options, **arguments: Any) -> Ratings:
    """Build `Ratings` from a mapping of the selected names to Series. `arguments` are passed to `from_columns`."""
    roles = selection.roles
    role_columns: list[Any] = [columns[roles[role]] if role in roles else None for role in RATING_ROLES]
    variables = [columns[variable].to_numpy() for variable in selection.variables]
    role_columns.append(np.column_stack(variables) if variables else None)
    data = from_columns(
        *role_columns,
        feedback=options.feedback,
        chronological=options.chronological,
        is_epoch=options.time_format is not None,
        rating_name=normalize_name(roles.get("rating", "")),
        **arguments,
    )
    if selection.attributes:  # each item's first row describes it
        ids = pd.Series(columns[roles["item"]].to_numpy()).drop_duplicates()
        values = {role: list(columns[column].to_numpy()[ids.index]) for role, column in selection.attributes.items()}
        data = set_item_attributes(data, data.catalogue.lookup(ids.tolist()), values)
    return replace(data, notes=(*data.notes, *selection.notes))
