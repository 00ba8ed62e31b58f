"""The default metadata of the MovieLens sets. It serves text search only: engines never see it."""

import logging
import re
from collections.abc import Mapping

from recbook.data.attributes import AttributeColumn
from recbook.data.metadata import add_metadata
from recbook.data.ratings import Ratings
from recbook.errors import MetadataUnavailableError, NotApplicable

_MOVIELENS_NAME = re.compile(r"ml-(?:\d+[km]|latest)|movielens", re.IGNORECASE)


def load_item_attributes(data: Ratings) -> Mapping[str, AttributeColumn]:
    """Return the item columns of `data`, with the default metadata if it is a MovieLens set and that is available."""
    is_movielens = any(map(_MOVIELENS_NAME.match, (data.origin, data.name)))
    if is_movielens and "tags" not in data.catalogue.attributes:
        try:
            data = add_metadata(data)
        except (MetadataUnavailableError, NotApplicable) as error:
            logging.getLogger("recbook").warning("Searching without directors, countries and tags. %s", error)
    return data.catalogue.attributes
