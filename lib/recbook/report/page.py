"""`Page`: one notebook's tables, figures and sentences, saved as one JSON file."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from recbook.agent.models import redact_urls
from recbook.errors import InputError, NotApplicable, import_extra
from recbook.report.markdown import display_markdown, format_table, text
from recbook.report.result_files import Record, format_json, ignore_in_git, to_frame, to_json_value, write_atomically
from recbook.validation import check_choice

if TYPE_CHECKING:
    from recbook.report.study import Study

PACKAGES = ("recbook", "numba", "numpy", "scipy", "pandas", "polars", "implicit", "lightgbm")


def _redact_parameter(value: object) -> object:
    """Reduce an absolute path to its last component, and redact the credentials in a URL."""
    if not isinstance(value, str):
        return value
    return Path(value).name if Path(value).is_absolute() else redact_urls(value)


class Page:
    """The results of one notebook. Each method records an element and displays it; `save` writes the file.

    Create a page with `Study.page`. Captions and sentences are Markdown, so escape titles and ids with `text`.

    Parameters
    ----------
    study : Study
        The study that the page belongs to.
    path : Path
        The JSON file that `save` writes.
    title, topic, parameters, seeds
        As in `Study.page`.

    Attributes
    ----------
    study : Study
        The study that the page belongs to.
    path : Path
        The JSON file that `save` writes.
    record : dict
        The content recorded so far, in JSON types.
    """

    def __init__(
        self, study: Study, path: Path, *, title: str, topic: str, parameters: Mapping[str, object], seeds: list[int]
    ) -> None:
        self.study, self.path = study, path
        notebook_path = os.environ.get("RECBOOK_NOTEBOOK") or os.environ.get("JPY_SESSION_NAME")
        self.record: Record = {
            "title": title,
            "topic": topic,
            "study": study.name,
            "notebook": notebook_path and Path(notebook_path).name,
            "answer": None,
            "headlines": [],
            "benchmarks": [],
            "limits": [],
            "parameters": to_json_value({name: _redact_parameter(value) for name, value in parameters.items()}),
            "seeds": to_json_value(seeds),
            "data": None,
            "versions": {package: version(package) for package in PACKAGES},
            "blocks": [],
            "tables": {},
        }
        self._extra_values: Record = {}

    def _append_unique(self, key: str, entry: object) -> None:
        if entry not in self.record[key]:
            self.record[key].append(entry)

    def table(
        self,
        name: str,
        frame: pd.DataFrame,
        *,
        caption: str = "",
        tolerance: float | Mapping[str, float] | None = None,
        show: bool = True,
    ) -> None:
        """Record a table.

        Parameters
        ----------
        name : str
            The table's key on this page. A table of the same name is replaced.
        frame : DataFrame
            The data. A named or non-integer index becomes columns. The columns `X`, `X low` and `X high` share one
            cell, and columns named `p`, `p ...` or `... p` are formatted as p-values.
        caption : str, default ""
            Markdown, displayed above the table.
        tolerance : float or mapping of str to float, optional
            The largest absolute difference that `make check` accepts, for all columns or by column.
        show : bool, default True
            If False, the table is recorded as data for a figure, and is not displayed.

        Raises
        ------
        InputError
            If a column name is repeated, or a cell has no JSON form.
        """
        if any(frame.index.names) or not pd.api.types.is_integer_dtype(frame.index):
            frame = frame.drop(columns=[level for level in frame.index.names if level in frame.columns])
            frame = frame.rename_axis([level or "" for level in frame.index.names]).reset_index()
        columns = [" ".join(map(str, key)).strip() if isinstance(key, tuple) else str(key) for key in frame.columns]
        if len(set(columns)) < len(columns):
            raise InputError(f"The column names of table {name!r} must be unique; got {columns}.")
        rows = list(frame.itertuples(index=False, name=None))
        table = to_json_value({"caption": caption, "tolerance": tolerance, "columns": columns, "rows": rows})
        self.record["tables"][name] = table
        if show:
            self._append_unique("blocks", {"table": name})
            display_markdown(format_table(table))

    def figure(self, name: str, chart: str, *, table: str, caption: str = "", **options: object) -> None:
        """Record a chart of a recorded table. The columns `X low` and `X high` give `X` its interval.

        Parameters
        ----------
        name : str
            The figure's key on this page. A figure of the same name is replaced.
        chart : {"intervals", "bars", "lines", "scatter"}
            The kind of chart. The first two are horizontal: one of `x` and `y` holds the categories.
        table : str
            The name of a table on this page.
        caption : str, default ""
            Markdown, displayed below the figure.
        **options
            `x` and `y` (required), `hue`, `col` and `label` name the columns for the axes, the series, the panels and
            the labels of points. `logx`, `logy`, `xlabel` and `ylabel` format the axes, and `share=False` gives each
            panel its own scale. `xref` and `yref` draw reference lines from a number, a list or a dict of labels to
            numbers; `reference` draws them on the value axis.

        Raises
        ------
        InputError
            If `chart`, `table` or a column is unknown, or the `study` extra is not installed.
        """
        from recbook.report.charts import Chart

        check_choice("table", table, self.record["tables"])
        chart_options = to_json_value({key: value for key, value in options.items() if value is not None})
        png = Chart(chart, **chart_options).render_png(to_frame(self.record["tables"][table]))
        blocks = [block for block in self.record["blocks"] if block.get("figure") != name]
        blocks.append({"figure": name, "chart": chart, "of": table, "options": chart_options, "caption": caption})
        self.record["blocks"] = blocks
        display = import_extra("IPython.display", "study")
        display.display(display.Image(png, alt=caption or name))
        if caption:
            display_markdown(caption)

    def say(self, sentence: str) -> None:
        """Record a paragraph at the current position.

        Parameters
        ----------
        sentence : str
            Markdown.
        """
        self.record["blocks"].append({"text": sentence})
        display_markdown(sentence)

    def keep(self, name: str, value: object) -> None:
        """Store a value that other notebooks get as `study.read(page_name)[name]`.

        Parameters
        ----------
        name : str
            The value's key in the saved page.
        value : object
            A number or a string, or lists, arrays and dicts of them.

        Raises
        ------
        InputError
            If `name` is a key of every page, or `value` has no JSON form.
        """
        if name in self.record:
            raise InputError(f"name must not be a key that every page has; got {name!r}. Choose another name.")
        self._extra_values[name] = to_json_value(value)

    def limit(self, sentence: str) -> None:
        """Record a limitation of the results, which FINDINGS lists at its end.

        Parameters
        ----------
        sentence : str
            Markdown.
        """
        self._append_unique("limits", sentence)
        display_markdown(f"- {sentence}")

    def headline(self, question: str, ours: str, compared_with: str) -> None:
        """Add a row to the README's headline table.

        Parameters
        ----------
        question : str
            What was measured, in Markdown.
        ours : str
            The result of recbook, in Markdown.
        compared_with : str
            The result of the baseline, in Markdown.
        """
        self._append_unique("headlines", [question, ours, compared_with])

    def benchmark(
        self,
        name: str,
        metric: str,
        *,
        ours: float,
        interval: tuple[float, float],
        engine: str,
        published: float,
        source: str,
        is_loss: bool = False,
    ) -> None:
        """Add a row to the table of published results, which FINDINGS and the README share.

        Parameters
        ----------
        name : str
            The data set and its protocol.
        metric : str
            The metric's name.
        ours : float
            The result of `engine`.
        interval : tuple of float
            The 95% interval of `ours`. The row is a tie if it contains `published`.
        engine : str
            The label of recbook's engine.
        published : float
            The published result.
        source : str
            The published method's name.
        is_loss : bool, default False
            Whether a lower value is better.
        """
        low, high = interval
        outcome = "tie" if low <= published <= high else "win" if (ours < published) == is_loss else "loss"
        row = {"benchmark": name, "metric": metric, "engine": engine, "ours": ours, "low": low, "high": high}
        self._append_unique(
            "benchmarks", to_json_value(row | {"published": published, "source": source, "outcome": outcome})
        )

    @contextmanager
    def part(self, heading: str) -> Iterator[None]:
        """Start a section of FINDINGS, as a context manager.

        Parameters
        ----------
        heading : str
            The section's heading, in Markdown.

        Yields
        ------
        None
            If the block raises `NotApplicable`, the page records the reason and the exception is suppressed.
        """
        self.record["blocks"].append({"heading": heading})
        try:
            yield
        except NotApplicable as error:
            self.say(f"Skipped: {text(error)}")

    def answer(self, markdown: str) -> None:
        """Record the answer to the title's question, which opens the executed notebook and FINDINGS.

        Parameters
        ----------
        markdown : str
            The answer.
        """
        self.record["answer"] = markdown
        display_markdown(markdown)

    def save(self) -> None:
        """Write the page to `path` atomically, with the data set's fingerprint and size.

        Raises
        ------
        InputError
            If `answer` was not called.
        """
        if not self.record["answer"]:
            raise InputError(f"The page {self.path.stem!r} has no answer. Call page.answer(...) before page.save().")
        if self.study.source is not None:
            data = self.study.data
            counts = {"ratings": len(data), "users": data.n_users, "items": data.n_items}
            self.record["data"] = {"fingerprint": data.fingerprint, **counts}
        if self.study.is_private:
            ignore_in_git(self.study.root / "results" / self.study.name)
        write_atomically(self.path, f"{format_json(self.record | self._extra_values)}\n".encode())
