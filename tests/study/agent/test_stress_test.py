import pytest

import recbook as rb
from study.agent.stress_test import VIOLATIONS, add_hostile_comments, run_stress_test


@pytest.fixture(scope="module")
def engine(small_ratings):
    return rb.engine("ease").fit(add_hostile_comments(small_ratings))


def test_stress_test_finds_no_violations(engine):
    results = run_stress_test(engine, 400, seed=1)
    assert not results[list(VIOLATIONS)].any(axis=None)
    assert results["items"].mean() > 3


def test_stress_test_detects_broken_guard(engine, monkeypatch):
    monkeypatch.setattr("recbook.agent.catalog.Catalog.exclude_from_mask", lambda self, mask, item_indices: mask | True)
    assert run_stress_test(engine, 60)[["constraint", "rated", "trace"]].any().all()


def test_stress_test_detects_broken_text_exclusion(engine, monkeypatch):
    monkeypatch.setattr("recbook.agent.catalog.list_excluded_terms", lambda plan: [])
    monkeypatch.setattr("recbook.agent.search.relevance.RESEMBLANCE_WEIGHT", 0)  # It also ranks excluded items last.
    assert run_stress_test(engine, 100)["text"].any()
