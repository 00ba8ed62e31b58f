import pandas as pd
import pytest

import recbook as rb
from recbook.report.charts import Chart

SCORES = pd.DataFrame({"engine": ["a"], "HR@10": [0.28], "HR@10 low": [0.26], "HR@10 high": [0.31], "users": [1943]})


@pytest.mark.parametrize("kind", ["intervals", "bars", "lines", "scatter"])
def test_chart_labels_axes_and_draws_intervals(kind):
    x, y = ("HR@10", "engine") if kind in ("intervals", "bars") else ("users", "HR@10")
    (axes,) = Chart(kind, x, y).draw_figure(SCORES).axes
    assert (axes.get_xlabel(), axes.get_ylabel()) == (x, y)
    assert axes.collections


def test_chart_rejects_unknown_column():
    with pytest.raises(rb.InputError, match="Choose from: engine"):
        Chart("bars", "RMSE", "engine").draw_figure(SCORES)
