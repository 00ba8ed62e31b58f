"""The docstrings and signatures of the names in docs/api/."""

import doctest
import inspect
import pkgutil
import re
from annotationlib import Format, get_annotations
from functools import cached_property
from importlib import import_module
from pathlib import Path

import pytest
from numpydoc.docscrape import NumpyDocString

from recbook.core.registry import KINDS

PROJECT = Path(__file__).parents[1]
REFERENCE = "".join(path.read_text() for path in sorted(PROJECT.glob("docs/api/*.rst")))
ENGINE_PATHS = [f"recbook.{kind.class_path}" for kind in KINDS.values()]


def list_public_paths():
    paths = []
    for path, members in re.findall(r"auto(?:class|function|exception):: (\S+)\n(   :members:.*)?", REFERENCE):
        names = members.replace(",", " ").split()[1:]
        if members and not names:
            attributes = vars(pkgutil.resolve_name(path)).items()
            names = [name for name, value in attributes if name[0] != "_" and is_method_or_property(value)]
        paths += [path, *(f"{path}.{name}" for name in names)]
    return paths


def is_method_or_property(value):
    return inspect.isfunction(value) or isinstance(value, property | cached_property)


PUBLIC_PATHS = list_public_paths()


@pytest.mark.parametrize("package", ["recbook", "recbook.agent", "recbook.online", "recbook.ai316", "recbook.report"])
def test_reference_lists_every_exported_name(package):
    names = [name for name in import_module(package).__all__ if not name.isupper()]
    assert {f"{package}.{name}" for name in names} <= set(PUBLIC_PATHS)


@pytest.mark.parametrize("path", PUBLIC_PATHS)
def test_docstring_matches_signature(path):
    target = pkgutil.resolve_name(path)
    assert target.__doc__
    if not callable(target) or (inspect.isclass(target) and issubclass(target, Exception)):
        return
    sections = NumpyDocString(inspect.getdoc(target))
    signature = inspect.signature(target, annotation_format=Format.STRING)
    documented = {name.strip(" *\\") for parameter in sections["Parameters"] for name in parameter.name.split(",")}
    expected = set(signature.parameters) - {"self"}
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values()):
        assert documented >= expected
    else:
        assert documented == expected
    if inspect.isfunction(target):
        assert (
            sections["Returns"]
            or sections["Yields"]
            or get_annotations(target, format=Format.STRING)["return"] == "None"
        )
        assert sections["Raises"] or not re.search(r"raise \w+Error|check_\w+\(", inspect.getsource(target))
    assert not re.search(r"(: |-> )'?Any\b", str(signature))


@pytest.mark.parametrize("path", ENGINE_PATHS)
def test_engine_docstring_has_formula_reference_and_example(path):
    sections = NumpyDocString(inspect.getdoc(pkgutil.resolve_name(path)))
    assert path in PUBLIC_PATHS
    assert ".. math::" in "\n".join(sections["Notes"])
    assert sections["References"]
    assert sections["Examples"]


@pytest.mark.parametrize("path", [path for path in PUBLIC_PATHS if ">>>" in (pkgutil.resolve_name(path).__doc__ or "")])
def test_docstring_example_runs(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(
        pkgutil.resolve_name(path).__doc__, {"__name__": "example"}, path, None, 0
    )
    try:
        doctest.DebugRunner(optionflags=doctest.NORMALIZE_WHITESPACE).run(example)
    except doctest.UnexpectedException as failure:
        raise failure.exc_info[1] from None  # so that conftest.py sees a missing extra
    except doctest.DocTestFailure as failure:
        pytest.fail(f"{failure.example.source} printed {failure.got!r}; expected {failure.example.want!r}")
