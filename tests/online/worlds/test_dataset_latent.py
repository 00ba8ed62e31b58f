from dataclasses import replace

import numpy as np

from recbook.online import (
    make,
)


def test_dataset_environment_matches_source_data(small_ratings):
    data = replace(small_ratings, rating=2 * small_ratings.rating)
    environment = make("ml-100k-v1", data=data, latent_dim=8, num_init_ratings=0)
    items = environment.reset()[1]
    assert np.mean((environment.dense_ratings[data.user, data.item] - data.rating) ** 2) < 0.7 * data.rating.var()
    assert environment.scale == data.scale and items.attributes["title"] == data.items["title"].tolist()
    assert (environment.source_ids("item") == data.catalogue.ids).all()
