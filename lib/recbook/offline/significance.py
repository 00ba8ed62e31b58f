"""Bootstrap confidence intervals and paired tests over units (users, trials or runs), with Holm's correction."""

from collections.abc import Hashable, Sequence

import numpy as np
import pandas as pd
from scipy import special

from recbook.errors import InputError
from recbook.numerics.jit import kernel, splitmix64
from recbook.numerics.parallel import map_blocks
from recbook.offline.metrics import get_power
from recbook.validation import check_integer

CONFIDENCE_LEVEL = 0.95
WEIGHT_COLUMN = "ratings"
"""The name of the optional column that weights a table's rows, such as users by their number of test ratings."""


def summarise(
    values: pd.DataFrame,
    metrics: Sequence[str],
    baseline: Hashable | None = None,
    *,
    group: str = "engine",
    unit: str = "user",
    resamples: int | None = None,
    seed: int = 0,
) -> pd.DataFrame:
    """Compute each group's means with 95% bootstrap confidence intervals, and paired tests against a baseline.

    Units are resampled, so repeated rows of a unit (one per split, for example) are averaged first. A column that is
    named after a registered metric is aggregated like that metric: "RMSE" as a root mean square.

    Parameters
    ----------
    values : DataFrame
        A tidy table with the columns `group`, `unit` and `metrics`. A column named "ratings" weights the rows.
    metrics : sequence of str
        The columns to summarize.
    baseline : hashable, optional
        The group that the others are tested against, on the units that both have.
    group : str, default "engine"
        The column that identifies what is compared.
    unit : str, default "user"
        The column that identifies what is resampled and paired.
    resamples : int, optional
        The number of bootstrap resamples. The default is 2,000, and up to 50,000 if there are few units.
    seed : int, default 0
        The seed of the resampling.

    Returns
    -------
    DataFrame
        One row per group, with the columns `M`, `M low` and `M high` for each metric `M`. With a `baseline`, also the
        paired difference (`M gain`, `M gain low`, `M gain high`) and its two-sided p-value `M p`, with Holm's
        correction over the whole table.

    Raises
    ------
    InputError
        If `baseline` is not a group, a value is not finite, or `resamples` is not a positive integer.
    """
    group_indices, groups = pd.factorize(values[group])
    unit_indices, units = pd.factorize(values[unit], sort=True)
    if baseline is not None and baseline not in groups:
        raise InputError(f"Unknown baseline {baseline!r}. Choose from: {', '.join(map(str, groups))}.")
    cell_indices, shape = unit_indices * len(groups) + group_indices, (len(units), len(groups))
    row_weights = values[WEIGHT_COLUMN].to_numpy(float) if WEIGHT_COLUMN in values else np.ones(len(values))
    powers = np.array([get_power(metric) for metric in metrics])

    def sum_by_cell(column: np.ndarray) -> np.ndarray:
        return np.bincount(cell_indices, column, shape[0] * shape[1]).reshape(shape)

    row_values = values[list(metrics)].to_numpy(float) ** powers
    if not np.isfinite(row_values).all():
        raise InputError(f"values must be finite in the columns {list(metrics)}; got NaN or infinity.")
    # The axes are unit, group and metric.
    weight_sums = sum_by_cell(row_weights)[:, :, None]
    value_sums = np.stack([sum_by_cell(row_weights * column) for column in row_values.T], axis=2)
    means = value_sums / np.maximum(weight_sums, 1e-300)
    weights = weight_sums if WEIGHT_COLUMN in values else (weight_sums > 0).astype(float)
    samples = [(means, weights)]
    if baseline is not None:
        baseline_index = [groups.get_loc(baseline)]
        pair_weights = weights * (weights[:, baseline_index] > 0)
        if not (weights > 0).all():  # Some units are unpaired, so the paired means need separate sums.
            samples += [(means, pair_weights), (np.broadcast_to(means[:, baseline_index], means.shape), pair_weights)]
    terms = np.stack([np.concatenate([mean * weight, weight], axis=2) for mean, weight in samples], axis=1)
    sums = _compute_resampled_sums(terms.reshape(len(units), -1), resamples, seed).reshape(-1, *terms.shape[1:])
    with np.errstate(invalid="ignore", divide="ignore"):
        draws = (sums[..., :-1] / sums[..., -1:]) ** (1 / powers)
    estimate, *bounds = _compute_interval(draws[:, 0], (weights > 0).sum(axis=0))
    is_fraction = ((row_values >= 0) & (row_values <= 1)).all(axis=0)
    low, high = np.where(is_fraction, np.clip(bounds, 0, 1), bounds)  # A widened interval can exceed [0, 1].
    columns = {"": estimate, " low": low, " high": high}
    if baseline is not None:
        gains = draws[:, 1] - draws[:, 2] if len(samples) > 1 else draws[:, 0] - draws[:, 0, baseline_index]
        gains[:, baseline_index] = np.nan
        pair_counts = (pair_weights > 0).sum(axis=0)
        columns[" gain"], columns[" gain low"], columns[" gain high"] = _compute_interval(gains, pair_counts)
        columns[" p"] = apply_holm_correction(_compute_p_values(gains, pair_counts))
    table = {f"{name}{suffix}": columns[suffix][:, index] for index, name in enumerate(metrics) for suffix in columns}
    return pd.DataFrame(table, index=pd.Index(groups, name=group))


