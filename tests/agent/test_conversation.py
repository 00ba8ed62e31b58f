from concurrent.futures import ThreadPoolExecutor


def get_ids(response):
    return [item.item_id for item in response.items]


def test_conversation_prevents_repeats_per_user_across_threads(client):
    expected = get_ids(client.recommend(2, remember=False))
    with ThreadPoolExecutor(4) as executor:
        shown = [item for response in executor.map(client.recommend, [1] * 8) for item in get_ids(response)]
    assert len(set(shown)) == 40
    assert get_ids(client.recommend(2)) == expected
    assert "8 requests" in client.session_summary(1)
    assert get_ids(client.recommend()) == get_ids(client.recommend())
