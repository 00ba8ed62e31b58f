"""Players of environment 3, where the reward is the price of a purchased item."""

import copy
from collections.abc import Callable
from typing import Protocol, override, runtime_checkable

import numpy as np
from numpy.typing import ArrayLike
from scipy import linalg, special

from recbook.ai316.environments import Environment, PurchaseEpisode
from recbook.ai316.messages import PairBatch, ResponseParser, concatenate_batches
from recbook.ai316.players import EnginePlayer, Player, maximize_expected_reward
from recbook.ai316.sampler.variables import ITEM, USER, compute_standardization, detect_variable_types
from recbook.core.registry import KINDS, engine
from recbook.errors import InputError
from recbook.numerics.parallel import limit_blas_threads
from recbook.validation import check_choice

MAX_EFFECT_COUNT = 300  # Higher ids get no random effect, which bounds the cost of a refit.
INITIAL_NEWTON_STEPS = 15
INTERCEPT_VARIANCE, LINEAR_VARIANCE, EFFECT_VARIANCE = 4.0, 0.003, 0.1
USER_ITEM_PRODUCT_VARIANCE, OTHER_PRODUCT_VARIANCE = 0.03, 0.0005
TERM_DOF, EFFECT_DOF = 1.0, 10.0  # The priors' degrees of freedom.
EXPLORATION_WEIGHT = 0.5


def create_purchase_player(name: str, environment: object, seed: int) -> Player:
    factories: dict[str, Callable[[], Player]] = {
        "best": BayesianPlayer,
        "logistic": LogisticPlayer,
        "dearest": HighestPricePlayer,
        "random": lambda: RandomPlayer(seed),
        "all-knowing": lambda: OraclePlayer(environment),
    }
    check_choice("player", name, factories | KINDS)
    return factories[name]() if name in factories else EnginePlayer(engine(name))


@runtime_checkable
class Classifier(Protocol):
    """A binary classifier with scikit-learn's interface."""

    def fit(self, features: np.ndarray, labels: np.ndarray, /) -> object: ...

    def predict_proba(self, features: np.ndarray, /) -> ArrayLike: ...


class ClassifierPlayer(Player):
    """Fit a copy of a classifier to the price and the variables of all offers so far, after each batch."""

    def __init__(self, classifier: Classifier) -> None:
        super().__init__()
        self.template = classifier

    @override
    def begin(self, wire: ResponseParser) -> None:
        if wire.env != 3:
            raise InputError(f"A classifier predicts purchases, so it needs environment 3; got environment {wire.env}.")
        self.features, self.labels = wire.first.variables[:0], np.empty(0, int)
        self.classifier: Classifier | None = None
        super().begin(wire)

    @override
    def learn(self, rows: PairBatch, outcomes: np.ndarray) -> None:
        self.features, self.labels = np.vstack([self.features, rows.variables]), np.append(self.labels, outcomes > 0)
        if 0 < self.labels.sum() < len(self.labels):  # Most classifiers need both classes.
            self.classifier = copy.deepcopy(self.template)
            self.classifier.fit(self.features.copy(), self.labels.copy())

    @override
    def answer(self, question: PairBatch) -> int:
        if self.classifier is None:
            return maximize_expected_reward(question, 1)
        probabilities, count = np.asarray(self.classifier.predict_proba(question.variables.copy())), len(question.item)
        if probabilities.shape not in ((count,), (count, 2)) or not np.isfinite(probabilities).all():
            raise InputError(
                f"{type(self.classifier).__name__}.predict_proba must return finite numbers with shape ({count}, 2) or "
                f"({count},); got shape {probabilities.shape} and the values {probabilities.ravel()[:3]}."
            )
        return maximize_expected_reward(question, probabilities.reshape(count, -1)[:, -1])


class RandomPlayer(Player):
    def __init__(self, seed: int = 0) -> None:
        super().__init__()
        self.rng = np.random.default_rng(seed)

    @override
    def answer(self, question: PairBatch) -> int:
        return int(self.rng.integers(len(question.item)))


class HighestPricePlayer(Player):
    @override
    def answer(self, question: PairBatch) -> int:
        return maximize_expected_reward(question, 1)


class OraclePlayer(Player):
    """A reference policy that reads the true purchase probabilities from the environment."""

    def __init__(self, environment: object) -> None:
        super().__init__()
        if not isinstance(environment, Environment):
            raise InputError("The all-knowing player reads the true probabilities, so env must not be remote.")
        self.environment = environment

    @override
    def answer(self, question: PairBatch) -> int:
        assert isinstance(self.environment.episode, PurchaseEpisode)
        return maximize_expected_reward(question, self.environment.episode.compute_purchase_probabilities())


