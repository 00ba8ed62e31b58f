import json
import subprocess

import nbformat
import pytest

from recbook.report import Study, reproduce
from recbook.report.findings import write_findings
from recbook.report.notebook_runner import Notebook, NotebookError
from study import check

SCORES_CELL = """
import os, sys, pandas as pd
from recbook.report import Study
open("../runs", "a").write("x")
print("50%|#####|", file=sys.stderr)
assert os.environ["RECBOOK_CHECKPOINTS"]
page = Study().page("scores", title="Which?")
page.table("t", pd.DataFrame({"engine": ["a"], "RMSE": [0.9]}))
page.headline("Which?", "a", "b")
page.answer("It is a.")
page.save()
"""


def write_notebook(project_root, name, code="", **kind):
    cells = [
        nbformat.v4.new_markdown_cell("", metadata={"tags": ["answer"]}),
        nbformat.v4.new_code_cell('DATA = "ml-100k"\nLLM = None', metadata={"tags": ["parameters"]}),
        nbformat.v4.new_code_cell(code),
    ]
    path = project_root / "notebooks" / f"{name}.ipynb"
    nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata={"recbook": kind}), path)
    return path


def read_project_files(project_root):
    directories = ("results", "reports", "notebooks")
    return {
        path: path.read_bytes() for name in directories for path in (project_root / name).rglob("*") if path.is_file()
    }


@pytest.fixture
def project_root(tmp_path, monkeypatch):
    (tmp_path / "notebooks").mkdir()
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setattr(reproduce, "compute_data_digest", lambda source, items, users: "unchanged")
    return tmp_path


@pytest.fixture
def executed_numbers(monkeypatch):
    """Replace the kernel with a stub, and return the list of the notebook numbers that it executes."""
    numbers = []

    def execute_cells(notebook, parameters, environment):
        numbers.append(notebook.path.name[:2])
        if notebook.read_node().cells[-1].source == "fail":
            raise NotebookError("failed")
        return notebook.read_node()

    monkeypatch.setattr(Notebook, "execute_cells", execute_cells)
    return numbers


def test_reproduce_resumes_after_killed_kernel(project_root, capsys):
    scores_path = write_notebook(project_root, "01_scores", SCORES_CELL)
    write_notebook(project_root, "02_dies", "import os; os.kill(os.getpid(), 9)")
    (project_root / "README.md").write_text("Top\n<!-- headline -->old<!-- /headline -->\nEnd\n")
    expected_files = read_project_files(project_root)
    assert reproduce.run_cli([]) == 1
    assert read_project_files(project_root) == expected_files

    write_notebook(project_root, "02_dies", "!true")
    assert reproduce.run_cli([]) == 0
    assert (project_root / "runs").read_text() == "x"
    assert "| Which? | a | b |\n\n<!-- /headline -->\nEnd" in (project_root / "README.md").read_text()
    assert nbformat.read(scores_path, 4).cells[0].source == "It is a."
    assert not any(word in scores_path.read_text() for word in ("papermill", "injected", '"stderr"', str(project_root)))

    (project_root / "notebooks/02_dies.ipynb").unlink()
    path = project_root / "results/ml-100k/scores.json"
    page = json.loads(path.read_text())
    assert page["notebook"] == "01_scores.ipynb"
    page["tables"]["t"]["rows"][0][1] = 0.91
    path.write_text(json.dumps(page))
    expected_files = read_project_files(project_root)
    assert check.check_results(project_root) == 1
    assert "RMSE of row 'a' was 0.91 and is now 0.9\nDifferences from results/: 1." in capsys.readouterr().out
    assert read_project_files(project_root) == expected_files


@pytest.mark.parametrize("line", ["!false", "%no_such_magic", "raise SystemExit"])
def test_reproduce_fails_on_failing_line(project_root, line):
    write_notebook(project_root, "01_line", line)
    assert reproduce.run_cli([]) == 1


