"""The time to build the agent's text index, and to answer a request with no model."""

import statistics
import time
from collections.abc import Callable, Sequence

import recbook as rb
from recbook.agent.client import RecClient
from recbook.agent.search.index import TextIndex
from study.benchmarks.timing import Row, build_limit_row

MAX_BUILD_SECONDS = 2
REQUESTS = (
    "a prison escape movie",
    "something by the Coen brothers",
    "3 comedies from the 80s, no romance",
    "something to watch with my 8-year-old",
    "sci-fi but no Star Trek",
    "an animated film, not Disney",
    "like Pulp Fiction but less violent",
    "knights, swords, medieval stuff",
    "a movie about a teacher who inspires students",
    "somthing with dinosuars",
    "una película sobre la segunda guerra mundial",
    "a film about quantum knitting",
)


def measure_search(
    data: rb.Ratings,
    limit_milliseconds: float,
    engine: str = "ease",
    requests: Sequence[str] = REQUESTS,
    clock: Callable[[], float] = time.perf_counter,
) -> list[Row]:
    """Time the index of `data`, which must have its metadata, and `requests` for five users, with empty caches."""
    start_time = clock()
    TextIndex(data.catalogue.attributes, data.n_items)
    build_seconds = clock() - start_time
    client = RecClient(data, engine, llm=None, state=None)
    catalog, medians = client.retriever.catalog, []
    for message in requests:
        client.chat(message, data.people.ids.item(-1), remember=False)  # Loads the kernels and builds the indexes.
        durations = []
        for user_id in data.people.ids[:5].tolist():
            for cache in (catalog.text_index.find_values, catalog.text_index.match_term, catalog.get_similarities):
                cache.cache_clear()
            start_time = clock()
            client.chat(message, user_id, remember=False)
            durations.append(1000 * (clock() - start_time))
        medians.append(statistics.median(durations))
    label = f"{data.n_items:,} items"
    return [
        build_limit_row(f"build the text index, {label}", build_seconds, MAX_BUILD_SECONDS),
        build_limit_row(f"median text request, {label}", statistics.median(medians), limit_milliseconds, "ms"),
        build_limit_row(f"slowest text request, {label}", max(medians), limit_milliseconds, "ms"),
    ]
