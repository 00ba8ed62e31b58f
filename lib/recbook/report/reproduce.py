"""Rerun the study's notebooks. results/, reports/ and notebooks/ change only if every notebook passes."""

import argparse
import os
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from importlib.metadata import version
from pathlib import Path

import recbook as rb
from recbook.agent.models import redact_urls, resolve_settings
from recbook.data.downloads import find_stored_dataset
from recbook.data.loading import locate_source
from recbook.errors import InputError, import_extra
from recbook.report import result_files
from recbook.report.findings import get_findings_path, update_readme_tables
from recbook.report.notebook_runner import Notebook, NotebookError, find_notebooks, serialize_notebook
from recbook.report.page import PACKAGES
from recbook.report.result_files import DEFAULT_STUDY, PUBLIC_DATASET_SIZES
from recbook.report.staging import StagingArea, compute_digest, compute_file_digest, compute_file_digests
from recbook.report.study import Study
from recbook.validation import check_choice

OTHER_DATASETS = ("ml-1m", "ml-20m-first-1000-users")


@dataclass(frozen=True)
class Step:
    """One notebook on one data set."""

    notebook: Notebook
    source: str
    study_name: str
    items: str | None = None
    users: str | None = None
    # These can hold credentials, so they reach the kernel as environment variables and never as a parameter.
    llm_settings: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def parameters(self) -> dict[str, str]:
        """The values to inject, for the parameters that the notebook declares."""
        values = {
            "DATA": self.source if self.notebook.kind["data"] else None,
            "ITEMS": self.items,
            "LLM": "env" if self.llm_settings else None,
        }
        return {name: value for name, value in values.items() if value and name in self.notebook.parameter_names}

    @property
    def output_path(self) -> Path:
        """The executed notebook's path, relative to the project root."""
        directory = "notebooks" if self.study_name == DEFAULT_STUDY else f"build/notebooks/{self.study_name}"
        return Path(directory, self.notebook.path.name)


def _resolve_source(source: str, items: str | None = None, users: str | None = None) -> tuple[str, str]:
    """Return `source` in a form that the kernel can load from its own working directory, and the study's name."""
    if source in PUBLIC_DATASET_SIZES and not Study(source).is_private:
        for name, value in {"ITEMS": items, "USERS": users, "READ": os.environ.get("RECBOOK_READ")}.items():
            if value:
                raise InputError(f"{name} applies only if DATA is a path; got DATA={source!r}. Omit {name}.")
        return source, source
    path = str(locate_source(source)[0].resolve())
    return path, Study(path, items=items, users=users).name


def _resolve_llm(llm: str) -> dict[str, str]:
    """Resolve ./.env and a local model's directory here, because the kernel has another working directory."""
    settings = resolve_settings(llm)
    scheme, _, model_name = settings["RECBOOK_LLM_URL"].partition(":")
    if scheme == "local" and model_name and Path(model_name).is_dir():
        settings["RECBOOK_LLM_URL"] = f"local:{Path(model_name).resolve()}"
    return settings


def plan_steps(
    project_root: Path,
    source: str = DEFAULT_STUDY,
    *,
    items: str | None = None,
    users: str | None = None,
    llm: str | None = None,
    run_all: bool = False,
    only: Sequence[str] = (),
) -> list[Step]:
    """List the steps of a run in order. The findings notebook is always last, so that FINDINGS is never stale."""
    notebooks = find_notebooks(project_root)
    if not notebooks:
        raise InputError(f"{project_root} has no notebooks/NN_name.ipynb. Run this command in a clone of recbook.")
    items, users = (path and str(Path(path).expanduser().resolve()) for path in (items, users))
    source, study_name = _resolve_source(source, items, users)
    notebooks = [notebook for notebook in notebooks if study_name == DEFAULT_STUDY or notebook.kind["data"]]
    numbers = [number.zfill(2) for number in only]
    for number in numbers:
        check_choice("notebook", number, [notebook.path.name[:2] for notebook in notebooks])
    if numbers:
        notebooks = [notebook for notebook in notebooks if notebook.path.name[:2] in numbers or notebook.is_findings]
    elif not run_all:
        notebooks = [notebook for notebook in notebooks if not notebook.kind["long"]]
    notebooks.sort(key=lambda notebook: not notebook.kind["first"])
    llm_settings = _resolve_llm(llm) if llm else {}
    steps = [Step(notebook, source, study_name, items, users, llm_settings) for notebook in notebooks]
    if llm and not any("LLM" in step.parameters for step in steps):
        raise InputError("LLM was given, but none of the selected notebooks has an LLM parameter.")
    main_notebooks = [notebook for notebook in notebooks if notebook.kind["data"] and not notebook.kind["long"]]
    for name in OTHER_DATASETS if run_all and study_name == DEFAULT_STUDY else ():
        if find_stored_dataset(name):
            other_source, other_study_name = _resolve_source(name)
            steps += [Step(notebook, other_source, other_study_name) for notebook in main_notebooks]
        else:
            print(f"Skipped {name}: it is not under RECBOOK_DATA. Its results are unchanged.")
    for step in steps:
        if step.study_name != DEFAULT_STUDY and "DATA" not in step.parameters:
            raise InputError(f"{step.notebook.path.name} must assign DATA in a cell tagged 'parameters'.")
    return sorted(steps, key=lambda step: step.notebook.is_findings and step.source == source)


def compute_data_digest(source: str, items: str | None, users: str | None) -> str:
    """Hash a data set. Loading it here also downloads and validates it before its first notebook starts."""
    data = Study(source, items=items, users=users).data
    return compute_digest(data.fingerprint, data.items.to_csv(), data.users.to_csv())


