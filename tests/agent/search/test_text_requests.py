from dataclasses import replace

import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient


def get_ids(response):
    return [item.item_id for item in response.items]


@pytest.mark.parametrize(
    ("message", "expected", "evidence"),
    [
        ("a book about pirates", {6, 7}, "Subjects: pirates."),
        ("anything by emile roux", {6, 7}, "By Émile Roux."),
        ("priates", {6, 7}, "Subjects: pirates."),
        ("un libro de piratas", {6, 7}, "Subjects: pirates."),
        ("whaling", {6}, '"whaling" is in its summary.'),
        ("a mystery", {11}, "Subjects: mystery."),
    ],
)
def test_matches_rank_first_with_evidence(book_client, message, expected, evidence):
    response = book_client.chat(message, 99, k=len(expected))
    assert set(get_ids(response)) == expected
    assert response.items[0].reason.startswith(evidence)
    assert book_client.verify(response) == []


def test_cooccurring_subject_follows_the_matches_and_is_no_match(book_client):
    response = book_client.chat("pirates", k=3)
    assert (get_ids(response)[2], response.match) == (8, "partial")
    assert response.notes[0] == 'Partial match: 2 of 3 match "pirates".'
    assert response.items[2].reason.startswith('No match for "pirates".')
    assert book_client.chat("pirates", k=2).match == "full"


@pytest.mark.parametrize("message", ["knitting", "Tom Selleck"])
def test_unmatched_request_says_so_first(book_client, message):
    response = book_client.chat(message)
    assert response.match == "none"
    assert response.notes[0].startswith(f'Nothing in the catalogue matches "{message.lower()}"')
    assert all(item.reason.startswith("No match") for item in response.items)
    assert response._repr_html_().startswith("<p>Nothing")


def test_unknown_seed_title_is_no_match(book_client):
    assert book_client.chat("something like Inception").match == "none"
    assert book_client.chat("I've seen Inception").match is None


def test_rated_matches_are_not_recommended(book_client):
    response = book_client.chat("about robots", 20)
    assert (response.match, 1 in get_ids(response)) == ("none", False)
    assert "rated" in response.notes[0]


@pytest.mark.parametrize(
    ("message", "expected"),
    [
        ("no Moon Patrol", {1, 2, 3}),
        ("I've seen the Moon Patrol books", {1, 2, 3}),
        ("not Ida Marsh", {1, 2, 3}),
        ("no pirates, vampires or robots", {1, 5, 6, 7}),
        ("pirates are out", {6, 7}),
        ("without pirates, about space", {6, 7}),
        ("I don't mind pirates", set()),
        ("like The Long Voyage but less violent", {2, 5, 6, 7}),
        ("for my 8-year-old", {2, 5, 7}),
        ("un libro sin piratas", {6, 7}),
    ],
)
def test_negation_excludes_exactly_the_matches(book_client, message, expected):
    response = book_client.chat(message, k=20)
    assert set(range(12)) - set(get_ids(response)) == expected
    assert book_client.verify(response) == []


def test_notes_state_the_limits_of_exclusions(book_client):
    assert "not an age rating" in " ".join(book_client.chat("for my kids").notes)
    assert "can't be ruled out" in " ".join(book_client.chat("no knitting").notes)


def test_text_constraints_carry_over_until_a_new_request(book_client):
    book_client.chat("1 about the sea for my kids, no robots", 99)
    for message in ("more", "not Tom Reed"):
        plan = book_client.chat(message, 99).plan
        assert ("sea" in plan.terms, plan.exclude_terms[0], plan.for_children) == (True, "robots", True)
    assert book_client.chat("how about robots", 99).plan.exclude_terms == ["tom reed"]
    plan = book_client.chat("pirates", 99).plan
    assert (plan.terms, plan.exclude_terms, plan.for_children) == (["pirates"], [], False)


def test_verify_detects_excluded_text_and_false_match(book_client):
    response = book_client.chat("pirates", k=3)
    response.match = "full"
    assert book_client.verify(response) == ["A reported match is wrong."]
    response.trace.plan.exclude_terms = ["sea"]
    assert "Black Flag matches the excluded term 'sea'." in book_client.verify(response)