class LogisticPlayer(Player):
    """Logistic regression on the price and the variables, refitted after each batch."""

    @override
    def begin(self, wire: ResponseParser) -> None:
        self.history = PairBatch(*(column[:0] for column in wire.first))
        self.is_purchased, self.weights = np.empty(0, bool), np.empty(0)
        super().begin(wire)

    def build_terms(self, pairs: PairBatch) -> np.ndarray:
        return pairs.variables

    def build_features(self, pairs: PairBatch) -> np.ndarray:
        return np.c_[np.ones(len(pairs.item)), (self.build_terms(pairs) - self.means) * self.inverse_stds]

    def compute_prior_variances(self) -> np.ndarray:
        return np.ones(len(self.weights))

    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        return special.expit(features @ self.weights)

    @override
    def learn(self, rows: PairBatch, outcomes: np.ndarray) -> None:
        """Run Newton's method with a warm start. The last Hessian gives the Laplace approximation of the posterior."""
        self.history = concatenate_batches([self.history, rows])
        self.is_purchased = np.append(self.is_purchased, outcomes > 0)
        self.means, self.inverse_stds = compute_standardization(self.build_terms(self.history))
        features, is_first_fit = self.build_features(self.history), not len(self.weights)
        if is_first_fit:
            self.weights, self.covariance = np.zeros(features.shape[1]), 0.1 * np.eye(features.shape[1])
        with limit_blas_threads():
            for _ in range(INITIAL_NEWTON_STEPS if is_first_fit else 1):
                precision, probabilities = 1 / self.compute_prior_variances(), special.expit(features @ self.weights)
                weighted_features = features * np.sqrt(probabilities * (1 - probabilities))[:, None]
                self.covariance = linalg.inv(weighted_features.T @ weighted_features + np.diag(precision))
                step = self.covariance @ (features.T @ (self.is_purchased - probabilities) - precision * self.weights)
                self.weights = self.weights + step / max(1, np.abs(step).max())

    @override
    def answer(self, question: PairBatch) -> int:
        probabilities = self.predict_probabilities(self.build_features(question)) if len(self.weights) else 1
        return maximize_expected_reward(question, probabilities)


class BayesianPlayer(LogisticPlayer):
    """Logistic regression with products of variables, user and item effects, learned priors and an exploration bonus.

    The terms have Student's t priors, which let a few weights grow and shrink the rest. The product of a user variable
    and an item variable has the widest prior.
    """

    @property
    def effect_counts(self) -> list[int]:
        return [min(self.wire.n_users, MAX_EFFECT_COUNT), min(self.wire.n_items, MAX_EFFECT_COUNT)]

    @override
    def build_terms(self, pairs: PairBatch) -> np.ndarray:
        left, right = np.triu_indices(pairs.variables.shape[1], 1)
        return np.c_[pairs.variables, pairs.variables[:, left] * pairs.variables[:, right]]

    @override
    def build_features(self, pairs: PairBatch) -> np.ndarray:
        indicators = [ids[:, None] == np.arange(count) for ids, count in zip(pairs, self.effect_counts, strict=False)]
        return np.hstack([super().build_features(pairs), *indicators])

    @override
    def compute_prior_variances(self) -> np.ndarray:
        """Run one expectation-maximization step on the variances."""
        variable_count = self.history.variables.shape[1]
        standardized = (self.history.variables - self.means[:variable_count]) * self.inverse_stds[:variable_count]
        entity_types = detect_variable_types(standardized, self.history.user, self.history.item)[0]
        left, right = (entity_types[indices] for indices in np.triu_indices(variable_count, 1))
        is_user_item_product = ((left == USER) & (right == ITEM)) | ((left == ITEM) & (right == USER))
        product_variances = np.where(is_user_item_product, USER_ITEM_PRODUCT_VARIANCE, OTHER_PRODUCT_VARIANCE)
        base_variances = np.r_[np.full(variable_count, LINEAR_VARIANCE), product_variances]
        moments = self.weights**2 + np.diag(self.covariance)
        _, term_moments, *groups = np.split(moments, np.cumsum([1, len(base_variances), self.effect_counts[0]]))
        term_variances = (TERM_DOF * base_variances + term_moments) / (TERM_DOF + 1)
        group_variances = [(EFFECT_DOF * EFFECT_VARIANCE + group.sum()) / (EFFECT_DOF + len(group)) for group in groups]
        return np.r_[INTERCEPT_VARIANCE, term_variances, np.repeat(group_variances, self.effect_counts)]

    @override
    def predict_probabilities(self, features: np.ndarray) -> np.ndarray:
        """Return an upper confidence bound. Centering removes the terms that all candidates share from the bonus."""
        contrasts = features - features.mean(axis=0)
        std = np.sqrt(np.maximum(np.vecdot(contrasts @ self.covariance, contrasts), 0))
        return special.expit(features @ self.weights + EXPLORATION_WEIGHT * std)
