import numpy as np
import pytest

from recbook.algorithms.fm.scheduling import partition_rows


@pytest.mark.parametrize("counts", [[3], [0, 0, 200_000, 0], [1000] * 100 + [1] * 5000])
def test_partition_rows_covers_each_row_once(counts):
    rows = np.arange(len(counts))
    np.testing.assert_array_equal(
        np.concatenate([rows[block] for block in partition_rows(np.cumsum([0, *counts]))]), rows
    )
