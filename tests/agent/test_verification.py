def test_verify_detects_modified_response(client, small_ratings):
    for field, value in [
        ("score", 99.0),
        ("item_id", 2),
        ("title", "Other"),
        ("item_id", small_ratings.to_frame()["item"][0].item()),
    ]:
        response = client.recommend(1, remember=False)
        setattr(response.items[0], field, value)
        assert client.verify(response)
