"""The plot style and the four chart kinds. Series differ in shape as well as color, so they read in grayscale."""

import io
import math
import textwrap
from dataclasses import dataclass, replace
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter, StrMethodFormatter
from matplotlib.transforms import Bbox
from pandas.api.types import is_integer_dtype, is_numeric_dtype
from PIL import Image

from recbook.errors import import_extra
from recbook.validation import check_choice

sns = import_extra("seaborn", "study")

STYLE: Any = {
    **sns.axes_style("whitegrid"),
    **sns.plotting_context("paper", font_scale=1.1),
    "font.family": "DejaVu Sans",
    "grid.color": "0.9",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,
}
COLORS = ("#12436d", "#e07b00", "#28a197", "#801650", "#7f7f7f", "#a285d1", "#000000", "#6bacdf", "#8a6d00")
MARKERS = "os^DvPX*"
LINE_STYLES = ("-", "--", "-.", ":", (0, (5, 1, 1, 1, 1, 1)))
HATCHES = ("", "///", "...", "xxx", "\\\\\\", "ooo")
LABEL_OFFSETS = [(dx, dy) for dy in (3, -11, 13, -21, 23, -31) for dx in (5, -5)]  # in points, in order of preference
MAX_PANEL_COLUMNS = 3
MARKERS_PER_LINE = 10

type ReferenceLines = float | list[float] | dict[str, float] | None


def _split_by(frame: pd.DataFrame, column: str | None) -> dict[Any, pd.DataFrame]:
    """Group the rows by `column`, in order of appearance. With no column, the only key is None."""
    return {None: frame} if column is None else dict(iter(frame.groupby(column, sort=False)))


def _compute_error_bars(rows: pd.DataFrame, column: str) -> np.ndarray | None:
    """Return the distances from each value to its interval's bounds, or None if `column` has no interval."""
    if f"{column} low" not in rows or f"{column} high" not in rows:
        return None
    value, low, high = rows[[column, f"{column} low", f"{column} high"]].to_numpy(float).T
    return np.maximum([value - low, high - value], 0)


def _wrap_label(label: object, width: int) -> str:
    return textwrap.fill(str(label), width, max_lines=3, placeholder="…")


