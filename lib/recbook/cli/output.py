"""Terminal, plain-text and JSON output. Users' text is never parsed as markup, and control characters are replaced."""

from __future__ import annotations

import json
import logging
import re
import sys
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, TextIO, override

if TYPE_CHECKING:
    from recbook.agent.catalog import Catalog
    from recbook.agent.client import RecClient
    from recbook.agent.schemas import Explanation, Item, ItemInfo, Plan, Recommendations

CONTROL_CHARACTERS = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
MAX_PLAN_TITLES = 2


def _sanitize_text(text: object, stream: TextIO) -> str:
    """Replace the control characters in `text`, and the characters that the encoding of `stream` lacks."""
    encoding = stream.encoding or "utf-8"
    return CONTROL_CHARACTERS.sub(" ", str(text)).encode(encoding, "replace").decode(encoding)


def print_text(text: object, stream: TextIO | None = None) -> None:
    """Print to `stream`, or to standard output."""
    print(_sanitize_text(text, stream or sys.stdout), file=stream, flush=True)


def print_json(value: object) -> None:
    """Print on one line, so that the output of a conversation is JSON Lines."""
    print(json.dumps(value, allow_nan=False), flush=True)


class StderrHandler(logging.Handler):
    """Writes log messages to standard error through `print_text`."""

    @override
    def emit(self, record: logging.LogRecord) -> None:
        print_text(record.getMessage(), sys.stderr)


def format_table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> list[str]:
    """Return the lines of a left-aligned table, without its empty columns."""
    cells = [[" ".join(str(cell).split()) for cell in row] for row in (header, *rows)]
    widths = {index: max(map(len, column)) for index, column in enumerate(zip(*cells, strict=True)) if any(column[1:])}
    return ["  ".join(row[index].ljust(width) for index, width in widths.items()).rstrip() for row in cells]


def _format_name(item: ItemInfo) -> str:
    title = item.title or ""
    return f"{title} ({item.year})" if title and item.year and str(item.year) not in title else title


def _format_plan(plan: Plan, catalog: Catalog) -> str:
    parts = [", ".join(f'"{term}"' for term in plan.terms), " or ".join(" and ".join(group) for group in plan.genres)]
    parts += [f"no {genre}" for genre in plan.exclude_genres] + [f'no "{term}"' for term in plan.exclude_terms]
    parts += [f"{prefix} {year}" for prefix, year in (("from", plan.year_min), ("up to", plan.year_max)) if year]
    parts += [f"not {first_year} to {last_year}" for first_year, last_year in plan.exclude_years]
    for prefix, item_ids in (("like", plan.like), ("unlike", plan.unlike), ("without", plan.exclude_items)):
        if names := catalog.format_names(item_ids[:MAX_PLAN_TITLES]):
            omitted_count = len(item_ids) - len(names)
            parts.append(f"{prefix} {' and '.join(names)}{f' and {omitted_count} more' * bool(omitted_count)}")
    parts += [f"{plan.mood} mood"] * bool(plan.mood) + ["discovery"] * plan.discovery
    parts += ["for children"] * plan.for_children + [f"rewatches {plan.rewatch}"] * (plan.rewatch != "no")
    return "; ".join(filter(None, parts))


def show_spinner(client: RecClient) -> AbstractContextManager[object]:
    """Show a spinner on standard error, if the client has a model and all output goes to a terminal."""
    if not (client.model and sys.stdout.isatty() and sys.stderr.isatty()):
        return nullcontext()
    from rich.console import Console

    return Console(stderr=True).status("Waiting for the model", spinner="line")


def print_recommendations(result: Recommendations, catalog: Catalog, as_json: bool) -> None:
    """Print what did not match, the plan, the list and the other notes, in that order."""
    if as_json:
        return print_json(result.model_dump(mode="json"))
    warning_count = int(result.match in ("partial", "none"))
    warnings = result.notes[:warning_count] or ["Nothing fits."] * (not result.items)
    recipient = "you" if result.user_id is None else f"user {result.user_id}"
    ranker = "popularity" if result.source == "popularity" else result.trace.engine.partition("(")[0]
    ranker += f" and {result.trace.model}" * (result.source == "model")
    heading = [f"For {recipient}, by {'text search and ' * (result.match in ('full', 'partial'))}{ranker}"]
    heading[0] += f" on {catalog.data.name}"
    if plan_text := _format_plan(result.plan, catalog):
        heading.append(f"Asked for: {plan_text}")
    notes = [f"Note: {note}" for note in result.notes[warning_count:]]
    if sys.stdout.isatty():
        return _print_to_terminal(warnings, heading, result.items, notes)
    rows = [
        (
            item.rank,
            item.item_id,
            _format_name(item),
            f"{item.score:z.4g}",
            ", ".join(item.genres),
            ", ".join(item.tags),
        )
        for item in result.items
    ]
    header, *item_lines = format_table(("#", "item", "title", "score", "genres", "tags"), rows)
    lines = [*warnings, *heading, *(["", header] if rows else [])]
    for line, item in zip(item_lines, result.items, strict=True):
        lines += [line, f"    {item.reason}"] if item.reason else [line]
    return print_text("\n".join(line.replace("\n", " ") for line in [*lines, *notes]))


def _print_to_terminal(warnings: list[str], heading: list[str], items: list[Item], notes: list[str]) -> None:
    """Wrap the output to the terminal's width. Every string is passed as a `Text`, which rich never parses."""
    from rich import box
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    def build_text(*lines: tuple[object, str]) -> Text:
        texts = [
            Text(_sanitize_text(line, sys.stdout).replace("\n", " "), style) for line, style in lines if line != ""
        ]
        return Text("\n").join(texts)

    columns = [Column(name, justify="right", overflow="fold") for name in ("#", "item")]
    columns += [Column(name, ratio=1, overflow="fold") for name in ("title", "why")]
    table = Table(*columns, box=box.HORIZONTALS, expand=True, show_lines=True, pad_edge=False, padding=0)
    for item in items:
        labels = ", ".join([*item.genres, *item.tags])
        cells = [(item.rank, "")], [(item.item_id, "dim")], [(_format_name(item), "bold"), (labels, "dim")]
        table.add_row(*(build_text(*lines) for lines in cells), build_text((item.reason, "")))
    console = Console()
    console.print(build_text(*((line, "bold yellow") for line in warnings), *((line, "") for line in heading)))
    if items:
        console.print(table)
    if notes:
        console.print(build_text(*((line, "dim") for line in notes)))


def print_explanation(result: Explanation, as_json: bool) -> None:
    if as_json:
        return print_json(result.model_dump(mode="json"))
    lines = [f"{_format_name(result) or f'Item {result.item_id}'}, for user {result.user_id}", "", result.text]
    if result.contrast and result.contrast.text not in result.text:
        lines.append(result.contrast.text)
    rows = [
        (item.item_id, _format_name(item), "" if item.rating is None else f"{item.rating:g}", f"{item.similarity:.2f}")
        for item in result.similar_rated
    ]
    if rows:
        lines += ["", *format_table(("item", "similar, from their history", "rating", "similarity"), rows)]
    return print_text("\n".join([*lines, *(f"Note: {note}" for note in result.fallbacks)]))