def test_request_without_text_builds_no_index(client, monkeypatch):
    monkeypatch.delattr("recbook.agent.catalog.TextIndex")
    assert client.chat("3 romantic comedies from the 80s, no horror", 1).match is None


def test_missing_metadata_is_reported_once(small_ratings, tmp_path, monkeypatch, caplog):
    (tmp_path / "hetrec-movielens").mkdir()
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path))
    client = RecClient(replace(small_ratings, origin="ml-1m"), "popular", llm=None, state=None)
    responses = [client.chat("a zombie film") for _ in range(2)]
    assert (responses[1].match, responses[1].plan.genres) == ("none", [["Horror"]])
    assert caplog.text.count("Searching without directors") == 1


@pytest.mark.parametrize(
    ("message", "field", "expected"),
    [
        ("un film d'horreur des années 80", "year_max", 1989),
        ("una comedia sin terror", "exclude_genres", ["Horror"]),
        ("不要恐怖片", "exclude_genres", ["Horror"]),
        ("ein Kriegsfilm", "genres", [["War"]]),
        ("con artists, die hard fans", "not_understood", ["con", "die", "hard"]),
        ("a non-Disney cartoon", "genres", [["Animation"]]),
        ("cartoons, but no Disney cartoons", "exclude_genres", []),
        ("I don't like slow films with horror", "exclude_genres", ["Horror"]),
    ],
)
def test_parser_reads_other_languages_and_unknown_words(client, message, field, expected):
    assert getattr(client.chat(message).plan, field) == expected


@pytest.mark.parametrize(
    ("message", "terms", "exclude_terms"),
    [
        ("I'm a teacher and I had a long day, something about pirates", ["pirates"], []),
        ("my son loves robots, something about pirates", ["robots", "pirates"], []),
        ("I build robots, any ideas?", ["robots", "build"], []),
        ("I hate robots, something about pirates", ["pirates"], ["robots"]),
        ("pirates for my 6 year old daughter", ["pirates", "children"], []),
        ("tom selleck", ["tom selleck"], []),
        ("pirates, no gore scenes", ["pirates"], ["gore"]),
    ],
)
def test_only_the_subject_of_a_message_is_searched_for(book_client, message, terms, exclude_terms):
    plan = book_client.chat(message).plan
    assert (plan.terms, plan.exclude_terms) == (terms, exclude_terms)


@pytest.mark.parametrize(
    ("message", "terms", "year_min"),
    [
        ("set in the 1920s", ["1920s"], None),
        ("it takes place in 1492", ["1492"], None),
        ("about the sixties", ["1960s"], None),
        ("set in the 20s, made in the 90s", ["1920s"], 1990),
        ("a set of comedies in the 80s", [], 1980),
        ("how about the 70s?", [], 1970),
        ("2 comedies", [], None),
    ],
)
def test_setting_is_a_term_and_no_release_year(client, message, terms, year_min):
    plan = client.chat(message).plan
    assert (plan.terms, plan.year_min) == (terms, year_min)


def test_excluded_topic_keeps_its_requested_genre(client):
    plan = client.chat("horror, but no slashers").plan
    assert (plan.genres, plan.exclude_genres, plan.exclude_terms) == ([["Horror"]], [], ["slashers"])


@pytest.fixture(scope="module")
def film_client():
    """A made-up catalog, in which lower ids have more viewers."""
    films = [
        ("Lamp and the Thieves", "Ann Bell", "USA", "desert"),
        ("Return of the Pilot", "Ann Bell", "USA", "droids|lasers"),
        ("Michael", "Michael Stone", "USA", "angels"),
        ("Night Shift", "Bo Kim", "South Korea", "frightening"),
        ("Lamp", "Cy Dean", "USA", "acme"),
        ("Sky Wars", "Cy Dean", "USA", "sky saga|droids|lasers"),
        ("Sky Strikes", "Di Fox", "USA", "sky saga|droids|lasers"),
        ("Cellar", "Di Fox", "Italy", "scary"),
        ("Attic", "Ed Gray", "USA", "creepy"),
    ]
    items = pd.DataFrame(films, columns=["title", "directors", "countries", "tags"]).rename_axis("item").reset_index()
    items["genres"] = "Drama"
    pairs = [(user, item) for item in range(len(films)) for user in range(30 - 3 * item)]
    return RecClient(rb.load(pd.DataFrame(pairs, columns=["user", "item"]), items=items), llm=None, state=None)


