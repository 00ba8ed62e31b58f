"""The factorization machine's summary of its posterior, and the update of that summary for new ratings.

Samples cannot be averaged over a long run, because the factors slowly rotate, and there are too many to store. So the
run is split into a few sample windows, each short enough to average, and a prediction is the mean over the windows.
"""

import copy
from collections.abc import Callable
from functools import partial

import numpy as np

from recbook.algorithms.fm.features import AXES, Design, build_implicit_sets
from recbook.algorithms.fm.gibbs import Chain, solve_vectors
from recbook.algorithms.fm.kernels import score_pairs
from recbook.algorithms.fm.likelihood import to_latent
from recbook.algorithms.fm.state import (
    ChainState,
    EffectMoments,
    IndexMaps,
    SampleWindow,
    expand_rows,
    find_previous_levels,
)
from recbook.data.histories import Histories

MAX_WINDOWS = 10


def sample_window(chain: Chain, sweep_count: int, learning_rate: float | None) -> tuple[SampleWindow, EffectMoments]:
    """Run `sweep_count` sweeps, and average the conditional means, which have less variance than the draws."""
    state = chain.state
    vectors = [np.zeros_like(means) for means in chain.conditional_means]
    variances = [np.zeros(len(means), np.float32) for means in chain.conditional_means]
    moment_sums = {effect.name: np.zeros((2, len(effect.keys)), np.float32) for effect in chain.design.effects}
    implicit_weights = np.zeros_like(vectors[1])

    def accumulate_sample(
        previous_means: list[np.ndarray], effect_moments: dict[str, tuple[np.ndarray, np.ndarray]]
    ) -> None:
        for axis in AXES:
            vectors[axis] += chain.conditional_means[axis] / sweep_count
            deviations = chain.vectors[axis] - previous_means[axis]
            variances[axis] += _compute_score_variances(chain, axis, deviations) / sweep_count
        variances[0] += 1 / (state["noise"] * state["steadiness"] * sweep_count)
        implicit_weights[:] += state["weights"][0].get("implicit", 0) / sweep_count
        for name, sums in moment_sums.items():
            sums += effect_moments[name]

    pending_tasks: list[Callable[[], None]] = []
    for _ in range(sweep_count):
        previous_means = list(chain.conditional_means)
        chain.run_sweep(learning_rate, concurrent_tasks=pending_tasks)
        pending_tasks = [partial(accumulate_sample, previous_means, dict(chain.effect_moments))]
    chain.run_tasks(*pending_tasks)
    window = SampleWindow(vectors=vectors, variances=variances, precision=[*map(np.copy, state["precision"])])
    if "implicit" in state["weights"][0]:
        window["implicit"] = implicit_weights
        impute_implicit_sets(chain.design, vectors[0], implicit_weights)
    return window, {
        name: {"means": sums[0] / sweep_count, "variances": sums[1] / sweep_count} for name, sums in moment_sums.items()
    }


def impute_implicit_sets(design: Design, user_vectors: np.ndarray, implicit_weights: np.ndarray) -> None:
    """Add the mean implicit set to the vectors of users with no ratings. An empty set is outside the training range."""
    users = design.axes[0]
    is_empty = users.rating_counts == 0
    if is_empty.any():
        user_vectors[is_empty] += (
            users.features["implicit"].sum(axis=1) @ implicit_weights / np.count_nonzero(~is_empty)
        )


def _compute_score_variances(chain: Chain, axis: int, deviations: np.ndarray) -> np.ndarray:
    """Compute the mean squared change in score from each vector's deviation, over the ratings of the other axis."""
    other_vectors, counts = chain.vectors[1 - axis].copy(), chain.design.axes[1 - axis].rating_counts
    other_vectors[:, 0] = 1
    second_moments = (other_vectors.T * (counts / counts.sum()).astype(np.float32)) @ other_vectors
    return np.einsum("ij,ij->i", deviations @ second_moments, deviations)


def average_moments(previous: EffectMoments, latest: EffectMoments, weight: float) -> EffectMoments:
    """Return the running mean in which `latest` has `weight`."""
    return {
        name: {key: previous[name][key] * (1 - weight) + values * weight for key, values in moments.items()}
        for name, moments in latest.items()
    }


