import pandas as pd
import pytest
from distributed import Client, LocalCluster

import recbook as rb
from recbook.offline.jobs import run_jobs

DIVISORS = []


def divide_ten(divisor):
    DIVISORS.append(divisor)
    return 10 // divisor


def test_run_jobs_resumes_from_checkpoints(tmp_path, monkeypatch):
    monkeypatch.setenv("RECBOOK_CHECKPOINTS", str(tmp_path))
    with pytest.raises(ZeroDivisionError):
        run_jobs(divide_ten, [(1,), (2,), (0,)], "Dividing")
    assert run_jobs(divide_ten, [(1,), (2,), (5,)], "Dividing") == [10, 5, 2]
    assert DIVISORS == [1, 2, 0, 5]


def test_dask_cluster_matches_local_results(small_ratings, monkeypatch):
    def run_comparison():
        return rb.compare(small_ratings, ["ease", "mf"], seeds=[1, 2], tune=3)

    expected = run_comparison()
    options = {"host": "127.0.0.1", "n_workers": 2, "threads_per_worker": 1, "dashboard_address": None}
    with LocalCluster(**options) as cluster, Client(cluster, set_as_default=False) as client:
        monkeypatch.setenv("RECBOOK_SCHEDULER", cluster.scheduler_address)
        actual = run_comparison()
        assert sum(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 0
    assert actual.tuned == expected.tuned
    pd.testing.assert_frame_equal(actual.table, expected.table, check_exact=True)
