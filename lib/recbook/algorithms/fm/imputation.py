"""Imputation of the effects of timestamps and variables, for a prediction that lacks them.

Zero would be biased: a user's only session absorbs part of that user's bias, and a variable may describe the user or
the item. So each effect is replaced by its expected value for the user and the item.
"""

import numpy as np

from recbook.algorithms.fm.features import AXES, Design, Effect
from recbook.algorithms.fm.kernels import score_pairs
from recbook.algorithms.fm.state import EffectMoments, ImputedContext

BACKFITTING_ITERATIONS = 5
SHRINKAGE = 3.0


def impute_context(design: Design, moments: EffectMoments) -> ImputedContext:
    """Approximate the sum of each source's effects on the training ratings with user and item vectors."""
    imputed = {}
    for source in dict.fromkeys(effect.source for effect in design.effects):
        effects = [effect for effect in design.effects if effect.source == source]
        effect_sums, variance = np.zeros(len(design.ratings)), 0.0
        for effect in effects:
            levels = design.levels[effect.name]
            effect_sums += moments[effect.name]["means"][levels] * effect.values
            variance += float(np.mean(moments[effect.name]["variances"][levels] * effect.values**2))
        user_vectors, item_vectors = _build_interaction_vectors(design, effects, moments)
        residuals = effect_sums - score_pairs(*design.pairs, user_vectors, item_vectors)
        user_vectors[:, 0], item_vectors[:, 0] = _fit_biases(design, residuals)
        residuals = effect_sums - score_pairs(*design.pairs, user_vectors, item_vectors)
        imputed[source] = user_vectors, item_vectors, variance + float(np.var(residuals))
    return imputed


def _build_interaction_vectors(
    design: Design, effects: list[Effect], moments: EffectMoments
) -> tuple[np.ndarray, np.ndarray]:
    """Model each variable as a user bias plus an item bias, and return vectors for the resulting user × item terms."""
    variables = [effect.values for effect in effects if effect.axis is None and len(effect.variables) == 1]
    biases = [np.zeros((len(entities), len(variables))) for entities in design.axes]
    slopes = [np.zeros_like(biases[axis]) for axis in AXES]
    for index, values in enumerate(variables):
        biases[0][:, index], biases[1][:, index] = _fit_biases(design, values)
    for effect in effects:
        weights = moments[effect.name]["means"]
        if len(effect.variables) == 2:
            slopes[0][:, effect.variables] += weights * biases[0][:, effect.variables[::-1]]
        elif effect.variables and effect.axis is not None:
            slopes[effect.axis][np.unique(design.pairs[effect.axis]), effect.variables[0]] += weights
    return (
        np.hstack([np.zeros((len(biases[0]), 1)), slopes[0], biases[0]], dtype=np.float32),
        np.hstack([np.zeros((len(biases[1]), 1)), biases[1], slopes[1]], dtype=np.float32),
    )


def _fit_biases(design: Design, values: np.ndarray) -> list[np.ndarray]:
    """Fit user and item biases to `values` by backfitting. Larger residuals shrink them more toward 0."""
    biases = [np.zeros(len(entities)) for entities in design.axes]
    residuals, mean_square = values.astype(float), np.mean(values**2)
    for _ in range(BACKFITTING_ITERATIONS):
        for axis, indices in enumerate(design.pairs):
            shrinkage = SHRINKAGE * np.mean(residuals**2) / (mean_square + 1e-12) + 1e-6
            residuals += biases[axis][indices]
            sums = np.bincount(indices, residuals, len(biases[axis]))
            biases[axis] = sums / (design.axes[axis].rating_counts + shrinkage)
            residuals -= biases[axis][indices]
    return biases
