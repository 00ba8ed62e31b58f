from recbook.agent import RecClient


def test_duplicate_listings_count_as_one_item(ml100k):
    client = RecClient(ml100k, "popular", llm=None, state=None)
    client.feedback(196, 268, liked=False)
    titles = [item.title for item in client.recommend(196, 1000).items]
    assert len(set(titles)) == 1000
    assert "Chasing Amy (1997)" not in titles
