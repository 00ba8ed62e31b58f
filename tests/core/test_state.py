from dataclasses import asdict, dataclass
from functools import cached_property

import pytest

import recbook as rb
from recbook.ai316 import OrdinalSampler
from recbook.algorithms.linear.ease import Ease
from recbook.core.state import declare_engine, declare_state, get_state, get_state_keys
from recbook.online import GroupMeans


@declare_engine
class RenamedStateEngine(rb.Engine):
    item_counts: object = declare_state("counts")


class KeyCollisionEngine(RenamedStateEngine):
    def learn(self, ratings):
        self.item_counts, self.counts = ratings.item_counts, "an attribute of the subclass"


@declare_engine
class UnregisteredEngine(RenamedStateEngine):
    def learn(self, ratings):
        self.item_counts = ratings.item_counts


class LinearEngine(rb.Engine):
    """Has the name of a built-in base class."""

    def learn(self, ratings):
        self.weights = ratings.item_counts


@pytest.mark.parametrize("kind", [*rb.engines(), GroupMeans, OrdinalSampler])
def test_built_in_engine_declares_every_attribute(kind, small_ratings, create_quick_engine):
    engine = (create_quick_engine(kind) if isinstance(kind, str) else kind()).fit(small_ratings)
    engine.recommend(1)
    attributes = {name for name in vars(engine) if not isinstance(getattr(type(engine), name, None), cached_property)}
    assert attributes <= get_state_keys(type(engine)).keys()


def test_stored_key_does_not_collide_with_subclass_attribute(small_ratings, tmp_path):
    KeyCollisionEngine().fit(small_ratings).save(tmp_path / "engine")
    loaded = rb.load_engine(tmp_path / "engine")
    assert loaded.counts == "an attribute of the subclass"
    assert loaded.item_counts.tolist() == get_state(loaded)["counts"].tolist() == small_ratings.item_counts.tolist()


def test_user_class_named_like_built_in_class_is_loaded(small_ratings, tmp_path):
    LinearEngine().fit(small_ratings).save(tmp_path / "engine")
    assert type(rb.load_engine(tmp_path / "engine")) is LinearEngine


def test_subclass_of_built_in_engine_learns_from_copy(small_ratings):
    class Subclass(Ease):
        def learn(self, ratings):
            assert ratings is not small_ratings

    assert not Subclass().fit(small_ratings).is_built_in


def test_declared_engine_outside_registry_is_loaded(small_ratings, tmp_path):
    UnregisteredEngine().fit(small_ratings).save(tmp_path / "engine")
    loaded = rb.load_engine(tmp_path / "engine")
    assert type(loaded) is UnregisteredEngine
    assert loaded.item_counts.tolist() == small_ratings.item_counts.tolist()


@dataclass
class StateMethodEngine(rb.Engine):
    exponent: float = 1.0

    def learn(self, ratings):
        self.weights = ratings.item_counts**self.exponent

    def get_state(self):
        return "unrelated to saving"


def test_user_engine_with_state_method_is_saved_whole(small_ratings, tmp_path):
    StateMethodEngine().fit(small_ratings).save(tmp_path / "engine")
    loaded = rb.load_engine(tmp_path / "engine")
    assert loaded.data.fingerprint == small_ratings.fingerprint
    assert asdict(loaded) == {"seed": 0, "exponent": 1.0}
