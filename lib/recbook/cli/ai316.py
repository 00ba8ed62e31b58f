"""The subcommands of `recbook ai316`."""

import pkgutil
import sys
from pathlib import Path
from typing import Annotated, Any, cast

from typer import Argument, Option, Typer, echo

from recbook.errors import InputError, import_extra

app = Typer(
    help="The AI316 course: start a hand-in, serve or play an environment, or grade an API.", no_args_is_help=True
)

PLOT_SUFFIXES = (".png", ".svg", ".pdf")

ApiUrl = Annotated[str, Argument(help="The API's URL, such as http://127.0.0.1:5002.")]
RunCount = Annotated[int, Option(help="The number of independent runs, each in a new environment.")]
StepCount = Annotated[int, Option(help="The number of steps in each run.")]


@app.command("serve")
def serve_environment(
    env: Annotated[int, Option(help="1: ratings. 2: ratings with variables. 3: purchases.")] = 1,
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 accepts remote connections.")] = "127.0.0.1",
    seed: Annotated[int | None, Option(help="Makes each user_id's environments reproducible.")] = None,
    users: Annotated[int, Option(help="The number of users.")] = 100,
    items: Annotated[int | None, Option(help="The number of items. Default: the course's 300, 300 or 30.")] = None,
    history: Annotated[int | None, Option(help="The history's length. Default: the course's density.")] = None,
    rank: Annotated[int, Option(help="The number of latent factors.")] = 3,
    noise: Annotated[float, Option(help="The standard deviation of the noise in each affinity.")] = 0.0,
) -> None:
    """Serve an environment over HTTP, with the course's message format."""
    uvicorn = import_extra("uvicorn", "serve")
    from recbook.ai316.environment_server import create_environment_app

    asgi_app = create_environment_app(env, seed, users=users, items=items, history=history, rank=rank, noise=noise)
    uvicorn.run(asgi_app, host=host, port=port, access_log=False)


@app.command("play")
def play_environment(
    url: Annotated[str | None, Argument(help="The environment's URL, such as http://127.0.0.1:8000.")] = None,
    user_id: Annotated[str | None, Option(help="Your token, with a URL.")] = None,
    env: Annotated[int | None, Option(help="Play environment 1, 2 or 3 in process, instead of a URL.")] = None,
    runs: RunCount = 3,
    steps: StepCount = 1000,
    delay: Annotated[float | None, Option(help="Seconds between requests to a URL. Default: 0.05.")] = None,
    player: Annotated[
        list[str] | None,
        Option(
            help="best (the default); an engine such as mf; your own, such as model:MyEngine; "
            "for purchases also random, dearest or logistic. Repeat it to compare players."
        ),
    ] = None,
    plot: Annotated[Path | None, Option(help="A new .png, .svg or .pdf file for the learning curves.")] = None,
) -> None:
    """Play the environment at URL, or one in process, and print the course's score."""
    from recbook.ai316.environment_client import DEFAULT_DELAY, Remote
    from recbook.ai316.runner import play

    if (url is None) == (env is None):
        raise InputError("Pass either a URL with --user-id, or --env.")
    if plot and (plot.suffix.lower() not in PLOT_SUFFIXES or plot.exists() or not plot.parent.is_dir()):
        raise InputError(f"--plot must be a new .png, .svg or .pdf file in an existing directory; got {plot}.")
    players = _import_players(player or ["best"])
    if url is None:
        if user_id is not None or delay is not None:
            raise InputError("--user-id and --delay apply to a URL, not to --env.")
        scores = play(players, cast(int, env), runs=runs, steps=steps, progress=True)
    elif user_id is None:
        raise InputError("--user-id is required with a URL.")
    else:
        with Remote(url, user_id, delay=DEFAULT_DELAY if delay is None else delay) as remote:
            scores = play(players, remote, runs=runs, steps=steps, progress=True)
    echo(scores)
    if plot:
        from matplotlib.figure import Figure

        figure = Figure((7, 4), layout="constrained")
        scores.plot(ax=figure.subplots())
        try:
            figure.savefig(plot, dpi=150)
        except OSError as error:
            raise InputError(f"Can't write {plot}: {error.strerror}.") from error


def _import_players(references: list[str]) -> dict[str, Any]:
    """Map each reference to its player. Import `module:name` or `file.py:name`, and instantiate it if it is a class."""
    players: dict[str, Any] = {reference: reference for reference in references}
    directories: set[Path] = set()
    for reference in filter(lambda reference: ":" in reference, references):
        module_name, _, name = reference.rpartition(":")
        path = Path(module_name).absolute()
        if path.suffix == ".py":
            if not path.is_file():
                raise InputError(f"--player {reference} cannot be imported: {path} is not a file.")
            module_name = path.stem
        for directory in directories - {path.parent}:
            _unload_modules(directory)
        directories.add(path.parent)
        sys.path.insert(0, str(path.parent))
        try:
            player = pkgutil.resolve_name(f"{module_name}:{name}")
        except (ImportError, AttributeError, ValueError) as error:
            raise InputError(f"--player {reference} cannot be imported: {error}.") from error
        players[reference] = player() if isinstance(player, type) else player
    return players


def _unload_modules(directory: Path) -> None:
    """Remove the modules of `directory` from the import cache, because another hand-in has the same module names."""
    for name, module in list(sys.modules.items()):
        source_path = Path(getattr(module, "__dict__", {}).get("__file__") or "")
        top_level_name = name.partition(".")[0]
        is_local = source_path == directory / f"{name}.py" or directory / top_level_name in source_path.parents
        if is_local and top_level_name != "recbook":
            del sys.modules[name]


@app.command("new")
def create_hand_in(directory: Annotated[Path, Argument(help="The directory to write to.")]) -> None:
    """Write a hand-in: a model to edit, its graded API, a Docker image and a test. No file is overwritten."""
    from recbook.ai316 import hand_in

    echo(f"Wrote {', '.join(hand_in.create_hand_in(directory))} to {directory}.")
    echo("Edit model.py, and run `pytest`. Start the API with `python serve.py` or `docker compose up --build`.")
    echo("Then run `recbook ai316 grade http://127.0.0.1:5002`.")


@app.command("grade")
def grade_api(
    url: ApiUrl,
    runs: RunCount = 3,
    steps: StepCount = 1000,
    interval: Annotated[float, Option(help="Seconds between queries, which is also the timeout of each.")] = 0.1,
    seed: Annotated[int, Option(help="Seeds the environments.")] = 0,
) -> None:
    """Simulate the grading of an API. This calls its /train; recbook's API keeps its saved model."""
    from recbook.ai316.grader import grade

    echo(grade(url, runs=runs, steps=steps, interval=interval, seed=seed, progress=True))


@app.command("restore")
def restore_api_model(
    url: ApiUrl,
    version: Annotated[int | None, Option(help="A version from GET /models. Default: the previous one.")] = None,
) -> None:
    """Make recbook's graded API serve and save a model that /train replaced."""
    from recbook.ai316.grader import restore_model

    echo(f"Restored {restore_model(url, version)}.")
