from dataclasses import replace

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.blend.holdout import generate_holdouts
from recbook.data.columns import from_columns


def test_blend_requires_timestamps_only_for_next_item(small_ratings):
    ratings = replace(small_ratings, timestamp=None)
    with pytest.raises(rb.NotApplicable, match="task='next'"):
        rb.engine("blend", task="next").fit(ratings)
    assert len(rb.engine("blend", trees=5).fit(ratings).recommend(1)) == 10


@pytest.mark.parametrize("task", ["any", "next"])
def test_blend_labels_exclude_unrated_items(small_ratings, task):
    """Each user also rates one unique item last. When that rating is held out, the item has no training rating."""
    user_ids, user_count = small_ratings.people.ids, small_ratings.n_users
    unique_ratings = from_columns(user_ids, 1000 + user_ids, [5] * user_count, [2_000_000_000] * user_count)
    ratings = small_ratings.merge(unique_ratings)
    engine = rb.engine("blend", task=task, trees=10, candidates=ratings.n_items).fit(ratings)
    train, queries = next(generate_holdouts(ratings, task == "next", max_holdout_count=1, seed=0))
    is_rated_target = train.item_counts[queries[0][1].csr_index.indices] > 0
    assert not is_rated_target.all()
    label_count = sum(labels.sum() for _, labels in engine._build_examples(queries[:1], train.item_counts == 0))
    assert label_count == is_rated_target.sum()


class GroupMember(rb.Engine):
    """Scores the items whose index has the same remainder modulo 50 as those of the history."""

    fit_sizes = []

    def learn(self, ratings):
        self.fit_sizes.append(len(ratings))

    def score(self, histories):
        groups = np.arange(histories.n_items) % 50
        return np.where(histories.seen @ (groups[:, None] == groups) > 0, 1e-6, -np.inf)


@pytest.mark.parametrize("task", ["any", "next"])
def test_member_improves_lists_and_is_saved(task, tmp_path):
    users, steps = np.divmod(np.arange(150 * 3), 3)
    slots = np.random.default_rng(0).permuted(np.tile(np.arange(8), (150, 1)), axis=1)[:, :3].ravel()
    ratings = from_columns(users, users % 50 + 50 * slots, None, steps)
    ratings = ratings.merge(from_columns(1000 + np.arange(400), np.arange(400), None, np.zeros(400, int)))
    GroupMember.fit_sizes.clear()
    plain, engine = (
        rb.engine("blend", task=task, trees=5, members=members).fit(ratings) for members in ([], [GroupMember()])
    )
    assert GroupMember.fit_sizes == [len(ratings) - 150, len(ratings)]
    plain_lists, lists = (each.recommend(range(150), n=5) for each in (plain, engine))
    assert np.mean((lists["item"] - lists["user"]) % 50 == 0) > 0.95
    assert np.mean((plain_lists["item"] - plain_lists["user"]) % 50 == 0) < 0.8
    engine.save(tmp_path / "blend.engine")
    assert rb.load_engine(tmp_path / "blend.engine").recommend(range(150), n=5).equals(lists)


@pytest.mark.parametrize(("members", "message"), [("knn", "must be a list"), ([3], "must be a list"), (["x"], "'x'")])
def test_invalid_members_are_rejected(members, message):
    with pytest.raises(rb.InputError, match=message):
        rb.engine("blend", members=members)


def test_member_is_fitted_once_if_the_holdout_is_small():
    users, steps = np.divmod(np.arange(50 * 210), 210)
    ratings = from_columns(users, (7 * users + steps) % 250, None, steps)
    GroupMember.fit_sizes.clear()
    rb.engine("blend", task="next", trees=1, candidates=5, members=[GroupMember()]).fit(ratings)
    assert GroupMember.fit_sizes == [50 * 200]
