import pandas as pd
import pytest

from recbook.agent import RecClient


@pytest.mark.parametrize("source", ["history", "preference"])
def test_dislike_does_not_attract_similar_items(ml100k, source):
    frame = ml100k.to_frame()
    user_ids = {5: 2001, 1: 2002}
    if source == "history":
        rows = [(user_id, 1, rating, frame["timestamp"].max()) for rating, user_id in user_ids.items()]
        frame = pd.concat([frame, pd.DataFrame(rows, columns=frame.columns)])
    client = RecClient(frame, "knn", llm=None, state=None)
    if source == "preference":
        for rating, user_id in user_ids.items():
            client.feedback(user_id, 1, liked=rating == 5)
    catalog = client.retriever.catalog
    liked, disliked, neutral = (
        catalog.get_similarities(catalog.index_by_id[1])[
            catalog.get_indices(item.item_id for item in response.items)
        ].mean()
        for response in (client.chat("10 films", user_id) for user_id in (*user_ids.values(), 2003))
    )
    assert disliked < min(liked, neutral)
