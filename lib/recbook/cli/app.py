"""The entry point and the subcommands of `recbook`."""

import gc
import logging
import sys
import time
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Annotated, Any, override

from typer import Argument, Exit, Option, Typer
from typer.core import TyperGroup

import recbook as rb
from recbook.cli import ai316, options
from recbook.cli.eval_options import EvalOptions
from recbook.cli.options import ItemCount, Json, Kind, Llm, Store, VariadicCommand, expand_options
from recbook.cli.output import (
    StderrHandler,
    print_explanation,
    print_json,
    print_recommendations,
    print_text,
    show_spinner,
)
from recbook.data.readers.options import ReaderOptionError
from recbook.errors import InputError, import_extra

if TYPE_CHECKING:
    from recbook.cli.engine_cache import EngineCache


class ErrorReportingGroup(TyperGroup):
    """Logs to standard error, and turns bad input or an unusable file into a message and exit code 2."""

    @override
    def invoke(self, ctx: Any) -> Any:
        logger, handler = logging.getLogger("recbook"), StderrHandler()
        logger.addHandler(handler)
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise
        except (InputError, OSError) as error:
            print_text(error, sys.stderr)
            if isinstance(error, ReaderOptionError):
                print_text("On the command line, set a reader option with --read name=value.", sys.stderr)
            raise Exit(2) from error
        finally:
            logger.removeHandler(handler)


