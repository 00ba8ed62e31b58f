from concurrent.futures import ThreadPoolExecutor

import pytest

from recbook.agent.search.index import TextIndex


def find_items(index, term):
    return index.match_term(term).item_strengths.nonzero()[0].tolist()


@pytest.fixture
def index(book_client):
    return book_client.retriever.catalog.text_index


@pytest.mark.parametrize(
    ("term", "expected"),
    [
        ("pirate", [6, 7]),
        ("EMILE ROUX", [6, 7]),
        ("whaling ships", [6]),
        ("animal", [9]),  # and not "animation", which has the same Porter stem
        ("violence", [2, 5, 7]),
        ("space robots", []),  # A phrase does not span two values.
        ("music", []),  # It occurs only in URLs.
        ("pir*", []),
        ('pirates" OR "space', []),
        ("subjects:sea", []),
        ("NEAR(pirates sea)", []),
        ('"', []),
        ("\0", []),
    ],
)
def test_term_matches_expected_items(index, term, expected):
    assert find_items(index, term) == expected


def test_index_without_text_matches_nothing():
    index = TextIndex({}, 3)
    assert (find_items(index, "pirates"), index.spelling_corrector.correct_word("pirates")) == ([], None)


@pytest.mark.parametrize(("word", "expected"), [("priate", "pirate"), ("vampiro", "vampire"), ("spade", None)])
def test_spelling_corrector_requires_a_near_word(index, word, expected):
    assert index.spelling_corrector.correct_word(word) == expected


def test_concurrent_requests_match_serial_requests(book_client, book_engine):
    messages = [f"{topic}, no word{number}" for number in range(10) for topic in ("pirates", "space", "Lu Chen")]
    with ThreadPoolExecutor(8) as pool:
        actual = list(pool.map(book_client.chat, messages))
    assert actual == list(map(book_client.chat, messages))
