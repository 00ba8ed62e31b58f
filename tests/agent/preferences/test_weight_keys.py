import json
from pathlib import Path

import pytest

import recbook as rb
from recbook.agent.preferences.weight_keys import SCHEMA_1_DEFAULTS, build_weight_key, describes_engine, find_weight

FIXTURES = Path(__file__).parents[2] / "fixtures"


def test_weight_keys_contain_only_non_default_settings():
    engine_repr = "knn(seed=0, neighbours=20, shrinkage=30.0)"
    engine = rb.engine("knn", neighbours=20)
    assert json.loads(build_weight_key("a model", engine)) == ["a model", "knn", {"neighbours": "20"}]
    assert describes_engine(engine_repr, engine)
    assert not any(describes_engine(text, rb.engine("knn")) for text in (engine_repr, "knn()", "knn("))


@pytest.mark.parametrize("kind", SCHEMA_1_DEFAULTS)
def test_schema_1_weight_applies_to_default_and_saved_engines(kind):
    saved = rb.load_engine(FIXTURES / f"engines-1/{'blend-any' if kind == 'blend' else kind}.recbook")
    default_settings = dict(setting.split("=") for setting in SCHEMA_1_DEFAULTS[kind].split(", "))
    saved_settings = {
        name: default if saved.get_params().get(name) is None else repr(saved.get_params()[name])
        for name, default in default_settings.items()
    }
    for engine, settings in ((rb.engine(kind), default_settings), (saved, saved_settings)):
        weights = {f"('m', {kind}({', '.join(map('='.join, settings.items()))}), 'films')": 0.5}
        assert (find_weight(weights, "m", engine), find_weight(weights, "other", engine)) == (0.5, None)


def test_schema_1_weight_requires_matching_settings():
    weights = {"('m', mf(seed=0, factors=6, iterations=3, regularization=1.0, update_iterations=2), 'films')": 0.5}
    engine = rb.engine("mf", factors=6, iterations=3)
    assert find_weight(weights, "m", engine) == 0.5
    assert find_weight(weights, "m", rb.engine("mf")) is None
    assert find_weight(weights, "m", rb.engine("mf", factors=7, iterations=3)) is None
    assert find_weight(weights | {build_weight_key("m", engine): 0.0}, "m", engine) == 0.0