def _compute_resampled_sums(terms: np.ndarray, resamples: int | None, seed: int) -> np.ndarray:
    """Return the column sums of `terms` in row 0, and those of one bootstrap resample in each further row."""
    unit_count = len(terms)
    if resamples is None:
        resamples = int(np.clip(5e7 / unit_count, 2000, 50_000))  # More let a corrected p-value fall below 0.001.

    seed = check_integer("seed", seed, minimum=0) % 2**62  # The kernel takes an int64.

    def sum_block(start: int, stop: int) -> np.ndarray:
        return _draw_counts(seed, start, stop, unit_count) @ terms

    blocks = map_blocks(sum_block, check_integer("resamples", resamples), max(16, 250_000 // unit_count))
    return np.vstack([terms.sum(axis=0), *blocks])


@kernel
def _draw_counts(seed: int, start: int, stop: int, size: int) -> np.ndarray:
    """Count how often each of `size` units is drawn, in each of the resamples `start` to `stop`."""
    counts, buffer = np.empty((stop - start, size)), np.empty(size, np.uint8)
    for resample in range(start, stop):
        buffer[:] = 0
        stream = splitmix64(splitmix64(np.uint64(seed + 1)) + np.uint64(resample))
        for draw in range(size):
            buffer[((splitmix64(stream + np.uint64(draw)) >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)] += 1
        for unit_index in range(size):
            counts[resample - start, unit_index] = buffer[unit_index]
    return counts


def _compute_deviations(draws: np.ndarray) -> np.ndarray:
    """Subtract the estimate in row 0 from each resample. A resample with no unit of a group deviates by 0."""
    return np.nan_to_num(draws[1:] - draws[0])


def _compute_interval(draws: np.ndarray, unit_counts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the estimate and its percentile interval, widened by Student's t to keep its coverage with few units."""
    upper_quantile = (1 + CONFIDENCE_LEVEL) / 2
    degrees_of_freedom = np.where(unit_counts > 1, unit_counts - 1, np.nan)
    quantile_ratio = special.stdtrit(degrees_of_freedom, upper_quantile) / special.ndtri(upper_quantile)
    scale_factor = quantile_ratio * np.sqrt(unit_counts / degrees_of_freedom)
    low, high = np.quantile(_compute_deviations(draws), [1 - upper_quantile, upper_quantile], axis=0) * scale_factor
    return draws[0], draws[0] + low, draws[0] + high


def _compute_p_values(gains: np.ndarray, unit_counts: np.ndarray) -> np.ndarray:
    """Return the fraction of resamples that deviate by at least the gain. The sample counts too, so it is never 0.

    The bootstrap is anticonservative with few units, so a t-test on its standard error and a sign test in which all
    signs agree give lower bounds.
    """
    deviations, absolute_gains = _compute_deviations(gains), np.abs(gains[0])
    bootstrap_p = (1 + (np.abs(deviations) >= absolute_gains - 1e-12).sum(axis=0)) / len(gains)
    degrees_of_freedom = np.maximum(unit_counts - 1, 1)
    standard_errors = deviations.std(axis=0) * np.sqrt(np.maximum(unit_counts, 1) / degrees_of_freedom)
    t_test_p = 2 * special.stdtr(degrees_of_freedom, -absolute_gains / np.maximum(standard_errors, 1e-300))
    return np.maximum(np.maximum(bootstrap_p, t_test_p), np.minimum(2.0 ** (1.0 - unit_counts), 1))


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    """Apply Holm's (1979) step-down correction over all entries that are not NaN."""
    order = np.argsort(p_values, axis=None)[: np.count_nonzero(~np.isnan(p_values))]
    corrected = np.full(p_values.shape, np.nan)
    corrected.flat[order] = np.minimum(np.maximum.accumulate(p_values.flat[order] * np.arange(len(order), 0, -1)), 1)
    return corrected


def format_p_value(p_value: float) -> str:
    return "p<0.001" if p_value < 0.001 else f"p={p_value:.3f}"


def describe_gain(row: pd.Series, metric: str) -> str:
    """Describe the paired test in a row of `summarise`, as in "higher by 0.031 (p<0.001)"."""
    gain, p_value = row[f"{metric} gain"], row[f"{metric} p"]
    if p_value < 1 - CONFIDENCE_LEVEL:
        return f"{'higher' if gain > 0 else 'lower'} by {abs(gain):.3f} ({format_p_value(p_value)})"
    return f"not significantly different ({gain:+.3f}, {format_p_value(p_value)})"
