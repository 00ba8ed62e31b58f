import threading

import pytest

from recbook.numerics.parallel import get_thread_count, map_blocks, run_tasks


@pytest.mark.parametrize("thread_count", [1, 2, 8])
def test_run_tasks_returns_results_in_order(thread_count):
    assert run_tasks([lambda value=value: value for value in range(5)], thread_count) == [0, 1, 2, 3, 4]


def test_run_tasks_raises_error_of_worker_thread():
    barrier, caller = threading.Barrier(2, timeout=30), threading.current_thread()

    def fail_on_worker():
        barrier.wait()
        if threading.current_thread() is not caller:
            raise ValueError("worker")

    with pytest.raises(ValueError, match="worker"):
        run_tasks([fail_on_worker, fail_on_worker], 2)


def test_error_cancels_pending_tasks():
    started_count, barrier = 0, threading.Barrier(2, timeout=30)

    def fail():
        barrier.wait()
        raise ValueError("task")

    def count_start():
        nonlocal started_count
        started_count += 1
        threading.Event().wait(0.01)

    with pytest.raises(ValueError, match="task"):
        run_tasks([fail, barrier.wait, *[count_start] * 500], 2)
    assert started_count < 500


def test_nested_blocks_are_serial_and_the_caller_is_not():
    expected = get_thread_count()
    assert map_blocks(lambda start, stop: get_thread_count(), 4, 1, thread_count=2) == [1] * 4
    assert get_thread_count() == expected
