from dataclasses import replace

import numpy as np
import pytest

import recbook as rb
from recbook.algorithms.neural.tokens import build_tokens
from recbook.data.columns import from_columns


def create_engine(**params):
    return rb.engine("transformer", **{"factors": 16, "layers": 1, "epochs": 10} | params)


def generate_cycles(item_count=30, length=6):
    """Each user rates consecutive items of a cycle, from another start."""
    users, positions = np.divmod(np.arange(5 * item_count * length), length)
    return from_columns(users, (users + positions) % item_count, timestamps=positions)


def test_tokens_follow_time_and_reorder_only_ties():
    ratings = from_columns([1, 1, 1, 1, 2], [0, 1, 2, 3, 0], [1.0, 2.0, 3.0, 4.0, 5.0], [9, 5, 5, 2, 9])
    actual = build_tokens(ratings.histories, ratings).reorder_ties(np.array([0.9, 0.8, 0.7, 0.6, 0.5]))
    assert actual.items.tolist() == [3, 2, 1, 0, 0]
    assert actual.features[:, 0].tolist() == [4, 3, 2, 1, 5]
    np.testing.assert_allclose(np.expm1(actual.features[:, 2]), [0, 3, 0, 4, 0])


def test_packed_rows_hold_every_token_with_target(small_ratings):
    tokens = build_tokens(small_ratings.histories, small_ratings)
    rows = tokens.pack_rows(len(small_ratings) // 16, 16, np.random.default_rng(0))
    assert set(rows.ravel()) == set(range(len(small_ratings))) - set(tokens.indptr[1:] - 1)


def test_state_ignores_later_tokens_and_other_histories():
    engine = create_engine(epochs=2, layers=2).fit(generate_cycles())
    from recbook.algorithms.neural.attention import encode_rows

    tokens = engine._build_tokens(engine.data.histories)
    packed, alone = (encode_rows(engine._tensors, tokens, np.arange(*bounds)[None]) for bounds in ((0, 18), (6, 9)))
    np.testing.assert_allclose(packed[0, 6:9], alone[0], atol=1e-5)


def test_loss_is_cross_entropy_among_unseen_items():
    data = generate_cycles()
    engine = create_engine(epochs=1).fit(data)
    from recbook.algorithms.neural.attention import compute_loss, encode_rows

    tokens, index = engine._build_tokens(data.histories), np.array([2])
    state = encode_rows(engine._tensors, tokens, np.arange(3)[None])[:, -1]
    actual = compute_loss(engine._tensors, state, tokens, index, np.ones(1), np.arange(30), np.ones(30, np.float32))
    expected = -engine.score_block(data.take(np.arange(3)).histories)[0, 3]
    assert float(actual) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("negatives", [None, 10])
def test_next_item_of_cycle_is_learned_in_its_direction(negatives):
    engine = create_engine(epochs=80, negatives=negatives).fit(generate_cycles())
    assert [engine.recommend_for([item, item + 1], n=1)["item"][0] for item in range(20)] == list(range(2, 22))


def test_scores_do_not_depend_on_row_order_of_ties(small_ratings):
    data = replace(small_ratings, timestamp=small_ratings.timestamp // 10**7)
    engine = create_engine(epochs=2).fit(data)
    reversed_data = data.take(np.arange(len(data))[::-1])
    np.testing.assert_array_equal(engine.score_block(reversed_data.histories), engine.score_block(data.histories))


def test_dislike_demotes_similar_items(small_ratings):
    engine = create_engine().fit(small_ratings)
    item_ids = small_ratings.catalogue.ids[np.argsort(-small_ratings.item_counts)[:20]].tolist()
    rank_changes = []
    for disliked, liked in zip(item_ids[::2], item_ids[1::2], strict=True):
        like_list, dislike_list = (set(engine.recommend_for({disliked: rating})["item"]) for rating in (5, 1))
        assert len(like_list & dislike_list) <= 4
        neighbors = engine.similar_items(disliked, n=5).query("item != @liked")["item"]
        rank_before, rank_after = (
            engine.recommend_for(history, n=200, exclude=[disliked]).set_index("item")["rank"][neighbors].mean()
            for history in ({liked: 5}, {liked: 5, disliked: 1})
        )
        rank_changes.append(rank_after - rank_before)
    assert np.median(rank_changes) > 5


def test_length_beyond_memory_is_rejected(small_ratings):
    with pytest.raises(rb.FitError, match="GB of memory"):
        create_engine(max_length=10**6).fit(small_ratings)


def test_data_without_time_order_is_rejected(small_ratings):
    with pytest.raises(rb.NotApplicable, match="no timestamps"):
        create_engine().fit(replace(small_ratings, timestamp=None))


def test_histories_of_one_item_give_popularity_order():
    engine = rb.engine("transformer").fit(from_columns([1, 2, 3, 4], [1, 2, 2, 3], timestamps=[1, 2, 3, 4]))
    assert engine.recommend(1)["item"].tolist()[0] == 2