def test_kernel_imports_study_package_of_project(project_root):
    (project_root / "lib/study").mkdir(parents=True)
    (project_root / "lib/study/__init__.py").write_text("ORIGIN = 'project'")
    write_notebook(project_root, "01_a", "import study; assert study.ORIGIN == 'project'")
    assert reproduce.run_cli([]) == 0


def test_reproduce_recomputes_finished_run(project_root, executed_numbers):
    write_notebook(project_root, "01_a")
    assert reproduce.run_cli([]) == reproduce.run_cli([]) == 0
    assert executed_numbers == ["01", "01"]


@pytest.mark.parametrize("change", ["nothing", "source", "data", "recbook", "study"])
def test_reproduce_reuses_notebook_only_if_inputs_unchanged(project_root, executed_numbers, monkeypatch, change):
    write_notebook(project_root, "01_a")
    write_notebook(project_root, "02_b", "fail")
    module_paths = {
        "recbook": project_root / "site/recbook/__init__.py",
        "study": project_root / "lib/study/rankers.py",
    }
    for path in module_paths.values():
        path.parent.mkdir(parents=True)
        path.touch()
    monkeypatch.setattr(reproduce.rb, "__file__", str(module_paths["recbook"]))
    assert reproduce.run_cli([]) == 1
    if change == "source":
        write_notebook(project_root, "01_a", "edited = True")
    if change == "data":
        monkeypatch.setattr(reproduce, "compute_data_digest", lambda source, items, users: "changed")
    if change in module_paths:
        module_paths[change].write_text("edited = True")
    assert reproduce.run_cli([]) == 1
    assert executed_numbers.count("01") == (1 if change == "nothing" else 2)


def test_reproduce_on_other_data_preserves_notebooks(project_root, executed_numbers):
    write_notebook(project_root, "01_a")
    write_notebook(project_root, "02_online", data=False)
    expected_files = read_project_files(project_root)
    (project_root / "ml-100k.csv").write_text("user,item,rating\n1,1,5\n2,1,3\n")
    assert reproduce.run_cli(["--data", "ml-100k.csv"]) == 0
    assert executed_numbers == ["01"]
    assert read_project_files(project_root) == expected_files
    assert list(project_root.glob("build/notebooks/own-ml-100k-*/01_a.ipynb"))


def test_plan_steps_orders_notebooks(project_root, capsys, monkeypatch):
    monkeypatch.setitem(reproduce.PUBLIC_DATASET_SIZES, "ml-1m", (1, 1, 1))
    write_notebook(project_root, "01_main")
    write_notebook(project_root, "05_online", data=False)
    write_notebook(project_root, "20_tuning", long=True, first=True)
    write_notebook(project_root, "99_findings")
    (project_root / "data/ml-1m").mkdir(parents=True)
    (project_root / "data/ml-1m/ratings.dat").write_text("1::1::5::0\n")

    def describe_plan(**options):
        steps = reproduce.plan_steps(project_root, **options)
        return " ".join(step.notebook.path.name[:2] + step.study_name.replace("ml-100k", "") for step in steps)

    assert describe_plan() == "01 05 99"
    assert describe_plan(only=["20", "1"]) == "20 01 99"
    assert describe_plan(run_all=True) == "20 01 05 01ml-1m 99ml-1m 99"
    assert "Skipped ml-20m-first-1000-users" in capsys.readouterr().out
    assert reproduce.run_cli(["--only", "42"]) == 2


