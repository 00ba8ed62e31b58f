"""Every code sample and command in the README and the manual. docs/testing.md lists those that are only checked."""

import os
import re
import shlex
import subprocess
import sys
import tomllib
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType

import pytest
import yaml
from markdown_it import MarkdownIt

from study.ai316.local_server import find_free_port, run_server

PROJECT = Path(__file__).parents[1]
PAGES = [PROJECT / "README.md", PROJECT / "CONTRIBUTING.md", *sorted((PROJECT / "docs").glob("*.md"))]
EXTRAS = tomllib.loads((PROJECT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def parse_tokens(page):
    return MarkdownIt().enable("table").parse(page.read_text("utf-8"))


def check_make(words):
    """The target exists, and so do its variables."""
    for variable in re.findall(r"(?:^| )([A-Z_]+)=", " ".join(words)):
        source_paths = [PROJECT / "Makefile", *(PROJECT / "lib").rglob("*.py")]
        assert any(re.search(rf"\b{variable}\b", path.read_text()) for path in source_paths), (
            f"Nothing reads {variable}"
        )
    result = subprocess.run(["make", "-n", *words[1:]], cwd=PROJECT, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def check_pip(words):
    assert words[1] == "install"
    extras = ",".join(re.findall(r"\[(.*?)\]", " ".join(words)))
    assert {*filter(None, extras.split(","))} <= {*EXTRAS}


def check_conda(words):
    environments = {path.name: yaml.safe_load(path.read_text())["name"] for path in PROJECT.glob("environment*.yml")}
    assert words[-1] in (environments.values() if words[1] == "activate" else environments)


def check_docker(words):
    services = yaml.safe_load((PROJECT / "compose.yaml").read_text())["services"]
    assert words[1] in ("compose", "build", "run")
    assert any("build" in service for service in services.values())
    for line in (PROJECT / "Dockerfile").read_text().splitlines():
        if line.startswith("COPY ") and "--from" not in line:
            assert all(any(PROJECT.glob(name)) for name in line.split()[1:-1] if not name.startswith("--")), line


def check_copy(words):
    """A copy of .env.example would send the later commands to a model server outside the test."""
    assert (PROJECT / words[1]).is_file()


CHECKED_ONLY = {"make": check_make, "pip": check_pip, "conda": check_conda, "docker": check_docker, "cp": check_copy}


class SampleRunner:
    """Runs one page's samples from top to bottom. Each port that the page serves on is replaced with a free one."""

    def __init__(self, servers):
        self.servers, self.ports, self.module = servers, {}, ModuleType("manual")

    def replace_ports(self, code):
        def replace_port(match):
            assert match[1] in self.ports, f"The page calls port {match[1]} without starting a server there"
            return f"127.0.0.1:{self.ports[match[1]]}"

        return re.sub(r"(?:127\.0\.0\.1|localhost):(\d+)", replace_port, code)

    def run_python(self, code, location):
        exec(compile(self.replace_ports(code), location, "exec"), vars(self.module))

    def run_sh(self, code, location):
        for line in re.split(r"\n| && ", code.replace("\\\n", " ")):
            if not (words := shlex.split(line, comments=True)):
                continue
            if words[0] in CHECKED_ONLY:
                CHECKED_ONLY[words[0]](words)
            elif "serve" in words or "uvicorn" in words:
                self.start_server([word for word in words if word != "&"])
            else:
                command = ["bash", "-e", "-o", "pipefail", "-c", self.replace_ports(line)]
                result = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=600)
                assert result.returncode == 0, f"{location}: {line}\n{result.stderr}"

    def start_server(self, words):
        documented_port = words[words.index("--port") + 1] if "--port" in words else "8000"
        port = self.ports[documented_port] = find_free_port()
        # The last of a repeated option counts.
        command = ["env", *words, "--host", "127.0.0.1", "--port", str(port)]
        client = self.servers.enter_context(run_server(command, port, os.environ | {"PYTHONPATH": str(PROJECT)}))
        assert client.get("openapi.json").json()["paths"]


@pytest.fixture
def runner(ml100k, tmp_path, tmp_path_factory, monkeypatch):
    data = tmp_path_factory.mktemp("data")
    for path in Path(os.environ["RECBOOK_DATA"]).resolve().iterdir():
        (data / path.name).symlink_to(path)
    if not any(data.glob("hetrec*movielens*")):
        (data / "hetrec-movielens").mkdir()  # With this directory, no command downloads the agent's default metadata.
    for name in [name for name in os.environ if name.startswith("RECBOOK_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("RECBOOK_DATA", str(data))
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.chdir(tmp_path)
    with ExitStack() as servers:
        sample_runner = SampleRunner(servers)
        monkeypatch.setitem(sys.modules, sample_runner.module.__name__, sample_runner.module)
        yield sample_runner


@each_page
def test_page_samples_and_commands_run(page, runner):
    for block in (token for token in parse_tokens(page) if token.type in ("fence", "code_block")):
        location = f"{page.name}, line {block.map[0] + 1}"
        if block.info in ("python", "sh"):
            getattr(runner, f"run_{block.info}")(block.content, location)
        else:
            assert block.info in ("text", "json"), f"{location}: mark the block as python, sh, json or text"
            assert not re.search(r"^(make|recbook|pip|python) ", block.content, re.MULTILINE), (
                f"{location}: mark it as sh"
            )


@each_page
def test_targets_and_extras_named_in_prose_exist(page):
    spans = {
        span.content for token in parse_tokens(page) for span in token.children or () if span.type == "code_inline"
    }
    for span in sorted(spans):
        if span.startswith(("make ", "pip install ")):
            words = shlex.split(span)
            CHECKED_ONLY[words[0]](words)


@pytest.mark.parametrize(
    "command",
    ["make absent", "make reproduce ABSENT_SETTING=1", "pip install '.[absent]'", "false", "curl 127.0.0.1:1/health"],
)
def test_invalid_command_fails(command, runner):
    with pytest.raises(AssertionError):
        runner.run_sh(command, "a test")
