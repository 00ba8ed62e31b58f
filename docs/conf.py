"""Sphinx configuration of the book. Its source directory is the project root, so relative links work in both."""

import re
import shutil
from pathlib import Path

from docutils import nodes
from latex2mathml.converter import convert
from sphinx.application import Sphinx
from sphinx.writers.html5 import HTML5Translator

import recbook
from recbook.report.notebook_runner import find_notebooks

project = html_title = "recbook"
author = project_copyright = "the recbook authors"
release = recbook.__version__

extensions = ["myst_nb", "numpydoc", "sphinx.ext.autodoc"]
root_doc = "README"
include_patterns = [
    "README.md", "CHANGELOG.md", "CONTRIBUTING.md",
    "docs", "docs/*.md", "docs/api", "docs/api/*.rst",
    "notebooks", "notebooks/[0-9][0-9]_*.ipynb",
    "reports", "reports/*", "reports/*/FINDINGS.md",
]  # fmt: skip

nb_execution_mode = "off"
nb_render_markdown_format = "myst"  # the default, CommonMark, has no tables
myst_enable_extensions = ["dollarmath"]
myst_heading_anchors = 4
smartquotes = False  # they would change titles and command-line flags

autodoc_member_order = "bysource"
autodoc_typehints = "none"  # the numpydoc sections give the types
numpydoc_show_class_members = False
default_role = "code"

html_theme = "furo"
html_math_renderer = "mathml"  # the default, MathJax, is loaded from the network
html_copy_source = False


def add_navigation(app: Sphinx, document_name: str, source: list[str]) -> None:
    """Append the sidebar's hidden toctrees to the README. Manual pages follow the order of the README's links."""
    if document_name != root_doc:
        return
    root = Path(app.srcdir)
    notebooks = find_notebooks(root)
    linked_pages = [root / link for link in re.findall(r"\]\((docs/[^)#]+\.(?:md|rst))", source[0])]
    sections = {
        "Findings": [*root.glob("reports/FINDINGS.md"), *sorted(root.glob("reports/*/FINDINGS.md"))],
        "Notebooks": [notebook.path for notebook in notebooks if not notebook.kind["long"]],
        "Longer studies": [notebook.path for notebook in notebooks if notebook.kind["long"]],
        "Manual": [*linked_pages, *sorted(root.glob("docs/*.md")), *sorted(root.glob("C*.md"))],
    }
    for caption, paths in sections.items():
        entries = "\n".join(path.relative_to(root).as_posix() for path in dict.fromkeys(paths))
        source[0] += f"\n\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def write_mathml(translator: HTML5Translator, node: nodes.math | nodes.math_block) -> None:
    """Write a formula as MathML, which browsers render without a script."""
    display = "block" if isinstance(node, nodes.math_block) else "inline"
    mathml = convert(node.astext(), display=display)
    # Without padding, the theme gives a tall formula a vertical scroll bar.
    translator.body.append(mathml.replace(' display="block"', ' display="block" style="padding: 0.5em 0"', 1))
    raise nodes.SkipNode


def copy_index_page(app: Sphinx, error: Exception | None) -> None:
    """Make the README's page the site's index.html."""
    if error is None:
        shutil.copyfile(Path(app.outdir, f"{root_doc}.html"), Path(app.outdir, "index.html"))


def setup(app: Sphinx) -> None:
    app.add_html_math_renderer("mathml", (write_mathml, None), (write_mathml, None))
    app.connect("source-read", add_navigation)
    app.connect("build-finished", copy_index_page)