app = Typer(
    cls=ErrorReportingGroup,
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
app.add_typer(ai316.app, name="ai316")


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print_text(f"recbook {rb.__version__}")
        raise Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """Train, query, evaluate and serve recommenders."""


@app.command("train")
@expand_options(cache=options.create_engine_cache)
def train_engine(
    cache: EngineCache,
    kind: Annotated[str, Option("--cf", help=f"One of: {', '.join(rb.engines())}.")] = "ease",
    as_json: Json = False,
) -> None:
    """Fit an engine and save it. The other commands then use its kind."""
    start_time = time.perf_counter()
    data = cache.train_default_engine(kind).data
    seconds, path = time.perf_counter() - start_time, cache.get_engine_path(kind)
    if as_json:
        counts = {"ratings": len(data), "users": data.n_users, "items": data.n_items}
        print_json({"engine": kind, "data": data.name, **counts, "file": str(path), "notes": data.notes})
    else:
        print_text(f"Trained {kind} in {seconds:.1f} s on {data!r}.\nSaved it as {path}")


@app.command("recommend", cls=VariadicCommand)
@expand_options(reranking=options.build_reranking_options, cache=options.create_engine_cache)
def recommend_items(
    cache: EngineCache,
    reranking: dict[str, Any],
    user: Annotated[str | None, Argument(help="A user id. It must precede --like.")] = None,
    like: Annotated[list[str] | None, Option(help="Titles or ids of liked items, or a file of your ratings.")] = None,
    k: ItemCount = 5,
    genre: Annotated[list[str] | None, Option(help="Require this genre. Repeat it to allow any of several.")] = None,
    exclude_genre: Annotated[list[str] | None, Option(help="Exclude this genre. Repeatable.")] = None,
    year_min: Annotated[int | None, Option(help="The earliest release year.")] = None,
    year_max: Annotated[int | None, Option(help="The latest release year.")] = None,
    mood: Annotated[str | None, Option(help="A mood, such as light or dark.")] = None,
    discovery: Annotated[bool, Option("--discovery", help="Prefer genres that the user rarely rates.")] = False,
    kind: Kind = None,
    llm: Llm = "env",
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Recommend for a user, or from liked items. Trains an engine first if necessary."""
    from recbook.core.arguments import is_history_file
    from recbook.data.loading import load_history

    if user is None and not like:
        raise InputError("USER or --like is required, as in `recbook recommend 196` or `--like Fargo Alien`.")
    client = cache.create_client(kind, llm, store)
    filters = {"genre": genre, "exclude_genre": exclude_genre, "year_min": year_min, "year_max": year_max}
    soft_preferences = {"mood": mood, "discovery": discovery}
    paths = [text for text in like or () if is_history_file(client.data, text)]
    if paths and like != paths[:1]:
        raise InputError(f"--like takes either one file or titles and ids; got {like!r}.")
    liked = load_history(paths[0], client.data) if paths else like or ()
    with show_spinner(client):
        result = client.recommend(user, k, filters | soft_preferences, remember=False, like=liked, **reranking)
    print_recommendations(result, client.retriever.catalog, as_json)


@app.command("explain", cls=VariadicCommand)
@expand_options(cache=options.create_engine_cache)
def explain_item(
    cache: EngineCache,
    user: Annotated[str, Argument(help="A user id.")],
    item: Annotated[str, Argument(help="An item id or a title.")],
    recommended: Annotated[list[str] | None, Option(help="The recommended items, to contrast with ITEM.")] = None,
    kind: Kind = None,
    llm: Llm = "env",
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Explain why an item suits a user."""
    from recbook.data.loading import parse_id_or_title

    client = cache.create_client(kind, llm, store)
    item_id, *recommended_ids = (parse_id_or_title(client.data, text) for text in (item, *(recommended or ())))
    with show_spinner(client):
        explanation = client.explain(user, item_id, recommended_ids or None)
    print_explanation(explanation, as_json)


@app.command("chat")
@expand_options(reranking=options.build_reranking_options, cache=options.create_engine_cache)
def run_chat(
    cache: EngineCache,
    reranking: dict[str, Any],
    message: Annotated[list[str] | None, Argument(help="One request. Default: one per line of standard input.")] = None,
    user: Annotated[str | None, Option("--user", "--user-id", help="A user id. Follow-up requests need one.")] = None,
    k: ItemCount = 5,
    kind: Kind = None,
    llm: Llm = "env",
    store: Store = None,
    as_json: Json = False,
) -> None:
    """Recommend from a request in words, such as "a heist film" or "3 comedies from the 80s, no romance"."""
    client = cache.create_client(kind, llm, store)
    is_interactive, exit_code = not message and sys.stdin.isatty(), 0
    for line in [" ".join(message)] if message else filter(str.strip, _read_lines(is_interactive)):
        if line.strip().lower() in ("quit", "exit"):
            break
        try:
            with show_spinner(client):
                result = client.chat(line, user, k, **reranking)
        except InputError as error:
            print_text(error, sys.stderr)
            exit_code = 0 if is_interactive else 2
        else:
            user = None if result.user_id is None else str(result.user_id)
            print_recommendations(result, client.retriever.catalog, as_json)
    raise Exit(exit_code)


def _read_lines(is_interactive: bool) -> Iterator[str]:
    """Yield the lines of standard input. The prompt goes to standard error, so standard output has only results."""
    if is_interactive:
        print_text("Enter one request per line. End with quit or Ctrl-D.", sys.stderr)
    while True:
        print("\n> " * is_interactive, end="", file=sys.stderr, flush=True)
        line = sys.stdin.readline()
        if not line:
            print("\n" * is_interactive, end="", file=sys.stderr)
            return
        yield line


@app.command("eval", cls=VariadicCommand)
@expand_options(eval_options=EvalOptions, cache=options.create_engine_cache)
def evaluate_engines(cache: EngineCache, eval_options: EvalOptions, as_json: Json = False) -> None:
    """Evaluate engines, and the agent, on held-out ratings."""
    from recbook.cli.evaluation import build_report

    sections = build_report(cache, eval_options).items()
    if as_json:
        print_json({title: section.to_json() for title, section in sections})
    else:
        print_text("\n".join(section.to_text(title, eval_options.bootstrap) for title, section in sections).rstrip())


@app.command("serve")
@expand_options(cache=options.create_engine_cache)
def serve_gateway(
    cache: EngineCache,
    port: Annotated[int, Option(min=0, max=65535, help="0 selects a free port.")] = 8000,
    host: Annotated[str, Option(help="0.0.0.0 accepts remote connections, and needs RECBOOK_TOKEN.")] = "127.0.0.1",
    kind: Kind = None,
    llm: Llm = "env",
    store: Store = None,
) -> None:
    """Serve the agent over HTTP, with OpenAPI at /docs."""
    import_extra("uvicorn", "serve")
    gateway = import_extra("recbook.gateway", "serve")
    gateway.check_bind_host(host)
    gateway.serve(cache.create_client(kind, llm, store), host, port)


def main() -> None:
    warnings.showwarning = lambda message, *args, **kwargs: print_text(message, sys.stderr)
    gc.set_threshold(200_000)  # Most of a short run is imports, which create no garbage.
    try:
        app(prog_name="recbook")
    finally:
        gc.freeze()  # This skips the collection at exit.
