import pytest

from recbook.agent.catalog import Catalog
from recbook.agent.reasons import is_grounded


def build_ranking(item_ids, **fields):
    return {"items": [{"id": item_id, **fields} for item_id in item_ids]}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("You might enjoy Fargo, a Crime film close to The Usual Suspects, which you rated 5.", True),
        ("If you liked Titanic you will love it.", False),
        ("it is much like pulp fiction", False),
        ("Scream is similar.", False),
        ("You rated it 4.5.", False),
        ("It won seven awards.", False),
        ("It stars Tom Hanks.", False),
        (" ", False),
    ],
)
def test_is_grounded_rejects_unsupported_text(ml100k, text, expected):
    catalog, evidence = (
        Catalog(ml100k),
        "Fargo (1996): It is Crime. It is close to Usual Suspects, The (1995), rated 5.",
    )
    assert is_grounded(text, evidence, catalog, catalog.get_indices([100, 12])) is expected


def test_mood_tag_is_dropped_if_genres_contradict_it(create_scripted_client):
    client = create_scripted_client(lambda candidates: build_ranking(candidates[:5], tags=["mood-dark"]))
    listed = client.recommend(1, filters={"genre": "Comedy", "mood": "light"}).items
    assert {"mood-dark" in item.tags for item in listed if item.genres == ["Comedy"]} == {False}
