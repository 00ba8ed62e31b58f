import importlib
import sys

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.report import Study
from recbook.report.findings import update_readme_tables, write_findings

SCORES = pd.DataFrame(
    {
        "engine": ["<b>a|b</b>", "$c_$"],
        "HR@10": [0.2851234567, np.nan],
        "HR@10 low": [0.26, np.nan],
        "HR@10 high": [0.31, np.nan],
        "users": [1943, 12],
        "p": [0.0002, 0.25],
    }
)


@pytest.fixture(autouse=True)
def output_root(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBOOK_OUTPUT", str(tmp_path))
    monkeypatch.setenv("RECBOOK_NOTEBOOK", "03_ranking.ipynb")
    monkeypatch.delenv("RECBOOK_SMALL", raising=False)
    return tmp_path


def save_page(study, **options):
    page = study.page("ranking", title="Which?", parameters={"data": study.source}, seeds=range(2), **options)
    page.table("scores", SCORES.set_index("engine"), caption="Scores.")
    page.table("hidden", SCORES, caption="Figure data.", show=False)
    with page.part("Last item"):
        raise rb.NotApplicable("No timestamps.")
    page.keep("tuned", {"factors": np.int64(8)})
    page.limit("One split.")
    page.answer("The first.")
    page.save()
    return page


def write_ratings(path, user_count, item_count=3):
    rows = [(user + 1, item + 1, 1 + (user + item) % 5, 0) for user in range(user_count) for item in range(item_count)]
    path.mkdir(exist_ok=True)
    pd.DataFrame(rows).to_csv(path / "u.data", sep="\t", header=False, index=False)
    return str(path)


def test_findings_render_saved_pages(output_root):
    page = save_page(Study())
    page.figure("hr", "intervals", table="hidden", x="HR@10", y="engine")
    page.save()
    write_findings(Study())
    findings = (output_root / "reports/FINDINGS.md").read_text()
    expected_fragments = [
        "[Which?](../notebooks/03_ranking.ipynb)",
        "The first.",
        r"| &lt;b&gt;a\|b&lt;/b&gt; | 0.285 [0.260, 0.310] | 1,943 | p&lt;0.001 |",
        r"| \$c\_\$ | – | 12 | 0.250 |",
        "### Last item\n\nSkipped: No timestamps.",
        "(figures/ranking-hr.png)",
        "- One split.",
        "GroupLens",
    ]
    positions = [findings.index(fragment) for fragment in expected_fragments]
    assert positions == sorted(positions)
    assert "Figure data." not in findings
    assert (output_root / "reports/figures/ranking-hr.png").stat().st_size < 30_000


def test_page_save_is_deterministic_and_readable():
    expected = save_page(Study()).path.read_bytes()
    assert save_page(Study()).path.read_bytes() == expected
    assert b"0.285123," in expected
    assert Study().read("ranking")["tuned"] == {"factors": 8}
    assert Study().read("absent") is None


def test_study_separates_private_datasets_at_same_path(output_root):
    source = write_ratings(output_root / "shop", user_count=4)
    first_study = Study(source)
    page = save_page(first_study, folder="timings")
    assert page.path == output_root / f"results/own-shop-{first_study.data.fingerprint[:8]}/timings/ranking.json"
    assert str(output_root) not in save_page(Study(source)).path.read_text()
    assert Study(source).read("ranking")
    write_ratings(output_root / "shop", user_count=5)
    assert Study(source).read("ranking") is None
    assert first_study.read("ranking")


def test_findings_omit_private_study_names(output_root):
    private_study = Study(write_ratings(output_root / "shop", user_count=4))
    for study in (private_study, Study()):
        save_page(study)
        write_findings(study)
    assert "shop" not in (output_root / "reports/FINDINGS.md").read_text()


def test_page_parameters_redact_url_credentials():
    page = Study().page("agent", title="Which?", parameters={"llm": "http://me:secret@127.0.0.1/v1"})
    assert page.record["parameters"] == {"llm": "http://***@127.0.0.1/v1"}


def test_small_study_samples_data_and_writes_to_temporary_directory(output_root, monkeypatch):
    monkeypatch.setenv("RECBOOK_SMALL", "1")
    study = Study(write_ratings(output_root / "shop", user_count=130, item_count=310))
    assert save_page(study).path.is_file()
    assert study.data.shape == (120, 300)
    assert not study.is_reference
    assert not (output_root / "results").exists()


@pytest.mark.parametrize("package", ["seaborn", "jinja2"])
def test_findings_import_names_missing_extra(monkeypatch, package):
    monkeypatch.setitem(sys.modules, package, None)
    monkeypatch.delitem(sys.modules, "recbook.report.charts")
    monkeypatch.delitem(sys.modules, "recbook.report.findings")
    with pytest.raises(ImportError, match=f"{package}.*'study' extra"):
        importlib.import_module("recbook.report.findings")


@pytest.mark.parametrize(
    ("published", "is_loss", "expected"),
    [(0.4, False, "win"), (0.4, True, "loss"), (0.6, False, "loss"), (0.6, True, "win"), (0.46, False, "tie")],
)
def test_benchmark_row_reaches_findings_and_readme(output_root, published, is_loss, expected):
    (output_root / "README.md").write_text("<!-- benchmarks -->old<!-- /benchmarks -->")
    page = Study().page("public", title="Which?", folder="benchmarks")
    page.benchmark(
        "Set", "M", ours=0.5, interval=(0.45, 0.55), engine="e", published=published, source="S", is_loss=is_loss
    )
    page.answer("This.")
    page.save()
    write_findings(Study())
    update_readme_tables(output_root)
    for path in ("README.md", "reports/FINDINGS.md"):
        assert (
            f"| Set | e | M | 0.5000 [0.4500, 0.5500] | {published} (S) | {expected} |"
            in (output_root / path).read_text()
        )
