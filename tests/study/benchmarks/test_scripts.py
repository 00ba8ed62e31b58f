"""The scripts that benchmarks hold as strings, which no linter reads."""

import nbformat

from study.benchmarks.full_study import time_full_study
from study.benchmarks.startup import time_first_calls


def test_time_first_calls_runs_its_script():
    (row,) = time_first_calls(["global-mean"])
    assert row["first ever (s)"] > 0


def test_time_full_study_reports_each_notebook(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "notebooks").mkdir()
    cell = nbformat.v4.new_code_cell("DATA = None", metadata={"tags": ["parameters"]})
    nbformat.write(nbformat.v4.new_notebook(cells=[cell]), "notebooks/01_data.ipynb")
    (tmp_path / "ratings.csv").write_text("user,item,rating\n1,1,5\n2,1,3\n")
    table, _, peak_gigabytes = time_full_study(tmp_path / "ratings.csv")
    assert table["notebook"].tolist() == ["01_data"]
    assert peak_gigabytes > 0
