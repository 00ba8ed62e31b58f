from itertools import count

from study.benchmarks.search import measure_search


def test_measure_search_reports_seconds_and_milliseconds(small_ratings):
    rows = measure_search(small_ratings, 10, requests=["about knitting"], clock=count().__next__)
    assert [(row["measured"], row["limit"]) for row in rows] == [(1, 2), (1000, 10), (1000, 10)]
