"""The result of `compare`, and its formats: data frames, text, HTML, LaTeX and a plot."""

from __future__ import annotations

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from recbook.aliases import EntityId
from recbook.data.id_map import IdMap
from recbook.errors import InputError, NotApplicable
from recbook.offline.metrics import METRICS, Metric, get_power, parse_metric
from recbook.offline.significance import WEIGHT_COLUMN, describe_gain, format_p_value, summarise
from recbook.offline.tasks import StoredLists
from recbook.offline.tuning import FINGERPRINT_KEY, StoredParams, TunedParams
from recbook.validation import check_choice

if TYPE_CHECKING:
    from matplotlib.axes import Axes

LATEX_ESCAPES = {character: f"\\{character}" for character in "&%$#_{}"} | {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "[": "{[}",
    "Σ": "the sum of",
    "−": "-",
}


@dataclass(frozen=True, eq=False, repr=False)
class Comparison:
    """The result of `recbook.compare`. Printing it shows the table and its caption.

    Parameters
    ----------
    per_split : DataFrame
        The per-user metrics, with a row for each engine, split and user.
    overall : DataFrame
        Each engine's mean fit time and the metrics that belong to no single user, such as coverage.
    metrics : list of str
        The canonical names of the requested metrics, such as "HR@10".
    baseline : str
        The label of the engine that the others are tested against.
    protocol : str
        The caption's description of the splits, targets, candidates and tuning.
    definitions : dict
        The definition of each metric, by name without a cutoff.
    resamples : int, optional
        The number of bootstrap resamples.
    tuned : dict, optional
        For each tuned engine, its parameters on each split. `compare(tune=)` accepts it on the same splits.
    trials : DataFrame, optional
        A row for each tuning trial: `engine`, `split`, `trial`, `is_best`, the validation metric and the parameters.
    people : IdMap, optional
        The users, with the attributes that `compare_groups` reads.
    stored_lists : dict, optional
        The arrays behind `lists`, by label and split index.
    custom_metrics : dict, optional
        The records of the functions among the metrics, by name.
    """

    per_split: pd.DataFrame
    overall: pd.DataFrame
    metrics: list[str]
    baseline: str
    protocol: str
    definitions: dict[str, str]
    resamples: int | None = None
    tuned: TunedParams = field(default_factory=dict)
    trials: pd.DataFrame = field(default_factory=pd.DataFrame)
    people: IdMap | None = None
    stored_lists: Mapping[tuple[str, int], StoredLists] = field(default_factory=dict)
    custom_metrics: Mapping[str, Metric] = field(default_factory=dict)

    def _get_metric(self, name: str) -> Metric:
        return parse_metric(name, {**METRICS, **self.custom_metrics})[0]

    @property
    def _per_user_metrics(self) -> list[str]:
        return [name for name in self.metrics if name in self.per_split]

    @cached_property
    def _summary(self) -> pd.DataFrame:
        if not self._per_user_metrics:
            return self.overall
        summary = summarise(self.per_split, self._per_user_metrics, self.baseline, resamples=self.resamples)
        return summary.join(self.overall)

    @cached_property
    def per_user(self) -> pd.DataFrame:
        """The per-user metrics, averaged over the splits, with a row for each engine and user."""
        rows = self.per_split.drop(columns="split").set_index(["engine", "user"])
        weights = rows.get(WEIGHT_COLUMN, 1)
        powers = {name: get_power(name) for name in rows if name != WEIGHT_COLUMN}
        terms = rows.assign(**{name: rows[name] ** power * weights for name, power in powers.items()})
        groups = terms.groupby(["engine", "user"], sort=False)
        sums = groups.sum()
        weight_sums = sums.get(WEIGHT_COLUMN, groups.size())
        means = {name: (sums[name] / weight_sums) ** (1 / power) for name, power in powers.items()}
        return sums.assign(**means).reset_index()

    @cached_property
    def lists(self) -> pd.DataFrame:
        """The evaluated lists, up to the largest cutoff: `engine`, `split`, `user`, `rank`, `item` and `hit`."""
        if not self.stored_lists:
            raise NotApplicable("lists needs a ranking protocol; this result is of rating prediction.")
        frames, evaluated = [], self.per_split.groupby(["engine", "split"])["user"].unique()
        for (label, index), stored in self.stored_lists.items():
            is_evaluated = pd.Index(stored.user_ids).isin(evaluated.get((label, index), []))
            rows, positions = np.nonzero((stored.lists >= 0) & is_evaluated[:, None])
            columns = {"engine": label, "split": index, "user": stored.user_ids[rows], "rank": positions + 1}
            columns |= {"item": stored.item_ids[stored.lists[rows, positions]], "hit": stored.hits[rows, positions]}
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames, ignore_index=True)

    @property
    def table(self) -> pd.DataFrame:
        """A row per engine. Each metric `M` has its mean `M`, its interval `M low` to `M high`, and `M p`."""
        return self._select_columns("", " low", " high", " p")

    @property
    def gains(self) -> pd.DataFrame:
        """Each engine's paired difference from the baseline: `M gain`, `M gain low`, `M gain high` and `M p`."""
        return self._select_columns(" gain", " gain low", " gain high", " p").drop(self.baseline)

    @property
    def description(self) -> str:
        """The part of `caption` that describes the protocol and defines the metrics."""
        names = dict.fromkeys(self._get_metric(name).name for name in self.metrics)
        return " ".join([self.protocol, *(f"{name}: {self.definitions[name]}." for name in names)])

    @property
    def caption(self) -> str:
        """A description of the protocol, the metrics, the confidence intervals and the significance tests."""
        return (
            f"{self.description} Brackets: 95% bootstrap intervals over users. "
            f"p: paired, against {self.baseline}, with Holm's correction."
        )

    def export_tuned(self) -> StoredParams:
        """Convert `tuned` to a form that can be stored as JSON.

        Returns
        -------
        dict
            For each engine, its parameters on each split, with the fingerprint of the split's training part under the
            key "tuned_on". `compare(tune=)` accepts it on the same splits.
        """
        return {
            label: [params | {FINGERPRINT_KEY: params.fingerprint} for params in entries]
            for label, entries in self.tuned.items()
        }

    def against(self, baseline: str) -> Comparison:
        """Test the same results against another baseline.

        Parameters
        ----------
        baseline : str
            The label of an engine.

        Returns
        -------
        Comparison
            A copy with that baseline.

        Raises
        ------
        InputError
            If no engine has that label.
        """
        check_choice("baseline", baseline, self.overall.index)
        return replace(self, baseline=baseline)

    def filter_users(self, user_ids: Iterable[EntityId], description: str) -> Comparison:
        """Restrict the results to a subset of the users.

        Parameters
        ----------
        user_ids : iterable
            The ids of the users to keep.
        description : str
            A sentence about the subset, which is added to the caption.

        Returns
        -------
        Comparison
            A copy with only the per-user metrics of those users.

        Raises
        ------
        NotApplicable
            If none of the users was evaluated.
        """
        rows = self.per_split[self.per_split["user"].isin(user_ids)]
        if rows.empty:
            raise NotApplicable(f"user_ids contains no evaluated user. {description}")
        return replace(self, per_split=rows, metrics=self._per_user_metrics, protocol=f"{self.protocol} {description}")

    def compare_groups(self, column: str | pd.Series) -> pd.DataFrame:
        """Compare the engines within each group of users.

        Parameters
        ----------
        column : str or Series
            A column of `data.users`, or the group of each user, indexed by id. Users with no value are the group
            "missing", and a user with a tuple of values is in each of those groups.

        Returns
        -------
        DataFrame
            A row for each group and engine, with the number of `users`, and the columns of `table` and `gains` for the
            per-user metrics. A p-value has Holm's correction within its group, and Bonferroni's across the groups.

        Raises
        ------
        InputError
            If the users have no such column, or no metric is per user.
        """
        if self.people is None or not self._per_user_metrics:
            raise InputError(f"compare_groups needs a per-user metric; got {self.metrics}.")
        if not isinstance(column, pd.Series):
            if not self.people.attributes:
                raise InputError(f"The users have no column {column!r}, nor any other. Load a user table with users=.")
            check_choice("user column", column, self.people.attributes)
            column = self.people.to_frame()[column]
        values = column.set_axis(self.people.lookup(column.index)).explode()
        rows = self.per_split.assign(user_index=self.people.lookup(self.per_split["user"]))
        rows = rows.join(values.rename("user group"), on="user_index")
        if rows["user group"].isna().all():
            raise InputError(f"column must have a value for an evaluated user; got none in {column.name!r}.")
        tables = {}
        for group, group_rows in rows.groupby("user group", dropna=False, observed=True):
            table = summarise(group_rows, self._per_user_metrics, self.baseline, resamples=self.resamples)
            table.insert(0, "users", group_rows["user"].nunique())
            tables["missing" if pd.isna(group) else group] = table
        result = pd.concat(tables, names=[column.name or "group"])
        p_columns = [f"{name} p" for name in self._per_user_metrics]
        result[p_columns] = (result[p_columns] * len(tables)).clip(upper=1)
        return result

    def verdict(self, engine: str, metric: str | None = None) -> str:
        """Describe the paired significance test of an engine against the baseline.

        Parameters
        ----------
        engine : str
            The label of an engine.
        metric : str, optional
            A per-user metric in `metrics`. The default is the first.

        Returns
        -------
        str
            A phrase such as "higher by 0.031 (p<0.001)".

        Raises
        ------
        InputError
            If `engine` or `metric` is not in the results, or the metric has no paired test.
        """
        metric = metric or next(iter(self._per_user_metrics), "")
        check_choice("engine", engine, self.overall.index)
        check_choice("metric with a paired test", metric, self._per_user_metrics)
        return "the baseline itself" if engine == self.baseline else describe_gain(self._summary.loc[engine], metric)

    def best(self, metric: str | None = None) -> str:
        """Find the engine with the best mean: the lowest for a loss, and otherwise the highest.

        Parameters
        ----------
        metric : str, optional
            A name in `metrics`. The default is the first.

        Returns
        -------
        str
            The label of the engine.

        Raises
        ------
        InputError
            If `metric` is not in `metrics`.
        """
        metric = metric or self.metrics[0]
        check_choice("metric", metric, self.metrics)
        means = self._summary[metric]
        return str(means.idxmin() if self._get_metric(metric).is_loss else means.idxmax())

    def to_latex(self, label: str | None = None) -> str:
        """Format the table for LaTeX's booktabs package, with the best value of each column in bold.

        Parameters
        ----------
        label : str, optional
            The label for cross-references.

        Returns
        -------
        str
            A `table` environment, with the caption.
        """
        escapes = str.maketrans(LATEX_ESCAPES)
        lines = [r"\begin{table}", r"\centering", rf"\caption{{{self.caption.translate(escapes)}}}"]
        if label:
            lines.append(rf"\label{{{label}}}")
        lines += [rf"\begin{{tabular}}{{l{'c' * len(self.metrics)}}}", r"\toprule"]
        lines += [" & ".join(["Engine", *self.metrics]).translate(escapes) + r" \\", r"\midrule"]
        best_means = [self._format_cell(self.best(name), name)[0] for name in self.metrics]
        for engine in self._summary.index:
            means, intervals, p_values = zip(*(self._format_cell(engine, name) for name in self.metrics), strict=True)
            cells = [rf"\textbf{{{mean}}}" if mean == best_means[index] else mean for index, mean in enumerate(means)]
            lines.append(" & ".join([str(engine).translate(escapes), *cells]) + r" \\")
            for details in (intervals, [f"${p_value}$" if p_value else "" for p_value in p_values]):
                if any(details):
                    lines.append(" & ".join(["", *(rf"{{\scriptsize {text}}}" for text in details)]) + r" \\")
        return "\n".join([*lines, r"\bottomrule", r"\end{tabular}", r"\end{table}", ""])

    def plot(self, metric: str | None = None, ax: Axes | None = None) -> Axes:
        """Plot each engine's mean and confidence interval for one metric.

        Parameters
        ----------
        metric : str, optional
            A name in `metrics`. The default is the first.
        ax : matplotlib.axes.Axes, optional
            The axes to draw on. The default is a new figure.

        Returns
        -------
        matplotlib.axes.Axes
            The axes, with the best engine at the top.

        Raises
        ------
        InputError
            If `metric` is not in `metrics`.
        """
        import matplotlib.pyplot as plt

        metric = metric or self.metrics[0]
        check_choice("metric", metric, self.metrics)
        table = self._summary.sort_values(metric, ascending=not self._get_metric(metric).is_loss)
        if ax is None:
            ax = plt.subplots(figsize=(6, 1 + 0.35 * len(table)), layout="constrained")[1]
        positions = range(len(table))
        if f"{metric} low" in table:
            ax.hlines(positions, table[f"{metric} low"], table[f"{metric} high"], color="black")
        ax.plot(table[metric], positions, "o", color="black")
        ax.set_yticks(positions, table.index, parse_math=False)
        ax.set(xlabel=f"{metric} (95% interval)" if f"{metric} low" in table else metric, ylabel="engine")
        return ax

    def __repr__(self) -> str:
        return f"{self._format_table().to_string()}\n\n{self.caption}"

    def _repr_html_(self) -> str:
        return f"{self._format_table().to_html()}<p>{html.escape(self.caption)}</p>"

    def _select_columns(self, *suffixes: str) -> pd.DataFrame:
        return self._summary.filter([f"{name}{suffix}" for name in self.metrics for suffix in suffixes])

    def _format_cell(self, engine: str, metric: str) -> tuple[str, str, str]:
        """Format the mean, its interval and its p-value. A missing part is an empty string."""
        row, digits = self._summary.loc[engine], self._get_metric(metric).digits
        low, high, p_value = (row.get(f"{metric} {suffix}") for suffix in ("low", "high", "p"))
        interval = "" if pd.isna(low) else f"[{low:.{min(digits, 3)}f}, {high:.{min(digits, 3)}f}]"
        return f"{row[metric]:.{digits}f}", interval, "" if pd.isna(p_value) else format_p_value(p_value)

    def _format_table(self) -> pd.DataFrame:
        labels = self._summary.index
        cells = {name: [" ".join(self._format_cell(label, name)).strip() for label in labels] for name in self.metrics}
        return pd.DataFrame(cells, index=labels)
