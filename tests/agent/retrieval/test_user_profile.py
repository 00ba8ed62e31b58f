import recbook as rb
from recbook.agent import RecClient


def test_like_never_lowers_a_play_count(small_ratings):
    frame = small_ratings.to_frame()
    frame.loc[0, "rating"] = 5000
    client = RecClient(rb.load(frame, feedback="counts"), llm=None, state=None)
    assert client.retriever.build_profile(frame["user"][0], liked=[frame["item"][0]]).ratings.max() == 5000


def test_favorites_exclude_low_ratings(small_ratings):
    frame = small_ratings.to_frame()
    frame.loc[frame["user"] == 1, "rating"] = 1
    client = RecClient(rb.load(frame, items=small_ratings.items.reset_index()), llm=None, state=None)
    disliking, typical = client.retriever.build_profile(1), client.retriever.build_profile(2)
    assert (disliking.favorite_indices, disliking.favorite_genres) == ([], [])
    assert (len(typical.favorite_indices), len(typical.favorite_genres)) == (4, 3)
