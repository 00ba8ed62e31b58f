import json

import pytest
from typer.testing import CliRunner

from recbook.cli.app import app

DATA_FLAGS = ("--data", "ratings.csv", "--items", "items.csv")


@pytest.fixture
def run_command(small_ratings, tmp_path, monkeypatch):
    """Run `recbook` on the synthetic ratings, in a temporary directory."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("RECBOOK_LLM_URL", raising=False)
    small_ratings.to_frame().to_csv("ratings.csv", index=False)
    small_ratings.items.assign(genres=small_ratings.items["genres"].map("|".join)).to_csv("items.csv")

    def invoke_app(*arguments, data_flags=DATA_FLAGS, exit_code=0, stdin=None):
        result = CliRunner().invoke(app, [*map(str, arguments), *data_flags], input=stdin, catch_exceptions=False)
        assert result.exit_code == exit_code, result.output
        return result

    return invoke_app


@pytest.fixture
def get_json(run_command):
    """Run `recbook` with --json, and parse its output."""
    return lambda *arguments, **options: json.loads(run_command(*arguments, "--json", **options).stdout)