@pytest.mark.parametrize(
    ("data", "path"),
    [
        ("ratings.csv", "ratings.csv"),
        ("ml-100k", "ml-100k/ratings.csv"),
        ("ml-100k", "data/ml-100k/ratings.csv"),
        ("ml-1m", "ml-1m/ratings.csv"),
        ("ml-shop", "data/ml-shop/ratings.csv"),
    ],
)
def test_private_output_is_ignored_by_git_and_never_replaced(project_root, monkeypatch, data, path):
    def execute_cells(notebook, parameters, environment):
        with monkeypatch.context() as context:
            context.setenv("RECBOOK_OUTPUT", environment["RECBOOK_OUTPUT"])
            study = Study(parameters["DATA"])
        page = study.page("scores", title="Which?")
        page.headline("Which?", "private", "private")
        page.answer("Private.")
        page.save()
        write_findings(study)
        return notebook.read_node()

    monkeypatch.setattr(Notebook, "execute_cells", execute_cells)
    write_notebook(project_root, "01_a")
    (project_root / path).parent.mkdir(parents=True, exist_ok=True)
    (project_root / "README.md").write_text("<!-- headline -->old<!-- /headline -->")
    (project_root / ".gitignore").write_text("ratings.csv\n")
    subprocess.run("git init -q && git add .", shell=True, check=True)
    for rating in (3, 4):
        (project_root / path).write_text(f"userId,movieId,rating,timestamp\n1,1,5,9\n2,1,{rating},9\n")
        assert reproduce.run_cli(["--data", data]) == 0
    assert not subprocess.check_output("git ls-files --modified --others --exclude-standard", shell=True)
    assert len(list(project_root.glob("reports/own-*/FINDINGS.md"))) == 2


def test_llm_credentials_reach_kernel_and_no_file(project_root, capsys):
    code = "import os; assert os.environ['RECBOOK_LLM_URL'].count('sec' + 'ret') == 1; print(LLM)"
    write_notebook(project_root, "01_a", code)
    assert reproduce.run_cli(["--llm", "http://me:secret@127.0.0.1:1"]) == 0
    assert not [path for path in project_root.rglob("*") if path.is_file() and b"secret" in path.read_bytes()]
    assert "secret" not in "".join(capsys.readouterr())


@pytest.mark.parametrize("edited_during", ["01", "02"])
def test_reproduce_keeps_edits_during_run(project_root, monkeypatch, edited_during):
    def execute_cells(notebook, parameters, environment):
        node = notebook.read_node()
        if notebook.path.name.startswith(edited_during):
            write_notebook(project_root, "01_a", "edited = True")
            readme_path.write_bytes(b"Edited\r\n")
        if notebook.path == deleted_path:
            deleted_path.unlink()
        return node

    monkeypatch.setattr(Notebook, "execute_cells", execute_cells)
    readme_path, edited_path, deleted_path = (
        project_root / "README.md",
        write_notebook(project_root, "01_a"),
        write_notebook(project_root, "02_b"),
    )
    assert reproduce.run_cli([]) == 0
    assert "edited = True" in edited_path.read_text()
    assert readme_path.read_bytes() == b"Edited\r\n"
    assert not deleted_path.exists()
    assert (project_root / "build/conflicts/notebooks/01_a.ipynb").is_file()


def test_resumed_run_keeps_edit_to_earlier_notebook(project_root, executed_numbers):
    for name, code in {"01_a": "", "02_b": "", "03_c": "fail"}.items():
        write_notebook(project_root, name, code)
    assert reproduce.run_cli([]) == 1
    edited_path = write_notebook(project_root, "01_a", "edited = True")
    write_notebook(project_root, "03_c")
    assert reproduce.run_cli([]) == 0
    assert "edited = True" in edited_path.read_text()


def test_user_table_reaches_the_notebooks(project_root, monkeypatch):
    countries = []

    def execute_cells(notebook, parameters, environment):
        with monkeypatch.context() as context:
            context.setenv("RECBOOK_USERS", environment["RECBOOK_USERS"])
            countries.extend(Study(parameters["DATA"]).data.users["country"])
        return notebook.read_node()

    monkeypatch.setattr(Notebook, "execute_cells", execute_cells)
    write_notebook(project_root, "01_a")
    (project_root / "clicks.csv").write_text("user,item\n1,1\n2,1\n")
    (project_root / "members.csv").write_text("user,country\n1,FR\n2,DE\n")
    assert reproduce.run_cli(["--data", "clicks.csv", "--users", "members.csv"]) == 0
    assert countries == ["FR", "DE"]
    assert reproduce.run_cli(["--users", "members.csv"]) == 2
