"""Record a notebook's results as JSON pages, rerun the notebooks, and render FINDINGS from the pages."""

from recbook.report.markdown import text
from recbook.report.page import Page
from recbook.report.study import Study

__all__ = ["Page", "Study", "text"]
