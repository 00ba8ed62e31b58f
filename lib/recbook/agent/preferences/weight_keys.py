"""Keys of fusion weights: the model, the engine's kind and its non-default settings. A new setting changes no key."""

import ast
import json
from collections.abc import Mapping

import recbook as rb
from recbook.core.engine import Engine
from recbook.core.migrations import FORMAT_1_DEFAULTS

# The default engines of schema 1, whose keys spell out every setting.
SCHEMA_1_DEFAULTS = {
    "global-mean": "seed=0",
    "user-mean": "seed=0",
    "item-mean": "seed=0, unrated=None",
    "random": "seed=0",
    "popular": "seed=0",
    "user": "seed=0, neighbours=None, divide_by='all'",
    "item": "seed=0, neighbours=None",
    "mf": "seed=0, factors=6, iterations=15, regularization=1.0, update_iterations=2",
    "als": "seed=42, factors=64, iterations=20, alpha=1.0, regularization=0.1, binary=False",
    "fm": "seed=0, method='mcmc', factors=16, iterations=300, update_iterations=3, likelihood='auto', features=None, "
    "regularization=15.0, learning_rate=0.01, init_stdev=0.1",
    "knn": "seed=0, neighbours=100, shrinkage=2.0",
    "ease": "seed=0, regularization=None, per_rating=None, dtype='float32'",
    "ials": "seed=0, factors=64, iterations=10, alpha=None, regularization=None, binary=False, frequency_scaling=0.0, "
    "steps=2, update_iterations=2",
    "sequence": "seed=0, most_items=4000, decay=0.8, lookahead=0.3, regularization=100.0",
    "blend": "seed=0, most_items=4000, task='any', candidates=60, trees=100, leaves=15, learning_rate=0.06",
}


def build_weight_key(model_name: str | None, engine: Engine) -> str:
    defaults = _get_current_defaults(engine)
    non_default = {name: value for name, value in _format_settings(engine).items() if defaults.get(name) != value}
    return json.dumps([model_name, engine.kind, non_default], sort_keys=True)


def find_weight(weights: Mapping[str, float], model_name: str | None, engine: Engine) -> float | None:
    """Return the weight under the current key, or else the last one under a matching schema-1 key."""
    if (key := build_weight_key(model_name, engine)) in weights:
        return weights[key]
    return next((weights[key] for key in reversed([*weights]) if _matches_schema_1_key(key, model_name, engine)), None)


def _matches_schema_1_key(key: str, model_name: str | None, engine: Engine) -> bool:
    """The key is `repr((model_name, engine, data_name))`. A default of schema 1 also matches the current default."""
    prefix = f"({model_name!r}, "
    if not key.startswith(f"{prefix}{engine.kind}("):
        return False
    try:
        stored = _parse_engine(key[len(prefix) : key.rindex("), ") + 1])[1]
    except SyntaxError, ValueError:
        return False
    settings, defaults = _format_settings(engine), _get_current_defaults(engine)
    schema_1_defaults = _get_schema_1_defaults(engine.kind)
    for name, value in stored.items():
        # Loading a format-1 file sets the settings that the engine does not use to None.
        equivalents = (defaults.get(name), "None") if value == schema_1_defaults.get(name) else ()
        if settings.get(name, "None") not in (value, *equivalents):
            return False
    format_1_defaults = {name: repr(value) for name, value in FORMAT_1_DEFAULTS.get(engine.kind, {}).items()}
    return all(
        settings[name] in (defaults[name], format_1_defaults.get(name)) for name in defaults.keys() - stored.keys()
    )


def describes_engine(engine_repr: str, engine: Engine) -> bool:
    """Return whether `engine_repr`, which may predate some settings, has the kind and the settings of `engine`."""
    if engine_repr == repr(engine):
        return True
    try:
        kind, settings = _parse_engine(engine_repr)
    except SyntaxError, ValueError, RecursionError, MemoryError:
        return False
    has_all_settings = settings.keys() >= _get_schema_1_defaults(kind).keys()
    return kind == engine.kind and has_all_settings and settings.items() <= _format_settings(engine).items()


def _parse_engine(engine_repr: str) -> tuple[str, dict[str, str]]:
    kind, _, arguments = engine_repr.partition("(")
    source = f"engine({arguments}"
    call = ast.parse(source, mode="eval").body
    if not isinstance(call, ast.Call) or call.args:
        raise ValueError(f"{engine_repr!r} is not the repr of an engine.")
    return kind, {str(keyword.arg): ast.get_source_segment(source, keyword.value) or "" for keyword in call.keywords}


def _get_schema_1_defaults(kind: str) -> dict[str, str]:
    return _parse_engine(f"{kind}({SCHEMA_1_DEFAULTS.get(kind, '')})")[1]


def _format_settings(engine: Engine) -> dict[str, str]:
    return {name: repr(value) for name, value in engine.get_params().items()}


def _get_current_defaults(engine: Engine) -> dict[str, str]:
    return _format_settings(rb.engine(engine.kind)) if engine.is_built_in else {}
