"""Time RecLab. Its own environment runs this file as a script on Python 3.11, so it must not import recbook."""

import json
import sys
import time
from collections.abc import Callable
from typing import Any


def time_step(environment: Any, recommender: Any, before_step: Callable[[], object] | None = None) -> tuple[float, Any]:
    """Run one step of the online loop of either library. Return its wall time and its ratings."""
    start_time = time.perf_counter()
    if before_step is not None:
        before_step()
    recommendations, _ = recommender.recommend(environment.online_users, 1)
    users, items, ratings, _ = environment.step(recommendations)
    recommender.update(users, items, ratings)
    return time.perf_counter() - start_time, ratings


def _list_ratings(ratings: Any) -> list[tuple[int, int, float]]:
    return [(int(user), int(item), float(rating)) for (user, item), (rating, _) in ratings.items()]


def print_runs(world_name: str, steps: int, neighbor_count: int, regularization: float) -> None:
    """Print, as JSON, each recommender's initial ratings, and the seconds and the ratings of each of its steps."""
    import reclab
    from reclab.recommenders import KNNRecommender, RandomRec, TopPop
    from reclab.recommenders.sparse import EASE

    knn = KNNRecommender(neighborhood_size=neighbor_count)
    runs = {}
    environment = reclab.make(world_name)
    environment.seed(0)
    environment.reset()
    recommenders = {"Random": RandomRec(), "TopPop": TopPop(), "EASE": EASE(lam=regularization), "user kNN": knn}
    for label, recommender in recommenders.items():
        initial_ratings = _list_ratings(environment.ratings)
        recommender.reset(environment.users, environment.items, environment.ratings)
        # RecLab's kNN is many times faster if it computes all its predictions first.
        before_step = (lambda: knn.dense_predictions) if recommender is knn else None
        results = [time_step(environment, recommender, before_step) for _ in range(steps)]
        runs[label] = {
            "shape": [len(environment.users), len(environment.items)],
            "initial_ratings": initial_ratings,
            "seconds": [seconds for seconds, _ in results],
            "ratings": [_list_ratings(ratings) for _, ratings in results],
        }
    print(json.dumps(runs))


if __name__ == "__main__":
    print_runs(*json.loads(sys.argv[1]))