def _execute_step(step: Step, staging: StagingArea, key: str, library_directory: Path) -> None:
    environment = {
        **step.llm_settings,
        "RECBOOK_OUTPUT": str(staging.root),
        "RECBOOK_CHECKPOINTS": str(staging.directory / "checkpoints" / key),
        "RECBOOK_NOTEBOOK": step.notebook.path.name,
        "RECBOOK_SMALL": "",
        "RECBOOK_USERS": step.users or "",
        # The notebooks import the `study` package, which is not in the wheel.
        "PYTHONPATH": os.pathsep.join(filter(None, [str(library_directory), os.environ.get("PYTHONPATH")])),
    }
    if data_directory := os.environ.get("RECBOOK_DATA"):  # The kernel has another working directory.
        environment["RECBOOK_DATA"] = str(Path(data_directory).expanduser().resolve())
    previous_paths = set(staging.list_written_files())
    node = step.notebook.execute_cells(step.parameters, environment)
    page_paths = sorted(path for path in {*staging.list_written_files()} - previous_paths if path.suffix == ".json")
    answer = "\n\n".join(result_files.read_page(staging.root / path)["answer"] for path in page_paths)
    keep_parameters = step.study_name != DEFAULT_STUDY or "LLM" in step.parameters
    content = serialize_notebook(node, answer, keep_parameters=keep_parameters)
    result_files.write_atomically(staging.root / step.output_path, content)


def run_steps(project_root: Path, steps: Sequence[Step], target_root: Path) -> None:
    """Run `steps` on a copy of the project's results, and publish what they wrote under `target_root`."""
    run_id = compute_digest([(step.notebook.path.name, step.parameters) for step in steps])
    directory = target_root / "build" / "stage" / run_id
    directory.parent.mkdir(parents=True, exist_ok=True)
    result_files.ignore_in_git(target_root / "build")
    library_directory = project_root.resolve() / "lib"
    source_digests = [compute_file_digests(path, "**/*.py") for path in (Path(rb.__file__).parent, library_directory)]
    common_digest = compute_digest(source_digests, list(map(version, PACKAGES)), os.environ.get("RECBOOK_READ", ""))
    get_data_digest = cache(compute_data_digest)
    with import_extra("filelock", "study").FileLock(directory.with_suffix(".lock")):
        staging, key = StagingArea(directory, project_root, target_root), ""
        for number, step in enumerate(steps, start=1):
            notebook, start_time = step.notebook, time.monotonic()
            is_data_used = notebook.kind["data"] and not notebook.is_findings
            data_digest = get_data_digest(step.source, step.items, step.users) if is_data_used else None
            staging.record_target_digest(step.output_path)
            model = [redact_urls(step.llm_settings.get(f"RECBOOK_LLM_{name}", "")) for name in ("URL", "MODEL")]
            inputs = common_digest, compute_file_digest(notebook.path), data_digest, step.parameters, model
            # A snapshot also holds the earlier executed notebooks, so its key includes the previous key.
            key = compute_digest(key, inputs, staging.compute_output_digest())
            print(f"[{number}/{len(steps)}] {notebook.path.name} ({step.study_name})", end=" ", flush=True)
            if staging.restore_snapshot(key):
                print("reused from the unfinished run")
                continue
            _execute_step(step, staging, key, library_directory)
            staging.save_snapshot(key)
            print(f"{time.monotonic() - start_time:.0f} s")
        for path, conflict_path in staging.publish_files().items():
            print(f"{path} changed during the run and was kept. This run's version is {conflict_path}.")


def report_errors(command: Callable[[], int]) -> int:
    """Return the exit status of `command`. Print an expected error without a traceback."""
    try:
        return command()
    except (InputError, NotebookError) as error:
        print(f"\n{redact_urls(str(error))}\nThe earlier results are unchanged.", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("\nInterrupted.", file=sys.stderr)
        return 130


def _reproduce_study(args: argparse.Namespace) -> int:
    project_root = result_files.find_project_root()
    tables = {"items": args.items, "users": args.users}
    steps = plan_steps(project_root, args.data, **tables, llm=args.llm, run_all=args.all, only=args.only)
    if args.list:
        print(*(step.notebook.path.relative_to(project_root) for step in steps), sep="\n")
        return 0
    run_steps(project_root, steps, project_root)
    if steps[-1].study_name == DEFAULT_STUDY:
        update_readme_tables(project_root)
    print(f"Done. Read {get_findings_path(Path(), steps[-1].study_name)}")
    return 0


def run_cli(argv: Sequence[str] | None = None) -> int:
    """Run the command with the arguments `argv`, and return its exit status."""
    parser = argparse.ArgumentParser("python -m recbook.report.reproduce", description=__doc__)
    parser.add_argument("--data", default=DEFAULT_STUDY, help="a data set's name, or a path to ratings")
    parser.add_argument("--items", help="the item table, for ratings of your own")
    parser.add_argument("--users", help="the user table, for ratings of your own")
    parser.add_argument("--llm", help="the language model, for the notebooks that take one")
    parser.add_argument("--all", action="store_true", help="also run the long notebooks and the other data sets")
    parser.add_argument("--only", nargs="+", default=(), metavar="NN", help="run only these notebooks, and FINDINGS")
    parser.add_argument("--list", action="store_true", help="print the notebooks that would run")
    return report_errors(lambda: _reproduce_study(parser.parse_args(argv)))


if __name__ == "__main__":
    sys.exit(run_cli())
