from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from recbook.agent import RecClient

LINES = Path(__file__).with_name("requests.tsv").read_text().splitlines()[1:]


@pytest.fixture(scope="module")
def ml100k_client(ml100k):
    return RecClient(ml100k, "popular", llm=None, state=None, metadata=False)


def parse_message(client, message):
    return client.chat(message, 196, remember=False).plan


@pytest.mark.parametrize("line", LINES, ids=lambda line: line.split("\t")[0])
def test_parser_matches_labeled_requests(ml100k_client, line):
    fields = ["" if field == "-" else field for field in line.split("\t")]
    message, k, genres, excluded_genres, years, like = fields + [""] * (6 - len(fields))
    year_min, _, year_max = years.partition("-")
    expected_groups = {frozenset(group.split("+")) for group in genres.split("|") if group}
    actual = parse_message(ml100k_client, message)
    assert actual.k == int(k or 5)
    assert set(map(frozenset, actual.genres)) == expected_groups
    assert set(actual.exclude_genres) == set(excluded_genres.split())
    assert [actual.year_min, actual.year_max] == [int(year) if year else None for year in (year_min, year_max)]
    assert actual.like == [int(item_id) for item_id in like.split()]


@pytest.mark.parametrize(
    ("message", "field", "expected"),
    [
        ("something light", "mood", "light"),
        ("nothing too heavy", "mood", "light"),
        ("a late night watch", "mood", "late-night"),
        ("surprise me", "discovery", True),
        ("something to rewatch", "rewatch", "wanted"),
        ("comedies, even if I've seen them", "rewatch", "allowed"),
        ("nothing I've already seen", "rewatch", "no"),
        ("something I haven't seen before", "rewatch", "no"),
        ("no rewatches", "rewatch", "no"),
        ("I've already seen Fargo", "rewatch", "no"),
        ("I've already seen Fargo", "exclude_items", [100]),
        ("sci-fi but not Star Wars or Alien", "exclude_items", [50, 183]),
        ("from the 70s or the 90s", "exclude_years", [(1980, 1989)]),
        ("not from the 90s", "exclude_years", [(1990, 1999)]),
        ("comedies with subtitles", "not_understood", ["subtitles"]),
    ],
)
def test_parser_sets_plan_field(ml100k_client, message, field, expected):
    assert getattr(parse_message(ml100k_client, message), field) == expected


def test_notes_report_unsatisfiable_constraints(ml100k_client):
    for message, expected in [
        ("a comedy, no comedy", "Contradictory"),
        ("after 1990 and before 1980", "Contradictory"),
        ("a western from 1850s", "Impossible"),
    ]:
        response = ml100k_client.chat(message, 196, remember=False)
        assert not response.items
        assert expected in " ".join(response.notes)


def test_follow_up_inherits_constraints_and_references_last_list(ml100k_client):
    first = ml100k_client.chat("I'm user 7. 3 comedies from the 80s, no romance")
    second = ml100k_client.chat("not the second one", 7)
    third = ml100k_client.chat("more like that", 7)
    assert second.plan.exclude_items == [first.items[1].item_id]
    assert third.plan.like == [item.item_id for item in second.items]
    for plan in (second.plan, third.plan):
        assert (plan.k, plan.genres, plan.exclude_genres, plan.year_max) == (3, [["Comedy"]], ["Romance"], 1989)
    assert ml100k_client.chat("a western", 7).plan.year_max is None


FRAGMENTS = (
    "no not but or and , . like the second one 3 80s 1990 - before horror comedy Alien is out more dark ( ' \" 0 ² ٣"
)


@given(st.lists(st.sampled_from(FRAGMENTS.split()) | st.text(max_size=4), max_size=14))
def test_arbitrary_text_gives_valid_response(ml100k_client, fragments):
    assert ml100k_client.verify(ml100k_client.chat(" ".join([*fragments, "x"]), 196, remember=False)) == []


def run_conversation(client, *messages):
    client.reset_session(9)
    return [client.chat(message, 9) for message in messages][-1].plan


@pytest.mark.parametrize(
    ("message", "k", "years"),
    [
        ("next", 4, (1980, 1989)),
        ("keep going", 4, (1980, 1989)),
        ("nah, something else", 4, (1980, 1989)),
        ("anything else?", 4, (1980, 1989)),
        ("I've seen Alien", 4, (1980, 1989)),
        ("give me 3", 3, (1980, 1989)),
        ("just 2", 2, (1980, 1989)),
        ("how about the 70s?", 4, (1970, 1979)),
        ("from the 90s please", 4, (1990, 1999)),
        ("older ones, before 1970", 4, (None, 1969)),
        ("nothing before 1992", 4, (1992, None)),
    ],
)
def test_message_without_new_subject_is_follow_up(ml100k_client, message, k, years):
    plan = run_conversation(ml100k_client, "4 comedies from the 80s, no romance", message)
    assert (plan.genres, plan.exclude_genres) == ([["Comedy"]], ["Romance"])
    assert (plan.k, (plan.year_min, plan.year_max)) == (k, years)


@pytest.mark.parametrize(
    "message", ["anything", "start over", "now forget all that, give me 5", "never mind", "5 films"]
)
def test_reset_phrase_clears_constraints(ml100k_client, message):
    plan = run_conversation(ml100k_client, "4 comedies from the 80s, no romance", message)
    assert (plan.k, plan.genres, plan.exclude_genres, plan.year_max) == (5, [], [], None)


def test_session_summary_separates_seen_from_rejected_items(ml100k_client):
    run_conversation(ml100k_client, "I've seen Alien", "not Fargo")
    assert ml100k_client.session_summary(9).splitlines()[-2:] == ["Already seen: Alien (1979)", "Refused: Fargo (1996)"]
    assert run_conversation(ml100k_client, "3 mysteries", "I've seen the first one").like == []
    assert "Already seen" in ml100k_client.session_summary(9)
    run_conversation(ml100k_client, "I've seen Alien", "I hated Alien")
    assert ml100k_client.session_summary(9).endswith("Refused: Alien (1979)")


@pytest.mark.parametrize(
    ("message", "title"),
    [
        ("Three crime films, but I've already seen Fargo.", "Fargo"),
        ("crime movies, 4, leave out fargo", "Fargo"),
        ("Seen Alien, seen Aliens, want sci-fi", "Aliens"),
    ],
)
def test_seen_or_negated_title_is_excluded(ml100k_client, message, title):
    assert ml100k_client.data.find(title) in run_conversation(ml100k_client, message).exclude_items


@pytest.mark.parametrize(
    ("message", "expected"),
    [("make them funny too", [["Romance", "Comedy"]]), ("how about something funny?", [["Comedy"]])],
)
def test_follow_up_narrows_or_replaces_genres(ml100k_client, message, expected):
    assert run_conversation(ml100k_client, "5 romances", message).genres == expected


def test_notes_report_unavailable_rewatch(ml100k_client):
    assert any("fit a rewatch" in note for note in ml100k_client.chat("rewatch a western", 196, remember=False).notes)


def test_notes_report_genre_exclusion_without_genre_data(small_ratings):
    client = RecClient(small_ratings.to_frame(), "popular", llm=None, state=None)
    assert any("Horror can't be ruled out" in note for note in client.chat("1 film, no horror", 1).notes)
