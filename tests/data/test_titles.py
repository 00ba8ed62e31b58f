import numpy as np
import pytest

from recbook import InputError
from recbook.data.id_map import IdMap
from recbook.data.titles import TitleIndex

TITLES = [  # id = position, most rated first
    "Usual Suspects, The (1995)",
    "Sabrina (1995)",
    "Sabrina (1954)",
    "Aliens (1986)",
    "Alien (1979)",
    "Seven (a.k.a. Se7en) (1995)",
    "Misérables, Les (1995)",
    "Batman & Robin (1997)",
    "Star Wars: Episode V - The Empire Strikes Back (1980)",
    "Star Wars: Episode IV - A New Hope (1977)",
    "Godfather: Part II, The (1974)",
    "Twelve Monkeys (1995)",
    "Prestige, The (2006)",
    "Prestige (1932)",
    "Chasing Amy (1997)",
    "Chasing Amy (1997)",
    "3 (2010)",
    "Blade Runner 2049 (2017)",
    "Blade Runner (1982)",
    "Adventure, The (Avventura, L') (1960)",
    "Terminator 2: Judgment Day (1991)",
    "千と千尋の神隠し (2001)",
    None,
]
INDEX = TitleIndex(IdMap("item", np.arange(len(TITLES)), {"title": TITLES}), np.arange(len(TITLES), 0, -1))
EXPECTED_IDS = {
    "the usual suspects": 0,
    "USUAL SUSPECTS!": 0,
    "Usual Suspects, The": 0,
    "Sabrina (1954)": 2,
    "sabrina, 1995": 1,
    "Alien": 4,
    "se7en": 5,
    "Seven (Se7en)": 5,
    "les miserables": 6,
    "Batman and Robin": 7,
    "Empire Strikes Back": 8,
    "Star Wars (1977)": 9,
    "The Godfather 2": 10,
    "12 Monkeys": 11,
    "The Prestige": 12,
    "Prestige (1932)": 13,
    "Chasing Amy": 14,
    "Blade Runner 2049": 17,
    "Blade Runner 1982": 18,
    "L'Avventura": 19,
    "Terminator 2": 20,
    "千と千尋の神隠し": 21,
}


@pytest.mark.parametrize("text", EXPECTED_IDS)
def test_find_accepts_title_variants(text):
    assert INDEX.find(text) == EXPECTED_IDS[text]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Sabrina", r"Sabrina \(1995\), id 1; Sabrina \(1954\), id 2"),
        ("Prestige", "id 12.*id 13"),
        ("Usual Suspcts", "Did you mean: Usual Suspects"),
        ("Star Wars", "Did you mean: .*id 8.*id 9"),
        ("Terminator", "Did you mean: Terminator 2"),
        ("The Godfather", "Did you mean"),
        ("Alien (1986)", "Did you mean: Alien "),
        ("Alien 3", "No title"),
        ("???", "No title"),
        (" ", "must be a string"),
        ("x" * 501, "must be a string"),
        (4, "must be a string"),
    ],
)
def test_find_refuses_uncertain_match(text, message):
    with pytest.raises(InputError, match=message):
        INDEX.find(text)


def test_find_prefers_most_rated_duplicate():
    index = TitleIndex(IdMap("item", np.array([5, 6]), {"title": ["Up (2009)"] * 2}), np.array([1, 9]))
    assert index.find("up") == 6


def test_resolve_depends_on_id_type():
    assert (INDEX.resolve_id("3"), INDEX.resolve_id("4")) == (16, 4)
    string_id_index = TitleIndex(IdMap("item", np.array(["b", "up"], object), {"title": ["Up", "Down"]}), np.ones(2))
    assert (string_id_index.resolve_id("up"), string_id_index.resolve_id("Up")) == ("up", "b")


def test_exact_excludes_approximate_matches():
    assert [INDEX.find_exact_matches(text) for text in ("sabrina", "Empire Strikes Back", "alein", "")] == [
        [1, 2],
        [],
        [],
        [],
    ]