@pytest.mark.parametrize(("message", "untagged_id"), [("not acme", 0), ("no sky saga", 1)])
def test_untagged_sequel_of_an_excluded_item_ranks_last(film_client, message, untagged_id):
    assert get_ids(film_client.chat(message, k=9))[-1] == untagged_id


def test_common_descriptor_of_a_background_clause_refines_a_genre(film_client):
    assert film_client.chat("we are flying to the USA, a drama please").plan.terms == ["usa"]


def test_less_scary_excludes_by_tag(film_client):
    assert set(get_ids(film_client.chat("like Cellar but less scary", k=9))) == {0, 1, 2, 4, 5, 6}


@pytest.mark.parametrize(("message", "expected"), [("Korean films", 3), ("something Italian", 7)])
def test_demonym_matches_its_country(film_client, message, expected):
    response = film_client.chat(message, k=1)
    assert (get_ids(response), response.match) == ([expected], "full")


@pytest.mark.parametrize("message", ["anything starring Michael Douglas", "michael douglas"])
def test_unknown_actor_is_no_title_and_no_match(film_client, message):
    response = film_client.chat(message)
    assert (response.match, response.plan.terms, response.plan.like) == ("none", ["michael douglas"], [])
    assert "no cast lists" in response.notes[0]


@pytest.mark.parametrize(
    ("name", "expected"), [("ml-20m-sample", 1), ("ml-latest-small", 1), ("ml-10M100K", 1), ("ml-books", 0)]
)
def test_default_metadata_applies_to_every_movielens_set(small_ratings, monkeypatch, name, expected):
    calls = []
    monkeypatch.setattr("recbook.agent.search.metadata.add_metadata", lambda data: calls.append(data) or data)
    RecClient(replace(small_ratings, name=name), "popular", llm=None, state=None).chat("a zombie film")
    assert len(calls) == expected


@pytest.fixture(scope="module")
def series_client():
    films = [
        ("Iron Crown", "Action|Adventure|Romance|War", "swords", "USA"),
        ("Iron Crown: The Siege", "Action", "swords", "USA"),
        ("Iron Crown: The Heir", "Action", "swords", "USA"),
        ("Two Letters", "Romance", "letters", "Italy"),
        ("Catch the Swell", "Drama", "surfing", "Denmark"),
    ]
    items = pd.DataFrame(films, columns=["title", "genres", "tags", "countries"]).rename_axis("item").reset_index()
    pairs = pd.DataFrame([(user, item) for item in range(5) for user in range(20 - item)], columns=["user", "item"])
    return RecClient(rb.load(pairs, items=items), "popular", llm=None, state=None)


@pytest.mark.parametrize(
    ("message", "expected_id", "expected_match"),
    [
        ("a romance", 3, None),
        ("anything but Iron Crown", 3, None),
        ("ein italienischer Film", 3, "full"),
        ("something Danish", 4, "full"),
        ("about surfers", 4, "full"),
        ("Rough week. I want to catch up on surfing", 4, "full"),
        ("about a swell", 4, "partial"),
    ],
)
def test_first_item_and_match(series_client, message, expected_id, expected_match):
    response = series_client.chat(message, k=1)
    assert (get_ids(response), response.match) == ([expected_id], expected_match)
    assert series_client.verify(response) == []


def test_noun_after_an_age_is_no_term(series_client):
    plan = series_client.chat("for our 7 year old triplets").plan
    assert (plan.terms, plan.for_children) == ([], True)
