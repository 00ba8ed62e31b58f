from recbook.agent.reranking import compute_intra_list_similarity


def get_ids(response):
    return [item.item_id for item in response.items]


def build_ranking(item_ids, **fields):
    return {"items": [{"id": item_id, **fields} for item_id in item_ids]}


def test_mood_discovery_and_diversity_shift_lists(client):
    catalog = client.retriever.catalog

    def recommend_lists(**options):
        responses = [client.recommend(user_id, remember=False, **options) for user_id in range(1, 41)]
        return [catalog.get_indices(get_ids(response)) for response in responses]

    def count_comedies(lists):
        return sum("Comedy" in catalog.item_genres[index] for indices in lists for index in indices)

    def sum_popularity(lists):
        return sum(client.data.item_counts[indices].mean() for indices in lists)

    def sum_similarity(lists):
        return sum(compute_intra_list_similarity(catalog, indices) for indices in lists)

    default = recommend_lists()
    light, dark = recommend_lists(filters={"mood": "light"}), recommend_lists(filters={"mood": "dark"})
    assert count_comedies(light) > count_comedies(default) > count_comedies(dark)
    assert sum_popularity(recommend_lists(filters={"discovery": True})) < sum_popularity(default)
    assert sum_similarity(recommend_lists(diversity=True)) < sum_similarity(default)
    assert client.recommend(1, remember=False, diversity=True, lambda_param=1).items == client.recommend(1).items
    assert recommend_lists(diversity=True, lambda_param=1) == default


def test_rewatch_recommends_rated_items(client, small_ratings):
    response = client.chat("something to rewatch", 1)
    assert {*get_ids(response)} <= {*small_ratings.to_frame().query("user == 1")["item"]}
    assert all("rewatch" in item.tags for item in response.items)


def test_untuned_model_reorders_only_for_soft_preferences(client, create_scripted_client):
    agent = create_scripted_client()
    response = agent.recommend(1, remember=False)
    assert get_ids(response) == get_ids(client.recommend(1))
    assert response.items[0].reason == "A good match for you."
    matches_mood = agent.retriever.mood_scores["comfort"][agent.data.catalogue.rows(get_ids(response))] >= 0
    assert matches_mood.any()
    assert ["comfort" in item.tags for item in response.items] == matches_mood.tolist()
    assert "rewatch" not in response.items[0].tags
    assert "not been measured" in response.trace.stages[-2].note
    assert agent.recommend(1, filters={"mood": "dark"}).source == "model"


def test_reflection_makes_at_most_one_repair_call(create_scripted_client):
    repeating_client = create_scripted_client(lambda candidates: build_ranking(candidates[:1] * 5))
    response = repeating_client.recommend(1, reflect=True)
    assert (len(repeating_client.model.prompts), len(response.items)) == (2, 5)
    assert "repeated" in repeating_client.model.prompts[1].user
    valid_client = create_scripted_client()
    valid_client.recommend(1, reflect=True)
    assert len(valid_client.model.prompts) == 1


def test_model_with_weight_zero_is_not_asked_to_rank(create_scripted_client):
    agent = create_scripted_client()
    agent.preference_store.save_weight(agent.fusion_weight_key, 0.0)
    assert (agent.recommend(1, filters={"mood": "dark"}).source, agent.model.prompts) == ("engine", [])


def test_only_short_lists_request_reasons(create_scripted_client):
    agent = create_scripted_client()
    agent.recommend(1, k=5)
    agent.recommend(1, k=6)
    assert ["reason" in prompt.system for prompt in agent.model.prompts] == [True, False]


def test_chat_calls_untuned_model_only_if_it_may_change_the_list(create_scripted_client):
    agent = create_scripted_client()
    assert (agent.chat("3 comedies", 1).source, agent.model.prompts) == ("engine", [])
    assert (agent.chat("surprise me", 1).source, len(agent.model.prompts)) == ("model", 1)
