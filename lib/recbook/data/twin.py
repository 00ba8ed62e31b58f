"""A synthetic data set with the counts and the file layout of ml-20m. It measures time and memory, not accuracy."""

from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from recbook.data.synthetic import generate_ratings

RATINGS, USERS, ITEMS = 20_000_263, 138_493, 26_744


def write_twin(parent: Path, fraction: float = 1.0, items: int = ITEMS) -> Path:
    """Write `fraction` of the users and ratings to a directory in `parent`, unless it exists, and return its path."""
    directory = parent / f"synthetic-twin-{round(RATINGS * fraction)}x{items}"
    if directory.exists():
        return directory
    data = generate_ratings(round(USERS * fraction), items, round(RATINGS * fraction), step=0.5)
    ids = {"userId": data.people.ids[data.user], "movieId": data.catalogue.ids[data.item]}
    titles, genres = data.catalogue.attributes["title"], list(map("|".join, data.catalogue.attributes["genres"]))
    parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=parent) as temporary_directory:
        staging = Path(temporary_directory) / "twin"
        staging.mkdir()
        pl.DataFrame(ids | {"rating": data.rating, "timestamp": data.timestamp}).write_csv(staging / "ratings.csv")
        pl.DataFrame({"movieId": data.catalogue.ids, "title": titles, "genres": genres}).write_csv(
            staging / "movies.csv"
        )
        staging.rename(directory)
    return directory
