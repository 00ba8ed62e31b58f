"""Execute a notebook with papermill, and normalize the result so that two runs write the same file."""

import json
import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any
from unittest.mock import patch

from recbook.errors import InputError, import_extra

nbformat = import_extra("nbformat", "study")

KERNEL_SPEC = {"display_name": "Python 3", "language": "python", "name": "python3"}
# It binds no name in the notebook's namespace.
SETUP_CELL = f"__import__('importlib').import_module('{__name__}').raise_on_shell_errors(get_ipython())"
PROGRESS_BAR_PATTERN = re.compile(r"\r|\d+%\||\b(it/s|s/it)\b")

type NotebookNode = Any  # an nbformat.NotebookNode: a notebook, a cell or an output


class NotebookError(Exception):
    """A cell raised an error, or the kernel died."""


def raise_on_shell_errors(shell: Any) -> None:
    """Make `!command` raise on a non-zero exit status, which IPython ignores."""

    def get_output(command: str) -> Any:
        output = subprocess.check_output(shell.var_expand(command), shell=True, text=True)
        return import_extra("IPython.utils.text", "study").SList(output.splitlines())

    shell.getoutput = get_output
    shell.system = lambda command: print(get_output(command).n)


def _has_tag(cell: NotebookNode, tag: str) -> bool:
    return tag in cell.metadata.get("tags", ())


@dataclass(frozen=True)
class Notebook:
    """A numbered notebook of the study."""

    path: Path

    def read_node(self) -> NotebookNode:
        """Parse the file, without the parameters that an earlier run injected."""
        try:
            node = nbformat.read(self.path, as_version=4)
        except (ValueError, FileNotFoundError) as error:
            raise InputError(f"{self.path.name} is not a valid notebook: {error}") from error
        node.cells = [cell for cell in node.cells if not _has_tag(cell, "injected-parameters")]
        return node

    @cached_property
    def kind(self) -> dict[str, bool]:
        """The flags `long`, `data` and `first`, from the `recbook` key of the metadata."""
        return {"long": False, "data": True, "first": False, **self.read_node().metadata.get("recbook", {})}

    @property
    def is_findings(self) -> bool:
        return self.path.name.startswith("99_")

    @cached_property
    def parameter_names(self) -> set[str]:
        """The names that the cell tagged `parameters` assigns."""
        sources = [cell.source for cell in self.read_node().cells if _has_tag(cell, "parameters")]
        return set(re.findall(r"^(\w+)\s*[:=]", "\n".join(sources), re.MULTILINE))

    def execute_cells(self, parameters: Mapping[str, str], environment: Mapping[str, str]) -> NotebookNode:
        """Execute every cell with this interpreter, whatever kernels the user has installed."""
        papermill = import_extra("papermill", "study")
        node = self.read_node()
        node.metadata.kernelspec = KERNEL_SPEC
        node.cells.insert(0, nbformat.v4.new_code_cell(SETUP_CELL))
        argv = [sys.executable, "-m", "ipykernel_launcher", "-f", "{connection_file}", "--log-level=CRITICAL"]
        with tempfile.TemporaryDirectory() as directory, patch.dict(os.environ, environment, JUPYTER_PATH=directory):
            spec_path = Path(directory, "kernels", KERNEL_SPEC["name"], "kernel.json")
            spec_path.parent.mkdir(parents=True)
            spec_path.write_text(json.dumps({**KERNEL_SPEC, "argv": argv}))
            try:
                node = papermill.execute_notebook(
                    node, None, dict(parameters), cwd=self.path.parent, progress_bar=False, stderr_file=sys.stderr
                )
            except (papermill.PapermillExecutionError, RuntimeError) as error:
                raise NotebookError(f"{self.path.name} failed: {error}") from error
        for cell in node.cells:
            if cell.metadata.papermill.get("exception"):  # papermill does not raise for sys.exit()
                raise NotebookError(f"{self.path.name} stopped at this cell:\n{cell.source}")
        del node.cells[0]
        return node


def find_notebooks(project_root: Path) -> list[Notebook]:
    return [Notebook(path) for path in sorted(project_root.glob("notebooks/[0-9][0-9]_*.ipynb"))]


def serialize_notebook(node: NotebookNode, answer: str, *, keep_parameters: bool) -> bytes:
    """Serialize an executed notebook with `answer` in its answer cell, and without timings or progress bars."""
    node.cells = [cell for cell in node.cells if keep_parameters or not _has_tag(cell, "injected-parameters")]
    kind = node.metadata.get("recbook", {})
    node.metadata = {"kernelspec": KERNEL_SPEC, "language_info": {"name": "python"}, "recbook": kind}
    execution_count = 0
    for cell in node.cells:
        cell.metadata = {"tags": cell.metadata.tags} if cell.metadata.get("tags") else {}
        if _has_tag(cell, "answer"):
            cell.source = answer
        if _has_tag(cell, "injected-parameters"):
            cell.id, cell.source = "injected-parameters", cell.source.strip()
        if cell.cell_type == "code":
            cell.execution_count = execution_count = execution_count + 1
            cell.outputs = _normalize_outputs(cell)
    return f"{nbformat.writes(node)}\n".encode()


def _normalize_outputs(cell: NotebookNode) -> list[NotebookNode]:
    """Drop progress bars, and merge the consecutive chunks of a stream, whose boundaries depend on timing."""
    outputs: list[NotebookNode] = []
    for output in cell.outputs:
        stream_name = output.get("name")
        if stream_name == "stderr" and (PROGRESS_BAR_PATTERN.search(output.text) or not output.text.strip()):
            continue
        if "execution_count" in output:
            output.execution_count = cell.execution_count
        if stream_name and outputs and outputs[-1].get("name") == stream_name:
            outputs[-1].text += output.text
        else:
            outputs.append(output)
    return outputs
