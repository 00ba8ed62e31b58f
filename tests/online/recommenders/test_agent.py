from recbook.online import AgentRec, make, run_experiment


def test_agent_rec_stores_feedback_without_writing_files(small_ratings, tmp_path, monkeypatch, run_loop):
    monkeypatch.chdir(tmp_path)
    environment = make("ml-100k-v1", data=small_ratings, latent_dim=4, max_num_users=20, num_init_ratings=400)
    agent = AgentRec()
    ratings = run_loop(environment, agent, 5)
    categories = [entry.category for user in range(20) for entry in agent.client.preference_store.read_entries(user)]
    assert len(categories) == 20 and categories.count("loved") == (ratings >= agent.engine.data.mean).sum()
    assert agent.client.catalog(0).title == small_ratings.items["title"].iloc[0] and not list(tmp_path.iterdir())
    assert len(run_experiment(environment, agent, steps=1, trials=1)) == 1
