import numpy as np

from recbook.online import BetaRank


def test_beta_rank_weights_positions_and_never_repeats(start_environment, show_slate):
    environment = start_environment(BetaRank(3, 10, 3, 1.0))
    utilities = (environment.dense_ratings - 1) * np.arange(1, 4) ** -0.8
    for position in range(3):
        ratings = environment.step(np.tile(np.arange(3), (10, 1)))[2]
        assert (ratings.item == np.argsort(-utilities, axis=1)[ratings.user, position]).all()
        assert (ratings.rating == environment.dense_ratings[ratings.user, ratings.item].round()).all()
    assert len(show_slate(environment, np.arange(3))) == 0
