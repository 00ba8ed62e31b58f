import shutil
import subprocess
import sys
from pathlib import Path
from urllib.parse import unquote, urlsplit

import nbformat
import pandas as pd
import pytest
from bs4 import BeautifulSoup
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook, new_output

from recbook.report import Study, text
from recbook.report.findings import write_findings

CONFIG_DIRECTORY = Path(__file__).parents[1] / "docs"
MARKUP_TITLE = '<script>alert(1)</script><img src=x onerror=alert(1)> [a](javascript:b) $x$ *c* {raw}`d` | &amp; "e" --'


def write_project(directory):
    """Write a README, a manual page, two notebooks and their FINDINGS, with `MARKUP_TITLE` in each kind of output."""
    (directory / "notebooks").mkdir()
    (directory / "docs").mkdir()
    (directory / "README.md").write_text("# Top\n\n[a](docs/page.md#twice-1) [f](reports/FINDINGS.md)")
    (directory / "docs/page.md").write_text("# Page\n## Twice\n## Twice\n[top](../README.md) zebra\n\n$$\\frac{a}{b}$$")
    frame = pd.DataFrame({"title": [MARKUP_TITLE], "hits": [3]})
    outputs = [
        new_output("display_data", data={"text/markdown": text(MARKUP_TITLE)}),
        new_output("display_data", data={"text/html": frame.to_html()}),
        new_output("stream", text=MARKUP_TITLE),
    ]
    cells = [new_markdown_cell(f"# {text(MARKUP_TITLE)}"), new_code_cell("1", outputs=outputs)]
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.chdir(directory)
        monkeypatch.delenv("RECBOOK_SMALL", raising=False)
        monkeypatch.setenv("RECBOOK_OUTPUT", str(directory))
        for name, is_long in (("01_main", False), ("10_long", True)):
            metadata = {"recbook": {"long": is_long}, "language_info": {"name": "python"}}
            nbformat.write(new_notebook(cells=cells, metadata=metadata), f"notebooks/{name}.ipynb")
            monkeypatch.setenv("RECBOOK_NOTEBOOK", f"{name}.ipynb")
            page = Study().page(name, title=f"Is `{name}` right?")
            page.table("titles", frame)
            page.limit("One split.")
            page.answer(f"The answer of {name[3:]}.")
            page.save()
        write_findings(Study())


def build_book(directory):
    options = ["--quiet", "--fail-on-warning", "--conf-dir", CONFIG_DIRECTORY, "--doctree-dir", "build/doctrees"]
    command = [sys.executable, "-m", "sphinx", *options, ".", "build/html"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def parse_html(path):
    return BeautifulSoup(path.read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    directory = tmp_path_factory.mktemp("project")
    write_project(directory)
    result = build_book(directory)
    assert result.returncode == 0, result.stderr
    return directory


def test_book_loads_only_its_own_files(project):
    site = project / "build/html"
    for path in site.rglob("*.html"):
        for tag in parse_html(path).select("link[href], [src], article a[href], .sidebar-tree a[href]"):
            url = urlsplit(tag.get("href") or tag["src"])
            target = (path.parent / unquote(url.path)).resolve() if url.path else path
            assert not url.netloc
            assert target.is_file()
            assert target.is_relative_to(site)
    assert len(parse_html(site / "index.html").select(".sidebar-tree a")) == 4
    assert parse_html(site / "docs/page.html").select("math mfrac")


def test_book_has_search_index(project):
    assert '"zebra"' in (project / "build/html/searchindex.js").read_text()


def test_book_shows_markup_in_titles_as_text(project):
    notebook = parse_html(project / "build/html/notebooks/01_main.html")
    findings = parse_html(project / "build/html/reports/FINDINGS.html")
    for selector in ("article h1", ".cell_output > p", ".cell_output td", ".cell_output pre"):
        assert notebook.select_one(selector).text.removesuffix("¶").strip() == MARKUP_TITLE
    assert findings.td.text == MARKUP_TITLE
    for page in (notebook, findings):
        assert not page.select("article script, img, math, [onerror], [href^=javascript]")


def test_findings_open_with_main_answers_and_link_to_long_ones(project):
    summary, details = (project / "reports/FINDINGS.md").read_text().split("\n## Is", 1)
    assert "The answer of main." in summary
    assert "(#is-10_long-right)" in summary
    assert "The answer of long." not in summary
    assert "The answer of long." in details


def test_book_fails_on_each_broken_link(project, tmp_path):
    shutil.copytree(project, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("build"))
    (tmp_path / "docs/links.md").write_text(
        "# Links\n[a](missing-page.md) [b](../README.md#nowhere) ![c](missing-image.png)"
    )
    result = build_book(tmp_path)
    assert result.returncode == 1
    for target in ("missing-page", "nowhere", "missing-image"):
        assert target in result.stderr