def expand_moments(
    previous: EffectMoments, previous_state: ChainState, latest: EffectMoments, design: Design, index_maps: IndexMaps
) -> EffectMoments:
    """Map the `previous` moments to the levels of `design`. A new level takes its values from `latest`."""
    expanded = copy.deepcopy(latest)
    for effect in design.effects:
        is_retained, indices = find_previous_levels(previous_state["effects"][effect.name]["keys"], effect, index_maps)
        for key, values in expanded[effect.name].items():
            values[indices] = previous[effect.name][key][is_retained]
    return expanded


def update_windows(
    windows: list[SampleWindow], latest: SampleWindow, chain: Chain, index_maps: IndexMaps, is_new: np.ndarray
) -> list[SampleWindow]:
    """Return `windows` after one Kalman step on the new ratings, so that these have their full weight immediately."""
    design, state = chain.design, chain.state
    windows = [_expand_window(window, design, index_maps) for window in windows]
    new_pairs = design.pairs[0][is_new], design.pairs[1][is_new]
    targets = to_latent(state["scale"], design.ratings[is_new]) - chain.effect_sums[is_new]
    user_inverse_stds, new_pair_indices = np.sqrt(state["noise"] * state["steadiness"]), np.cumsum(is_new) - 1
    for axis, entities in enumerate(design.axes):
        # Select the CSR rows of the entities that have a new rating.
        rows = np.unique(new_pairs[axis])
        counts = entities.rating_counts[rows]
        indptr = np.r_[0, np.cumsum(counts)].astype(np.int32)
        offsets = np.arange(indptr[-1]) + np.repeat(entities.indptr[rows] - indptr[:-1], counts)
        positions = offsets if isinstance(entities.positions, slice) else entities.positions[offsets]
        residuals = np.zeros(len(offsets), np.float32)
        entries = entities.indices[offsets], residuals, user_inverse_stds[design.pairs[0][positions]]
        new_entries = np.flatnonzero(is_new[positions])
        pair_indices = new_pair_indices[positions[new_entries]]
        for window in windows:
            vectors = window["vectors"]
            window["variances"][axis][rows] = latest["variances"][axis][rows]
            residuals[new_entries] = (targets - score_pairs(*new_pairs, *vectors))[pair_indices]
            fixed_vectors, zeros = vectors[1 - axis].copy(), np.zeros((len(rows), vectors[0].shape[1]), np.float32)
            fixed_vectors[:, 0] = 0  # The residuals already account for these biases.
            prior = window["precision"][axis], zeros
            vectors[axis][rows] += solve_vectors(indptr, entries, fixed_vectors, prior, zeros.copy())
    return windows


def _expand_window(window: SampleWindow, design: Design, index_maps: IndexMaps) -> SampleWindow:
    expanded = window.copy()
    for key in ("vectors", "variances"):
        expanded[key] = [expand_rows(window[key][axis], index_maps[axis], len(design.axes[axis])) for axis in AXES]
    if "implicit" in window:
        expanded["implicit"] = expand_rows(window["implicit"], index_maps[1], len(design.axes[1]))
    return expanded


def fold_in_users(
    window: SampleWindow,
    state: ChainState,
    histories: Histories,
    mean_implicit_set: np.ndarray,
    rng: np.random.Generator | None = None,
) -> np.ndarray:
    """Return the vectors of cold-start users: their posterior means or, with `rng`, draws.

    The prior mean is the mean user vector, shifted by the difference of the user's implicit set from the mean one.
    """
    user_vectors, item_vectors = window["vectors"]
    prior_means = np.repeat(user_vectors.mean(axis=0, keepdims=True), len(histories), axis=0)
    if "implicit" in window:
        prior_means += build_implicit_sets(histories) @ window["implicit"] - mean_implicit_set @ window["implicit"]
    targets = to_latent(state["scale"], histories.stars.data)
    inverse_stds = np.full(len(targets), np.sqrt(state["noise"]), np.float32)
    draws = np.zeros_like(prior_means) if rng is None else rng.standard_normal(prior_means.shape, np.float32)
    indptr, indices = (array.astype(np.int32) for array in histories.csr_index[:2])
    solve_vectors(indptr, (indices, targets, inverse_stds), item_vectors, (window["precision"][0], prior_means), draws)
    return draws


def concatenate_vectors(matrices: list[np.ndarray]) -> np.ndarray:
    """Concatenate the vectors of several windows into wider ones, whose scores are the mean over the windows."""
    biases = np.mean([matrix[:, :1] for matrix in matrices], axis=0)
    return np.hstack([biases, *(matrix[:, 1:] * len(matrices) ** -0.5 for matrix in matrices)])
