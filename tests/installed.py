"""Installing as a user does. `make test-install` runs this file; its name keeps it out of `make test`."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[1]
PINS = ["--quiet", "--disable-pip-version-check", "--constraint", PROJECT / "pins.txt"]
GIT = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]


def run_command(*command, status=0, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result


def create_environment(directory, python_version):
    run_command(sys.executable, "-m", "uv", "venv", "--seed", "--no-project", "--python", python_version, directory)


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """A new repository of the files as they are now, committed or not."""
    directory = tmp_path_factory.mktemp("repository")
    names = run_command(
        "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard", cwd=PROJECT
    ).stdout.split("\0")
    for name in filter(lambda name: (PROJECT / name).is_file(), names):
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(PROJECT / name, directory / name)
    for step in (["init"], ["add", "."], ["commit", "-m", "Copy"]):
        run_command(*GIT, *step, cwd=directory)
    return directory


@pytest.fixture(scope="module")
def wheel(repository, tmp_path_factory):
    directory = tmp_path_factory.mktemp("dist")
    run_command(sys.executable, "-m", "pip", "wheel", *PINS, "--no-deps", "--wheel-dir", directory, repository)
    return next(directory.glob("recbook-*.whl"))


class Installation:
    """A clean environment with the core alone, and a home and working directory of its own."""

    def __init__(self, directory, requirement, python_version):
        self.bin, self.home = directory / "venv/bin", directory / "home"
        self.home.mkdir()
        self.python_version = python_version
        create_environment(directory / "venv", python_version)
        run_command(self.bin / "pip", "install", *PINS, "--no-compile", "--only-binary", ":all:", requirement)
        self.package = next(directory.glob("venv/lib/*/site-packages/recbook"))
        threads = {name: value for name, value in os.environ.items() if name.endswith("_THREADS")}
        data = str(Path(os.environ.get("RECBOOK_DATA", "unset")).resolve())
        self.environment = threads | {"HOME": str(self.home), "PATH": os.defpath, "RECBOOK_DATA": data}

    def make_read_only(self):
        """Root ignores modes, so a file also replaces each directory that numba would cache in."""
        for directory in [self.package, *(path for path in self.package.rglob("*") if path.is_dir())]:
            (directory / "__pycache__").touch(mode=0o444)
            directory.chmod(0o555)

    def run(self, program, *arguments, status=0):
        return run_command(self.bin / program, *arguments, status=status, cwd=self.home, env=self.environment)


@pytest.fixture(scope="module", params=[("read-only wheel", "3.14"), ("git", "3.15")], ids=" on ".join)
def installed(request, repository, tmp_path_factory):
    source, python_version = request.param
    directory, from_git = tmp_path_factory.mktemp("user"), source == "git"
    requirement = f"git+{repository.as_uri()}" if from_git else request.getfixturevalue("wheel")
    installation = Installation(directory, requirement, python_version)
    if not from_git:
        installation.make_read_only()
    yield installation
    run_command("chmod", "-R", "u+w", directory)
    shutil.rmtree(directory)


def test_wheel_contains_exactly_the_package(wheel, repository):
    library = repository / "lib"
    expected = {path.relative_to(library).as_posix() for path in library.glob("recbook/**/*") if path.is_file()}
    assert {"recbook/report/findings.md.j2", "recbook/py.typed"} <= expected
    with zipfile.ZipFile(wheel) as archive:
        assert expected == {name for name in archive.namelist() if ".dist-info/" not in name}


def test_tutorial_runs(ml100k, installed):
    cells = json.loads((PROJECT / "notebooks/00_tutorial.ipynb").read_bytes())["cells"]
    code = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    print_statement = "print(rb.__file__, *ease.recommend_for(liked_titles)['title'], sep='\\n')"
    output = installed.run("python", "-c", "\n".join([*code, print_statement])).stdout.splitlines()
    assert str(installed.package / "__init__.py") in output
    assert "Pulp Fiction (1994)" in output
    # The kernels are cached beside the code if they can be, and else under the user's home.
    is_read_only = (installed.package / "__pycache__").is_file()
    assert any(installed.home.rglob("*.nbi")) == is_read_only
    assert any(installed.package.rglob("*.nbi")) != is_read_only


def test_eval_command_reports_engines(ml100k, installed):
    output = installed.run("recbook", "eval", "--cf", "ease", "--cf", "popular").stdout
    assert all(word in output for word in ("HR@10", "ease", "popular"))


def test_recommend_and_compare_need_no_optional_package(ml100k, installed):
    assert "(19" in installed.run("recbook", "recommend", "196").stdout
    code = "import recbook as rb; print(rb.compare(rb.load('ml-100k'), ['popular', 'ials', 'ease']).best('HR@10'))"
    assert installed.run("python", "-c", code).stdout.strip() in ("ials", "ease")


def test_als_trains_or_names_the_python_version(ml100k, installed):
    has_implicit = installed.python_version == "3.14"
    result = installed.run("recbook", "train", "--cf", "als", status=0 if has_implicit else 2)
    assert ("no build for Python 3.15" in " ".join(result.stderr.split())) != has_implicit


@pytest.mark.parametrize("python_version", ["3.14", "3.15"])
def test_documented_install_commands_resolve(python_version, repository, tmp_path):
    commands = re.findall(r"\| `(pip install .*)` \|", (PROJECT / "docs/install.md").read_text())
    extras = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    assert set(re.findall(r"\[(\w+)\]", " ".join(commands))) == set(extras)
    create_environment(tmp_path / "venv", python_version)
    environment = os.environ | {"PATH": f"{tmp_path / 'venv/bin'}{os.pathsep}{os.defpath}"}
    for command in commands:
        run_command("sh", "-c", f"{command} --dry-run --only-binary :all:", cwd=repository, env=environment)


@pytest.mark.parametrize(
    ("extra", "status", "command"),
    [
        ("serve", 2, ["recbook", "serve"]),
        ("serve", 2, ["recbook", "ai316", "serve"]),
        ("local", 2, ["recbook", "recommend", "196", "--llm", "local"]),
        ("study", 1, ["python", "-m", "recbook.report.reproduce"]),
        ("tune", 1, ["python", "-c", "import recbook as rb; rb.compare(rb.load('ml-100k'), ['ease'], tune=2)"]),
    ],
)
def test_missing_extra_is_named(ml100k, installed, extra, status, command):
    assert f"'{extra}' extra" in " ".join(installed.run(*command, status=status).stderr.split())
