"""Render FINDINGS and the README's tables from the pages in results/."""

import os
import re
from pathlib import Path

from recbook.errors import import_extra
from recbook.report import result_files
from recbook.report.charts import Chart
from recbook.report.markdown import display_markdown, format_anchor, format_table, text
from recbook.report.notebook_runner import find_notebooks
from recbook.report.result_files import DEFAULT_STUDY, PUBLIC_DATASET_SIZES, Record, write_atomically
from recbook.report.study import TOPICS, Study

jinja2 = import_extra("jinja2", "study")

README_TABLE_PATTERN = re.compile(r"<!-- (headline|benchmarks) -->.*?<!-- /\1 -->", re.DOTALL)


def get_findings_path(root: Path, study_name: str) -> Path:
    return root / "reports" / ("" if study_name == DEFAULT_STUDY else study_name) / "FINDINGS.md"


def _read_study_pages(root: Path, study_name: str) -> list[Record]:
    """Read a study's pages in the order of FINDINGS. Each gets its path under results/ as `file`."""
    all_pages = result_files.read_pages(root)
    pages = [page | {"file": path} for path, page in all_pages.items() if page["study"] == study_name]
    return sorted(pages, key=lambda page: (list(TOPICS).index(page["topic"]), page["notebook"] or ""))


def _get_figure_name(page: Record, block: Record) -> str:
    stem = page["file"].removeprefix(f"{page['study']}/").removesuffix(".json")
    return re.sub(r"[^\w-]+", "-", f"{stem}-{block['figure']}") + ".png"


def _write_figures(pages: list[Record], output_directory: Path) -> None:
    for stale_path in output_directory.glob("*.png"):
        stale_path.unlink()
    for page in pages:
        for block in page["blocks"]:
            if "figure" in block:
                frame = result_files.to_frame(page["tables"][block["of"]])
                png = Chart(block["chart"], **block["options"]).render_png(frame)
                write_atomically(output_directory / _get_figure_name(page, block), png)


def _format_rows(header: list[str], rows: list[list[str]]) -> str:
    """Format a left-aligned table of Markdown cells. Without rows, the result is empty."""
    lines = [header, [":--"] * len(header), *rows] if rows else []
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def _format_benchmarks(pages: list[Record]) -> str:
    """Format the rows of `Page.benchmark`, with one line for each engine on each benchmark."""
    groups: dict[tuple[str, str], list[Record]] = {}
    for page in pages:
        for row in page.get("benchmarks", ()):
            groups.setdefault((row["benchmark"], row["engine"]), []).append(row)
    templates = ["{metric}", "{ours:.4f} [{low:.4f}, {high:.4f}]", "{published:g} ({source})", "{outcome}"]
    rows = [
        [*key, *(" / ".join(template.format(**row) for row in group) for template in templates)]
        for key, group in sorted(groups.items())
    ]
    return _format_rows(["Benchmark", "Engine", "Metric", "recbook [95% interval]", "Published", "Outcome"], rows)


def write_findings(study: Study) -> None:
    """Write the FINDINGS.md and the figures of `study`, and display each page's answer."""
    path = get_findings_path(study.root, study.name)
    pages = _read_study_pages(study.root, study.name)
    if study.is_private:
        result_files.ignore_in_git(path.parent)
    _write_figures(pages, path.parent / "figures")

    def get_link(target: str | Path) -> str:
        return Path(os.path.relpath(study.root / target, path.parent)).as_posix()

    # The summary must fit on one page, so it has a long notebook's answer only if that notebook has a headline.
    notebooks = find_notebooks(result_files.find_project_root())
    long_names = {notebook.path.name for notebook in notebooks if notebook.kind["long"]}
    pages = [page | {"is_in_summary": bool(page["headlines"]) or page["notebook"] not in long_names} for page in pages]
    # A FINDINGS that git tracks must not name a private study.
    other_paths = {name: get_findings_path(study.root, name) for name in PUBLIC_DATASET_SIZES if name != study.name}
    notebook_directory = f"build/notebooks/{study.name}" if study.is_private else "notebooks"
    loader = jinja2.PackageLoader("recbook.report", ".")
    environment = jinja2.Environment(loader=loader, trim_blocks=True, undefined=jinja2.StrictUndefined)
    environment.globals.update(text=text, format_anchor=format_anchor, format_table=format_table)
    environment.globals.update(get_link=get_link, get_figure_name=_get_figure_name)
    markdown = environment.get_template("findings.md.j2").render(
        study=study,
        data=next((page["data"] for page in pages if page["data"]), None),
        pages=pages,
        topics=TOPICS,
        benchmark_table=_format_benchmarks(pages),
        notebook_directory=notebook_directory,
        other_findings={name: other_path for name, other_path in other_paths.items() if other_path.is_file()},
        limits={limit: page["topic"] for page in pages for limit in page["limits"]},
    )
    write_atomically(path, (re.sub(r"\n{3,}", "\n\n", markdown).strip() + "\n").encode())
    for page in pages:
        display_markdown(f"**{page['title']}** {page['answer']}")


def update_readme_tables(root: Path) -> None:
    """Write the default study's headline and benchmark tables between the README's markers, if it has them."""
    readme_path, pages = root / "README.md", _read_study_pages(root, DEFAULT_STUDY)
    headlines = [row for page in pages for row in page["headlines"]]
    tables = {
        "headline": _format_rows(["Question", "recbook", "Compared with"], headlines),
        "benchmarks": _format_benchmarks(pages),
    }

    def replace_table(match: re.Match[str]) -> str:
        name = match[1]
        return f"<!-- {name} -->\n\n{tables[name]}\n\n<!-- /{name} -->" if tables[name] else match[0]

    if readme_path.is_file():
        readme = readme_path.read_bytes().decode()  # read_text would translate the line endings
        write_atomically(readme_path, README_TABLE_PATTERN.sub(replace_table, readme).encode())
