"""The options of `recbook eval`. They are separate from its implementation, so that --help does not import pandas."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from typer import Option

from recbook.cli.options import DEFAULT_HEAD_FRACTION, Store

ALL_PROTOCOLS = "all"


@dataclass(frozen=True)
class EvalOptions:
    """The flags of one `recbook eval`. None means that a flag is absent."""

    kinds: Annotated[list[str] | None, Option("--cf", help="An engine to evaluate. Repeatable.")] = None
    all_cf: Annotated[bool, Option("--all-cf", help="Add als, user and item.")] = False
    baselines: Annotated[bool, Option("--baselines", help="Add popular and random, or the means; and mf.")] = False
    protocol: Annotated[
        str, Option(help="loo, last, next-item, time, rolling, user-time, cold-item, strong, rating or all.")
    ] = "loo"
    metrics: Annotated[
        list[str] | None, Option("--metric", help="A metric, such as ndcg or HR@5, or FILE.py:FUNCTION. Repeatable.")
    ] = None
    k: Annotated[list[int] | None, Option("--k", "-k", min=1, help="A cutoff for the metrics. Repeatable.")] = None
    bootstrap: Annotated[bool, Option("--bootstrap", help="Show 95% intervals and paired tests.")] = False
    sample: Annotated[int | None, Option(min=1, help="Report on a seeded sample of this many users.")] = None
    exclude_head: Annotated[
        float, Option(min=0, max=1, help=f"Drop targets in this most-rated fraction; alone, {DEFAULT_HEAD_FRACTION}.")
    ] = 0.0
    min_rating: Annotated[float | None, Option(help="Only test ratings of at least this value are relevant.")] = None
    seed: Annotated[int | None, Option(min=0, help="Seeds the split and the sample. Default: the protocol's.")] = None
    cutoff: Annotated[list[str] | None, Option(help="The time of the cut. Repeatable for rolling.")] = None
    test_fraction: Annotated[float | None, Option(help="The fraction that the protocol holds out.")] = None
    cuts: Annotated[int | None, Option(min=1, help="The number of cuts of rolling. Default: 5.")] = None
    negatives: Annotated[int | None, Option(min=1, help="Rank the targets against this many sampled items.")] = None
    train: Annotated[list[Path] | None, Option(help="The training file of each --test. Default: --data.")] = None
    test: Annotated[list[Path] | None, Option(help="The test file of your own split. Repeatable.")] = None
    frames: Annotated[
        list[Path] | None, Option("--lists", "--predictions", help="A file of another model's output. Repeatable.")
    ] = None
    tune: Annotated[int | None, Option(min=1, help="The number of tuning trials for each engine and split.")] = None
    groups: Annotated[str | None, Option(help="Also compare within each value of this user column.")] = None
    output_directory: Annotated[
        Path | None, Option("--output", help="A new directory for the splits, lists, trials and per-user metrics.")
    ] = None
    agent: Annotated[bool, Option("--agent", help="Evaluate the agent too, and store its fusion weight.")] = False
    llm: Annotated[str | None, Option(help="With --agent: a URL, local, local:NAME, none or env (default).")] = None
    store: Store = None

    @property
    def is_single_protocol(self) -> bool:
        """Whether an engine or metric that does not apply is an error. Under `--protocol all` it is skipped."""
        return self.protocol != ALL_PROTOCOLS
