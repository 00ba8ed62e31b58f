import pytest

from recbook.online import BoredomRec, EngineRec, GroupMeans, Topics


@pytest.mark.parametrize(("memory_length", "threshold", "penalty"), [(3, 1, 1.5), (7, 3, 1.0), (5, 2, 0.0)])
def test_boredom_rec_learns_window_and_penalty(memory_length, threshold, penalty, run_loop):
    environment = Topics(8, 200, 400, 0.5, 12_000, 0.5, 0.1, memory_length, threshold, penalty)
    recommender = BoredomRec()
    mean_rating = run_loop(environment, recommender, 50).mean()
    baseline_rating = run_loop(environment, EngineRec(GroupMeans()), 50).mean()
    if penalty:
        assert (
            recommender.window == memory_length
            and recommender.penalty[threshold] < 0.1 < penalty / 2 < recommender.penalty[threshold + 1]
        )
        assert mean_rating > baseline_rating + 0.1
    else:
        assert recommender.penalty.max() < 0.1 and mean_rating > baseline_rating - 0.02
