"""How the notebooks reduce their work on a large data set."""

from dataclasses import replace

from recbook.data.ratings import Ratings
from recbook.report import Study

SAMPLE_USER_COUNT, SAMPLE_ITEM_COUNT = 3_000, 4_000
RECAGENT_SEED, SPLIT_COUNT = 42, 5


def sample_if_large(study: Study) -> Ratings:
    """Return the ratings for the slow engines: all of them, or a seeded sample if the data set is large."""
    if not study.large:
        return study.data
    name = (
        f"a seeded sample of {SAMPLE_USER_COUNT:,} users of {study.data.name}, "
        f"on its {SAMPLE_ITEM_COUNT:,} most-rated items"
    )
    return replace(study.data.sample(SAMPLE_USER_COUNT, SAMPLE_ITEM_COUNT), name=name)


def get_split_seeds(study: Study) -> list[int]:
    """Return five consecutive seeds from RecAgent's, or only RecAgent's if the study is large or small."""
    split_count = 1 if study.large or study.small else SPLIT_COUNT
    return list(range(RECAGENT_SEED, RECAGENT_SEED + split_count))
