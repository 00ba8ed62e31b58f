import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient


def get_ids(response):
    return [item.item_id for item in response.items]


def test_recommend_matches_engine_without_soft_preferences(client, ease, small_ratings):
    sci_fi_ids = small_ratings.items.index[small_ratings.items["genres"].map(lambda names: "Sci-Fi" in names)]
    assert get_ids(client.recommend("7", remember=False)) == ease.recommend(7, 5)["item"].tolist()
    assert (
        get_ids(client.recommend(7, filters={"genre": "sci fi"})) == ease.recommend(7, 5, sci_fi_ids)["item"].tolist()
    )


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"filters": {"colour": "red"}}, "exclude_genre"),
        ({"filters": {"genre": "Opera"}}, "Film-Noir"),
        ({"filters": {"mood": "purple"}}, "light"),
        ({"filters": {"year_min": "soon"}}, "year_min"),
        ({"filters": {"year_max": 10_000}}, "at most 9999"),
        ({"filters": {"discovery": "yes"}}, "discovery must"),
        ({"filters": "Comedy"}, "filters must"),
        ({"like": range(10_001)}, "like must"),
        ({"k": 0}, "k must"),
        ({"k": 10**6}, "at most"),
        ({"lambda_param": 2}, "lambda_param"),
        ({"user_id": "abc"}, "user's id"),
    ],
)
def test_recommend_rejects_invalid_arguments(client, options, expected):
    with pytest.raises(rb.InputError, match=expected):
        client.recommend(**{"user_id": 1} | options)


@pytest.mark.parametrize("kind", ["ease", "mf", "item", "popular"])
def test_preferences_apply_immediately_with_any_engine(small_ratings, kind):
    client = RecClient(small_ratings, kind, llm=None, state=None)
    cold_start = client.recommend(9999, 8, remember=False)
    assert cold_start.source == "popularity"
    for user in (1, 9999):
        first, second, *remaining = get_ids(client.recommend(user, 8, remember=False))
        client.feedback(user, first, liked=False)
        client.save_preference(user, "loved", [second, 199, 201])
        updated = client.recommend(user, 6, remember=False)
        assert not {first, second} & {*get_ids(updated)}
        assert get_ids(updated) != remaining
        assert client.verify(updated) == []


def test_client_accepts_implicit_feedback_with_string_ids_and_no_titles(small_ratings):
    frame = small_ratings.to_frame()
    interactions = pd.DataFrame({"user": "u" + frame["user"].astype(str), "item": "i" + frame["item"].astype(str)})
    client = RecClient(interactions, llm=None, state=None)
    response = client.chat("three for user u1, surprise me")
    assert (response.user_id, len(response.items), client.verify(response)) == ("u1", 3, [])
    assert "close to item i" in client.explain("u1", get_ids(response)[0], get_ids(response)).text
    assert "no genre Comedy" in client.chat("a comedy", "u1").notes[0]
