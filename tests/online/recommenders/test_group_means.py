import recbook as rb
from recbook.online import GroupMeans, Topics, initial_ratings


def test_group_means_recovers_topics():
    environment = Topics(7, 300, 280, num_init_ratings=12_000, noise=0.5)
    groups = GroupMeans().fit(initial_ratings(environment)).groups
    assert len(set(zip(groups, environment.item_topics, strict=True))) == len(set(groups)) == 7


def test_group_means_passes_engine_checks():
    assert len(rb.check_engine(GroupMeans())) == 10
