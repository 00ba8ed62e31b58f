import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from typer.testing import CliRunner

import recbook as rb
from recbook.ai316 import play
from recbook.ai316.hand_in import create_hand_in
from recbook.cli.ai316 import _import_players, app


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    directory = tmp_path_factory.mktemp("student") / "my model"
    CliRunner().invoke(app, ["new", str(directory)], catch_exceptions=False)
    return directory


def test_hand_in_bundles_recbook_with_its_templates(directory):
    (wheel_path,) = directory.glob("*.whl")
    with zipfile.ZipFile(wheel_path) as wheel:
        assert {"recbook/ai316/graded.py", "recbook/ai316/template/.dockerignore.template"} <= set(wheel.namelist())
    assert wheel_path.name in (directory / "Dockerfile").read_text()
    assert (directory / "compose.yaml").read_text() == (Path(__file__).parents[2] / "compose.yaml").read_text()


def test_hand_in_engine_passes_checks_and_plays_every_environment(directory, monkeypatch):
    monkeypatch.chdir(directory)
    monkeypatch.setattr(sys, "path", [*sys.path])
    options = ["--env", "3", "--player", "model:MyEngine", "--runs", "1", "--steps", "5", "--plot", "curves.svg"]
    result = CliRunner().invoke(app, ["play", *options], catch_exceptions=False)
    engine = sys.modules.pop("model").MyEngine()
    assert "reward=" in result.stderr and "<svg" in (directory / "curves.svg").read_text()
    rb.check_engine(engine)
    for env in (1, 2):
        mse = play([engine, "global-mean"], env, runs=1, steps=60).table["MSE"]
        assert mse["MyEngine"] < 0.7 * mse["global-mean"]


def test_players_with_same_module_names_are_distinct(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for name in ("first", "second"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "my_player.py").write_text("from my_settings import NAME")
        (tmp_path / name / "my_settings.py").write_text(f"NAME = {name!r}")
    players = _import_players([f"{tmp_path}/{name}/my_player.py:NAME" for name in ("first", "second")])
    with pytest.raises(rb.InputError, match="is not a file"):
        _import_players([f"{tmp_path}/absent/my_player.py:NAME"])
    del sys.modules["my_player"], sys.modules["my_settings"]
    assert list(players.values()) == ["first", "second"]


@pytest.mark.parametrize("env", [1, 3])
def test_predictions_with_wrong_shape_are_refused(env):
    class ColumnEngine(rb.Engine):
        predicts_ratings = True

        def learn(self, ratings):
            pass

        def score_pairs(self, users, items, timestamps, variables):
            return np.ones((len(users), 1))

    with pytest.raises(rb.InputError, match="one rating for each pair"):
        play(ColumnEngine(), env, runs=1, steps=1)


@pytest.mark.parametrize("is_link", [False, True])
def test_existing_file_stops_all_writing(tmp_path, is_link):
    path = tmp_path / "serve.py"
    path.symlink_to("absent") if is_link else path.write_text("mine")
    with pytest.raises(rb.InputError, match=r"already has serve\.py"):
        create_hand_in(tmp_path)
    assert list(tmp_path.iterdir()) == [path] and (is_link or path.read_text() == "mine")
