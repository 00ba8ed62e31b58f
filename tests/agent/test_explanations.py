import pytest

from recbook.agent import RecClient


def get_ids(response):
    return [item.item_id for item in response.items]


def test_explanation_matches_data(client, small_ratings):
    shown = get_ids(client.recommend(1))
    explanation = client.explain(1, shown[0], shown)
    rated = small_ratings.to_frame().query("user == 1").set_index("item")["rating"]
    assert explanation.similar_rated
    assert all(rated[item.item_id] == item.rating >= rated.mean() for item in explanation.similar_rated)
    assert explanation.contrast.margin > 0
    assert explanation.contrast.alternative.item_id not in [*shown, *rated.index]
    assert explanation.boost is None
    assert client.explain(9999, 1).cold_start
    mf_client = RecClient(small_ratings, "mf", llm=None, state=None)
    assert mf_client.explain(1, 5).boost == pytest.approx(mf_client.engine.predict(1, 5)[0] - rated.mean(), abs=1e-4)


def test_explanation_accepts_only_grounded_rewording(create_scripted_client):
    assert create_scripted_client(lambda _: {"text": "You will like it."}).explain(1, 5).text == "You will like it."
    replaced = create_scripted_client(lambda _: {"text": "It won 77 Oscars."}).explain(1, 5)
    assert (replaced.text, len(replaced.fallbacks)) == (replaced.plain_text, 1)


def test_explanation_reports_the_predicted_rating(small_ratings):
    client = RecClient(small_ratings, "mf", llm=None, state=None)
    item = client.recommend(1).items[0].item_id
    assert client.explain(1, item).predicted_rating == pytest.approx(client.engine.predict(1, item)[0], rel=1e-4)
