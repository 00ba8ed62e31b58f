"""The options that several commands share."""

import functools
import inspect
from annotationlib import Format
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, override

from typer import Option
from typer.core import TyperCommand

from recbook.data.readers.options import parse_option_value, parse_options
from recbook.errors import InputError

if TYPE_CHECKING:
    from recbook.cli.engine_cache import EngineCache

DEFAULT_HEAD_FRACTION = "0.02"
VARIADIC_FLAGS = ("--like", "--recommended")

Kind = Annotated[str | None, Option("--cf", help="The engine's kind. Default: the last one trained, or ease.")]
Llm = Annotated[str, Option(help="A model server's URL, local, local:NAME, none, or env for the one in .env.")]
Store = Annotated[str | None, Option(help="The preference store to use or create in --state. Default: the data's.")]
Json = Annotated[bool, Option("--json", help="Print only JSON on standard output.")]
ItemCount = Annotated[int, Option("--k", "-k", "-n", help="The number of items.")]

type Command = Callable[..., None]


class VariadicCommand(TyperCommand):
    """Accepts two forms that typer cannot declare: several values after one flag, and --exclude-head with no value."""

    @override
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        expanded: list[str] = []
        for argument, next_argument in zip(args, [*args[1:], "--"], strict=False):
            if len(expanded) > 1 and expanded[-2] in VARIADIC_FLAGS and not argument.startswith("-"):
                expanded.append(expanded[-2])
            expanded.append(argument)
            if argument == "--exclude-head" and next_argument.startswith("-"):
                expanded.append(DEFAULT_HEAD_FRACTION)
        return super().parse_args(ctx, expanded)


def expand_options(**factories: Callable[..., object]) -> Callable[[Command], Command]:
    """Replace each named parameter of a command with the options of its factory, whose result the command receives."""

    def get_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
        # FORWARDREF tolerates type-only imports. Typer needs the other annotations as objects, not as strings.
        return list(inspect.signature(function, annotation_format=Format.FORWARDREF).parameters.values())

    def decorate(command: Command) -> Command:
        groups = {name: get_parameters(factory) for name, factory in factories.items()}

        @functools.wraps(command)
        def run_command(**arguments: object) -> None:
            for name, group in groups.items():
                arguments[name] = factories[name](**{option.name: arguments.pop(option.name) for option in group})
            command(**arguments)

        parameters = [parameter for parameter in get_parameters(command) if parameter.name not in groups]
        parameters += [option for group in groups.values() for option in group]
        run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return run_command

    return decorate


def create_engine_cache(
    data: Annotated[str, Option(help="A data set's name, or a path to ratings.")] = "ml-100k",
    items: Annotated[Path | None, Option(help="The item table: titles, genres, years and other columns.")] = None,
    users: Annotated[Path | None, Option(help="The user table: ids and any other columns.")] = None,
    include_unrated: Annotated[bool, Option("--include-unrated", help="Also recommend items with no rating.")] = False,
    metadata: Annotated[str | None, Option(help="hetrec-movielens, or its path: adds directors and tags.")] = None,
    file_format: Annotated[str | None, Option("--format", help="adjacency, sequences or matrix.")] = None,
    state: Annotated[Path, Option(help="The directory for engines and preferences.")] = Path(".recbook"),
    user_column: Annotated[str | None, Option(help="A name, or an index from 0.")] = None,
    item_column: Annotated[str | None, Option(help="A name, or an index from 0.")] = None,
    rating_column: Annotated[str | None, Option(help="A name, an index, or false for implicit feedback.")] = None,
    timestamp_column: Annotated[str | None, Option(help="A name, an index, or false for none.")] = None,
    header: Annotated[str | None, Option(help="The header's line number, from 1, or false.")] = None,
    separator: Annotated[str | None, Option(help="The field separator, such as ';' or tab.")] = None,
    decimal: Annotated[str | None, Option(help="The decimal mark: '.' or ','.")] = None,
    encoding: Annotated[str | None, Option(help="The encoding if it is not UTF-8, such as cp1252.")] = None,
    sheet: Annotated[str | None, Option(help="The sheet of a workbook.")] = None,
    time_format: Annotated[str | None, Option(help="A strftime format, epoch or excel.")] = None,
    dayfirst: Annotated[bool | None, Option("--dayfirst/--monthfirst", help="How to parse 01/02/2024.")] = None,
    skip_bad: Annotated[bool, Option("--skip-bad", help="Skip invalid rows, and list them.")] = False,
    feedback: Annotated[str | None, Option(help="ratings, counts or binary. Default: inferred.")] = None,
    chronological: Annotated[bool, Option("--chronological", help="The rows are in time order.")] = False,
    read: Annotated[list[str] | None, Option(help="Any reader option as name=value, or items.name=value.")] = None,
) -> EngineCache:
    """Create the cache for the data source and the reader options that the flags select."""
    from recbook.cli.engine_cache import EngineCache

    texts = {"user": user_column, "item": item_column, "rating": rating_column, "timestamp": timestamp_column}
    texts |= {"header": header, "separator": separator, "decimal": decimal, "encoding": encoding, "sheet": sheet}
    values = {name: parse_option_value(name, text) for name, text in texts.items() if text is not None}
    values |= {"time_format": time_format, "dayfirst": dayfirst, "skip_bad": skip_bad or None}
    values |= {"feedback": feedback, "chronological": chronological or None}
    values |= {"format": file_format, "include_unrated": include_unrated or None, "metadata": metadata}
    options = parse_options(" ".join(read or ())) | {name: value for name, value in values.items() if value is not None}
    return EngineCache(data, state.expanduser(), items and items.expanduser(), options, users and users.expanduser())


def build_reranking_options(
    reflect: Annotated[bool, Option("--reflect", help="Verify the list, and let the model repair it once.")] = False,
    diversity: Annotated[bool, Option("--diversity", help="Diversify the list by genre.")] = False,
    lambda_param: Annotated[
        float | None, Option(help="With --diversity or --reflect: 1 is all relevance, 0 all diversity. Default: 0.5.")
    ] = None,
) -> dict[str, Any]:
    """Return the reranking arguments of `RecClient.recommend` and `RecClient.chat`."""
    if lambda_param is None:
        return {"reflect": reflect, "diversity": diversity}
    if not (reflect or diversity):
        raise InputError(f"--lambda-param {lambda_param:g} applies only with --diversity or --reflect.")
    return {"reflect": reflect, "diversity": diversity, "lambda_param": lambda_param}