@dataclass(frozen=True)
class Chart:
    """The specification of a chart of one table. `Page.figure` documents the fields."""

    kind: str
    x: str
    y: str
    hue: str | None = None
    col: str | None = None
    label: str | None = None
    logx: bool = False
    logy: bool = False
    xlabel: str | None = None
    ylabel: str | None = None
    xref: ReferenceLines = None
    yref: ReferenceLines = None
    reference: ReferenceLines = None
    share: bool = True

    @property
    def is_categorical(self) -> bool:
        """Whether the chart is horizontal, with one category on each row of the y axis."""
        return self.kind in ("intervals", "bars")

    def render_png(self, frame: pd.DataFrame) -> bytes:
        """Render the chart as a PNG with a 128-color palette, which keeps notebooks small."""
        original, quantized = io.BytesIO(), io.BytesIO()
        with mpl.rc_context(STYLE):
            self.draw_figure(frame).savefig(original, format="png", dpi=110, bbox_inches="tight")
        image = Image.open(original).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE)
        image.save(quantized, "png", optimize=True)
        return quantized.getvalue()

    def draw_figure(self, frame: pd.DataFrame) -> Figure:
        """Draw one panel for each value of `col`, with one series for each value of `hue`."""
        check_choice("chart", self.kind, ("intervals", "bars", "lines", "scatter"))
        for column in filter(None, (self.x, self.y, self.hue, self.col, self.label)):
            check_choice("column", column, frame.columns)
        if self.is_categorical and is_numeric_dtype(frame[self.y]) and not is_numeric_dtype(frame[self.x]):
            pairs = (("x", "y"), ("logx", "logy"), ("xlabel", "ylabel"), ("xref", "yref"))
            swapped = {target: getattr(self, source) for pair in pairs for target, source in (pair, pair[::-1])}
            return replace(self, **swapped).draw_figure(frame)
        panels = _split_by(frame, self.col) or {None: frame}
        column_count = 2 if len(panels) == 4 else min(len(panels), MAX_PANEL_COLUMNS)
        row_count = math.ceil(len(panels) / column_count)
        height = 3.4
        if self.is_categorical:
            line_count = max((_wrap_label(name, 40).count("\n") + 1 for name in frame[self.y]), default=1)
            height = 1 + frame[self.y].nunique() * (0.16 * line_count + 0.1 * self._count_slots(frame))
        figure = Figure(figsize=(4.4 + 2.2 * column_count, height * row_count), layout="constrained")
        sharing: Any = {"sharex": self.share and self.is_categorical, "sharey": self.share or self.is_categorical}
        for unused_axes in figure.subplots(row_count, column_count, squeeze=False, **sharing).flat[len(panels) :]:
            unused_axes.remove()
        legend_handles: dict[str, Any] = {}
        for panel_index, (axes, (panel, panel_rows)) in enumerate(zip(figure.axes, panels.items(), strict=True)):
            for series_index, series in enumerate(_split_by(frame, self.hue)):
                rows = panel_rows if self.hue is None else panel_rows[panel_rows[self.hue] == series]
                self._draw_series(axes, frame, rows, series_index, None if series is None else _wrap_label(series, 28))
            self._format_axes(axes, frame, panel, is_leftmost=panel_index % column_count == 0)
            legend_handles |= {label: handle for handle, label in zip(*axes.get_legend_handles_labels(), strict=True)}
        if legend_handles:
            figure.legend(legend_handles.values(), legend_handles, loc="outside right upper", handlelength=2.8)
        if self.label:
            self._label_points(figure, list(panels.values()))
        return figure

    def _count_slots(self, frame: pd.DataFrame) -> int:
        """Count the vertical slots of a category: one for each series, or 1 if `hue` only colors the categories."""
        is_dodged = self.hue not in (None, self.y) and frame.groupby(self.y)[self.hue].nunique().max() > 1
        return frame[self.hue].nunique() if is_dodged else 1

    def _draw_series(self, axes: Axes, frame: pd.DataFrame, rows: pd.DataFrame, index: int, label: str | None) -> None:
        """Draw `rows`, the series at `index` of the whole table `frame`."""
        style: dict[str, Any] = {"color": COLORS[index % len(COLORS)], "label": label}
        marker = MARKERS[index % len(MARKERS)]
        value_column = self.x if self.is_categorical else self.y
        values, errors = rows[value_column].to_numpy(float), _compute_error_bars(rows, value_column)
        if self.is_categorical:
            slot_count = self._count_slots(frame)
            slot_height = 0.75 / slot_count
            offset = (index % slot_count - (slot_count - 1) / 2) * slot_height
            positions = pd.Index(frame[self.y].dropna().unique()).get_indexer(rows[self.y]) + offset
        if self.kind == "bars":
            hatch = HATCHES[index % len(HATCHES)]
            axes.barh(positions, values, slot_height, xerr=errors, hatch=hatch, ecolor="0.45", **style)
        elif self.kind == "intervals":
            axes.errorbar(values, positions, xerr=errors, fmt=marker, capsize=2, **style)
        elif self.kind == "scatter":
            x_errors = _compute_error_bars(rows, self.x)
            axes.errorbar(rows[self.x], values, yerr=errors, xerr=x_errors, fmt=marker, lw=0.8, **style)
        else:
            line_style, marker_step = LINE_STYLES[index % len(LINE_STYLES)], max(1, len(rows) // MARKERS_PER_LINE)
            axes.plot(rows[self.x], values, ls=line_style, marker=marker, markevery=marker_step, **style)
            if errors is not None:
                lows, highs = values - errors[0], values + errors[1]
                axes.fill_between(rows[self.x], lows, highs, fc=style["color"], alpha=0.15, lw=0)

    def _draw_reference_lines(self, axes: Axes) -> None:
        x_lines = self.reference if self.xref is None and self.is_categorical else self.xref
        y_lines = self.reference if self.yref is None and not self.is_categorical else self.yref
        for draw_line, lines in ((axes.axvline, x_lines), (axes.axhline, y_lines)):
            if lines is None:
                continue
            entries = lines.items() if isinstance(lines, dict) else [(None, value) for value in np.atleast_1d(lines)]
            for index, (label, value) in enumerate(entries, start=1):
                line_style = LINE_STYLES[index % len(LINE_STYLES)]
                draw_line(value, color="0.35", lw=0.9, ls=line_style, label=label and _wrap_label(label, 28))

    def _format_axes(self, axes: Axes, frame: pd.DataFrame, panel: object, *, is_leftmost: bool) -> None:
        """Set the scales and ticks, draw the reference lines, and label the axes."""
        for axis, is_logarithmic in ((axes.xaxis, self.logx), (axes.yaxis, self.logy)):
            if is_logarithmic:
                axes.set(**{f"{axis.axis_name}scale": "log"})
                low, high = axis.get_view_interval()
                axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 100 else (1,)))
                axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
                axis.set_minor_formatter(NullFormatter())
        if not self.logx and is_numeric_dtype(frame[self.x]):
            locator = MaxNLocator("auto", steps=[1, 2, 5, 10], integer=is_integer_dtype(frame[self.x]))
            axes.xaxis.set_major_locator(locator)
        self._draw_reference_lines(axes)
        if self.is_categorical:
            categories = frame[self.y].dropna().unique()
            axes.set_yticks(range(len(categories)), [_wrap_label(category, 40) for category in categories])
            axes.set_ylim(max(len(categories), 1) - 0.5, -0.5)
            axes.grid(axis="y", visible=self.kind == "intervals" and self._count_slots(frame) == 1)
        axes.set_xlabel(_wrap_label(self.xlabel or self.x, 34 if self.col else 70))
        axes.set_ylabel(_wrap_label(self.ylabel or self.y, 40) if is_leftmost else "")
        if panel is not None:
            axes.set_title(_wrap_label(panel if isinstance(panel, str) else f"{self.col} = {panel}", 30))

    def _label_points(self, figure: Figure, panels: list[pd.DataFrame]) -> None:
        """Put each label at the first of `LABEL_OFFSETS` that overlaps nothing and is inside the panel."""
        for axes in figure.axes:
            axes.margins(0.12)
        figure.draw_without_rendering()
        for axes, rows in zip(figure.axes, panels, strict=True):
            points = axes.transData.transform(rows[[self.x, self.y]].dropna().to_numpy(float))
            occupied_boxes = [Bbox([point - 3, point + 3]) for point in points]
            for x, y, label in rows[[self.x, self.y, self.label]].dropna().itertuples(index=False):
                annotation = axes.annotate(str(label), (x, y), LABEL_OFFSETS[0], textcoords="offset points")
                annotation.set(fontsize=8, in_layout=False)
                for offset in [*LABEL_OFFSETS, LABEL_OFFSETS[0]]:
                    annotation.set(position=offset, ha="left" if offset[0] > 0 else "right")
                    box = annotation.get_window_extent()
                    if not box.count_overlaps(occupied_boxes) and axes.bbox.count_contains(box.corners()) == 4:
                        break
                occupied_boxes.append(box)
