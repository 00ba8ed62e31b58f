"""Online evaluation: RecLab's simulated environments, recommenders built on any engine, and experiments."""

from recbook.online.engines.cosine_neighbors import CosineNeighbors
from recbook.online.engines.rating_ease import RatingEase
from recbook.online.environment import Environment
from recbook.online.experiments import compare_online, run_experiment, summarise_trials, trial_means
from recbook.online.exploration import EpsilonGreedy, Greedy, PowerSampling, SoftmaxSampling, Thompson
from recbook.online.metrics import Step
from recbook.online.offline_metrics import initial_ratings, offline_scores
from recbook.online.recommenders.adaptive.policy import AdaptiveRec
from recbook.online.recommenders.agent import AgentRec
from recbook.online.recommenders.base import EngineRec, Recommender
from recbook.online.recommenders.baselines import PerfectRec, RandomRec, TopPop
from recbook.online.recommenders.boredom import BoredomRec
from recbook.online.recommenders.gradient_models import Autorec, Cfnade, Llorma
from recbook.online.recommenders.group_means import GroupMeans
from recbook.online.recommenders.libfm import LibFM
from recbook.online.recommenders.predict import PredictRecommender
from recbook.online.recommenders.similarity_models import EASE, SLIM, KNNRecommender
from recbook.online.registry import WORLDS, make
from recbook.online.worlds.base import World
from recbook.online.worlds.beta_rank import BetaRank
from recbook.online.worlds.contextual import Contextual
from recbook.online.worlds.dataset_latent import DatasetLatentFactor
from recbook.online.worlds.fixed_rating import FixedRating
from recbook.online.worlds.latent import LatentFactorBehavior, Schmit
from recbook.online.worlds.topics import Topics

__all__ = [
    "EASE",
    "SLIM",
    "WORLDS",
    "AdaptiveRec",
    "AgentRec",
    "Autorec",
    "BetaRank",
    "BoredomRec",
    "Cfnade",
    "Contextual",
    "CosineNeighbors",
    "DatasetLatentFactor",
    "EngineRec",
    "Environment",
    "EpsilonGreedy",
    "FixedRating",
    "Greedy",
    "GroupMeans",
    "KNNRecommender",
    "LatentFactorBehavior",
    "LibFM",
    "Llorma",
    "PerfectRec",
    "PowerSampling",
    "PredictRecommender",
    "RandomRec",
    "RatingEase",
    "Recommender",
    "Schmit",
    "SoftmaxSampling",
    "Step",
    "Thompson",
    "TopPop",
    "Topics",
    "World",
    "compare_online",
    "initial_ratings",
    "make",
    "offline_scores",
    "run_experiment",
    "summarise_trials",
    "trial_means",
]
