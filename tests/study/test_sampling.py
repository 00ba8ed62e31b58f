from types import SimpleNamespace

import pytest

from study import sampling


@pytest.mark.parametrize(
    ("is_small", "is_large", "expected"),
    [(False, False, [42, 43, 44, 45, 46]), (True, False, [42]), (False, True, [42])],
)
def test_get_split_seeds_depends_on_study_size(is_small, is_large, expected):
    assert sampling.get_split_seeds(SimpleNamespace(small=is_small, large=is_large)) == expected


def test_sample_if_large_samples_only_large_data(small_ratings, monkeypatch):
    monkeypatch.setattr(sampling, "SAMPLE_USER_COUNT", 5)
    assert sampling.sample_if_large(SimpleNamespace(large=False, data=small_ratings)) is small_ratings
    actual = sampling.sample_if_large(SimpleNamespace(large=True, data=small_ratings))
    assert actual.n_users == 5
    assert actual.name.startswith("a seeded sample of 5 users")
