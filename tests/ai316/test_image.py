"""No Docker engine is needed: the Dockerfile's own commands run in a clean virtual environment."""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
import tomllib
import venv
from importlib.metadata import packages_distributions, requires
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from recbook.ai316 import Environment
from recbook.ai316.hand_in import API_PACKAGES, create_hand_in
from study.ai316.local_server import find_free_port, run_server
from study.ai316.validation import compute_mse, request_api_predictions, split_history

ROOT = Path(__file__).parents[2]
requires_image_flag = pytest.mark.skipif(not os.environ.get("RECBOOK_TEST_IMAGE"), reason="slow: run `make test-image`")


@pytest.fixture(params=["clone", "hand-in"])
def context(request, tmp_path):
    """The directory of a Dockerfile."""
    if request.param == "clone":
        return ROOT
    create_hand_in(tmp_path / "hand-in")
    return tmp_path / "hand-in"


def read_instructions(context=ROOT):
    lines = (context / "Dockerfile").read_text().replace("\\\n", " ").splitlines()
    return [line.split(maxsplit=1) for line in lines if line and not line.startswith("#")]


def get_installed_names():
    (names,) = (text.partition("pins.txt")[2].split() for _, text in read_instructions() if "--constraint" in text)
    return names


def find_dependency_closure(name):
    requirements = map(Requirement, requires(name) or [])
    dependencies = [item.name for item in requirements if not item.marker or item.marker.evaluate({"extra": ""})]
    return {canonicalize_name(name)}.union(*map(find_dependency_closure, dependencies))


# A module that is None in sys.modules cannot be imported.
TRAIN_AND_LOAD_SCRIPT = """
import pathlib, sys
sys.modules.update(dict.fromkeys(sys.argv[2:]))
from recbook.ai316 import graded
from recbook.ai316.api import model, request_parsing
path = pathlib.Path(sys.argv[1])
graded.graded_app(path, engine="mf")
for engine in model.fit_engines(model.build_ratings(request_parsing.History([0, 1], [1, 0], [1.0, 5.0]))):
    model.save_model(engine, path)
    model.load_model(path)
"""


def test_api_imports_only_packages_that_the_image_installs(tmp_path):
    installed_names = {"recbook"}.union(*map(find_dependency_closure, get_installed_names()))
    missing_modules = [
        module
        for module, names in packages_distributions().items()
        if installed_names.isdisjoint(map(canonicalize_name, names)) and module not in sys.stdlib_module_names
    ]
    assert {"httpx", "polars", "matplotlib"} <= set(missing_modules)
    subprocess.run([sys.executable, "-c", TRAIN_AND_LOAD_SCRIPT, tmp_path / "model.zip", *missing_modules], check=True)


def test_image_installs_declared_packages_and_is_not_root(context):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    declared = {
        re.match(r"[\w-]+", requirement)[0]
        for requirement in project["dependencies"] + project["optional-dependencies"]["serve"]
    }
    installed = get_installed_names()
    assert set(API_PACKAGES) == set(installed) <= declared
    assert dict(read_instructions(context))["USER"] not in ("0", "root")


@requires_image_flag
def test_compose_file_is_valid(context, tmp_path):
    compose = shutil.which("docker-compose")
    if not compose:
        if not shutil.which("micromamba"):
            pytest.skip("neither docker-compose nor micromamba is on PATH")
        prefix = tmp_path / "compose"
        subprocess.run(["micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", "docker-compose"], check=True)
        compose = prefix / "bin" / "docker-compose"
    command = [compose, "-f", context / "compose.yaml", "--env-file", os.devnull, "config", "--format", "json"]
    for value, expected in (("", "127.0.0.1"), ("0.0.0.0", "0.0.0.0")):
        config = subprocess.check_output(command, env=os.environ | {"RECBOOK_PUBLISH": value})
        (service,) = json.loads(config)["services"].values()
        (port,) = service["ports"]
        assert (port["host_ip"], port["published"], port["target"]) == (expected, "5002", 5002)
        assert service["environment"] == {"RECBOOK_PUBLISH": expected}
    assert service["volumes"][0]["target"] == f"{dict(read_instructions(context))['WORKDIR']}/state"


def copy_from_context(context, source, target):
    """Run COPY for one source, which .dockerignore must not exclude."""
    patterns = (context / ".dockerignore").read_text().split()
    assert f"!{source}" in patterns if "*" in patterns else source not in patterns
    if (context / source).is_dir():
        shutil.copytree(context / source, target, ignore=shutil.ignore_patterns("__pycache__"), dirs_exist_ok=True)
    else:
        shutil.copy(context / source, target)


@requires_image_flag
def test_dockerfile_commands_give_working_api(context, tmp_path):
    venv.create(tmp_path / "venv", with_pip=True)
    app = tmp_path / "app"
    app.mkdir()
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    environment["PATH"] = f"{tmp_path / 'venv' / 'bin'}{os.pathsep}{environment['PATH']}"
    for keyword, text in read_instructions(context):
        if keyword == "ENV":
            environment |= dict(pair.split("=") for pair in shlex.split(text))
        elif keyword == "COPY":
            *sources, target = text.removeprefix("--chown=10001").split()
            for source in sources:
                copy_from_context(context, source, app / target)
        elif keyword == "RUN":  # Only root can change a directory's owner.
            subprocess.run(text.replace(" -o 10001", ""), shell=True, check=True, cwd=app, env=environment)
    compiled, port = sorted(app.glob("state/kernels/*/*")), find_free_port()
    start, health = (
        json.loads(text[text.index("[") :].replace("5002", str(port)).replace("0.0.0.0", "127.0.0.1"))
        for text in map(dict(read_instructions(context)).get, ("CMD", "HEALTHCHECK"))
    )
    train, test = split_history(Environment(1, 7).reset(), 0)
    with run_server(start, port, environment, app) as client:
        subprocess.run(health, check=True, env=environment)
        assert compute_mse(request_api_predictions(client, train, test), test) < (0.06 if context == ROOT else 1.2)
        assert client.get("health").json() == {"trained": True, "training": False}
    assert (app / "state" / "model.zip").exists()
    assert compiled and sorted(app.glob("state/kernels/*/*")) == compiled, "a kernel was compiled after the build"
    assert subprocess.run(health, env=environment, capture_output=True).returncode
