"""Synthetic ratings with skewed activity, latent factors and sessions. They are no evidence about real users."""

from dataclasses import replace
from itertools import compress

import numpy as np

from recbook.data.columns import from_columns
from recbook.data.ratings import Ratings
from recbook.errors import InputError
from recbook.numerics.parallel import map_blocks

GENRES = ("Action", "Comedy", "Drama", "Film-Noir", "Horror", "Romance", "Sci-Fi", "Thriller")
INITIAL_TIMESTAMP = 820_000_000
SECONDS_PER_YEAR = 365 * 86_400


def generate_ratings(users: int, items: int, ratings: int, *, step: float = 1.0, seed: int = 0) -> Ratings:
    """Generate synthetic ratings with timestamps, titles, years and genres.

    Each user samples items without replacement, with weights that are the item's popularity times the exponential of
    a scaled dot product of user and item factors.

    Parameters
    ----------
    users : int
        The number of users. Their ids are 1, 2, 3 and so on.
    items : int
        The number of items. Their ids are 1, 3, 5 and so on.
    ratings : int
        The number of ratings.
    step : float, default 1.0
        The ratings are multiples of `step`, from `step` to 5.
    seed : int, default 0
        The random seed.

    Returns
    -------
    Ratings
        Data with exactly these counts, named "synthetic".

    Raises
    ------
    InputError
        If `ratings` is less than `users` or `items`, or more than half of all pairs.

    Examples
    --------
    >>> from recbook.data.synthetic import generate_ratings
    >>> generate_ratings(users=60, items=40, ratings=900).shape
    (60, 40)
    """
    minimum, maximum = max(users, items), users * (items // 2)
    if not minimum <= ratings <= maximum:
        raise InputError(f"ratings must be between {minimum:,} and {maximum:,} (half of all pairs); got {ratings:,}.")
    rng = np.random.default_rng(seed)
    counts = _sample_history_lengths(users, items // 2, ratings, rng)
    user = np.repeat(np.arange(users), counts)
    user_factors, item_factors = (rng.normal(0, 0.7, (size, len(GENRES))).astype(np.float32) for size in (users, items))
    # Popularity is flat at the head and steep in the tail, as in MovieLens.
    ranks = rng.permutation(items)
    log_popularity = (-0.5 * np.log(ranks + 1 + items / 2500) - 2.5 * np.log(ranks + items / 18)).astype(np.float32)
    # Every item has one guaranteed rater, sampled in proportion to activity.
    guaranteed_raters = user[rng.choice(ratings, items, replace=False)]

    def sample_items(start: int, stop: int) -> np.ndarray:
        # The n smallest exponential keys, each divided by its weight, are a weighted sample without replacement.
        keys = np.random.default_rng([seed, start]).standard_exponential((stop - start, items), np.float32)
        keys *= np.exp(-(user_factors[start:stop] @ item_factors.T * 0.6 + log_popularity))
        guaranteed_items = np.flatnonzero((guaranteed_raters >= start) & (guaranteed_raters < stop))
        keys[guaranteed_raters[guaranteed_items] - start, guaranteed_items] = -1
        pairs = zip(keys, counts[start:stop], strict=True)
        return np.concatenate([np.sort(np.argpartition(user_keys, count)[:count]) for user_keys, count in pairs])

    item = np.concatenate(map_blocks(sample_items, users, 64))
    scores = 3.2 + rng.normal(0, 0.4, users)[user] + rng.normal(0, 0.4, items)[item] + rng.normal(0, 0.7, ratings)
    for user_factor, item_factor in zip(user_factors.T, item_factors.T, strict=True):
        scores += 0.3 * user_factor[user] * item_factor[item]
    values = np.clip(np.round(scores / step) * step, step, 5)
    session_indices = rng.geometric(0.4, ratings) - 1
    timestamps = INITIAL_TIMESTAMP + rng.integers(18 * SECONDS_PER_YEAR, size=users)[user]
    timestamps += session_indices * (SECONDS_PER_YEAR // 12) + rng.integers(1800, size=ratings)
    data = from_columns(user + 1, 2 * item + 1, values, timestamps, name="synthetic")
    return replace(data, catalogue=replace(data.catalogue, attributes=_generate_attributes(item_factors, rng)))


def _sample_history_lengths(user_count: int, maximum: int, total: int, rng: np.random.Generator) -> np.ndarray:
    """Sample log-normal history lengths, with a lower bound and at most `maximum`, that sum to `total`."""
    counts = np.full(user_count, max(1, min(20, total // user_count // 2)))
    weights = rng.lognormal(0, 1.25, user_count)
    while remaining_count := total - counts.sum():
        weights[counts >= maximum] = 0
        counts = np.minimum(counts + rng.multinomial(remaining_count, weights / weights.sum()), maximum)
    return counts


def _generate_attributes(item_factors: np.ndarray, rng: np.random.Generator) -> dict[str, list]:
    years = (2015 - np.minimum(rng.exponential(20, len(item_factors)), 95)).astype(int).tolist()
    genres = [tuple(compress(GENRES, factors >= min(0.7, factors.max()))) for factors in item_factors]
    titles = [f"Synthetic film {2 * index + 1} ({year})" for index, year in enumerate(years)]
    return {"title": titles, "year": years, "genres": genres}
