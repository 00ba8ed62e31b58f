"""Virtual environments for the baseline libraries that need an older numpy or pandas, and so Python 3.11."""

import json
import subprocess
import sys
from typing import Any

from recbook.errors import NotApplicable
from recbook.report.result_files import find_project_root


def _run_command(name: str, *command: object) -> str:
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, check=False)
    if process.returncode:
        last_line = process.stderr.strip().rpartition("\n")[2]
        raise NotApplicable(f"{name} needs its own environment on Python 3.11. It failed with: {last_line}")
    return process.stdout


def run_in_environment(name: str, installs: list[list[str]], script_path: str, arguments: list[Any]) -> Any:
    """Run a script on JSON `arguments` in build/`name`, and parse its last line as JSON.

    The first call creates the environment, with one `pip install` for each of `installs`.
    """
    directory = find_project_root() / "build" / name
    python, marker_path = directory / "bin" / "python", directory / "finished"
    if not marker_path.exists():
        _run_command(
            name, sys.executable, "-m", "uv", "venv", "--clear", "--seed", "--no-project", "--python", "3.11", directory
        )
        for pip_arguments in installs:
            _run_command(name, python, "-m", "pip", "install", *pip_arguments)
        marker_path.touch()
    # -I keeps the script's directory off sys.path, where a module could shadow the library.
    return json.loads(_run_command(name, python, "-I", script_path, json.dumps(arguments)).splitlines()[-1])
