import io
import json
import os
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pandas as pd
import pytest

import recbook as rb
from recbook.cli.options import create_engine_cache
from recbook.data import hetrec, metadata
from recbook.data.attributes import TAG_WEIGHTS
from recbook.data.metadata import add_metadata
from recbook.errors import MetadataUnavailableError

# Made-up files in the layout of HetRec's readme. Each film's tag is "tag ID", and its director is "Person ID".
RECORDS = [  # id, title, IMDb id, Spanish title, year, slug
    (101, "The Salt Road", "01", "El camino de sal", 1994, "1000001-salt_road"),
    (102, "L'été perdu", "02", "", 1987, "lost-summer"),
    (103, "Harbor", "03", "", 1954, "harbor"),
    (104, "Harbor", "04", "", 1995, "harbor1995"),
    (105, "Nine Kites & a Crow", "05", "", 2001, ""),
    (106, "Ember", "06", "", 2007, "ember"),  # a wrong record: the id is that of Ember (1971)
    (107, "Ember", "06", "", 2007, "ember"),
    (108, "Twin", "08", "", 1999, "twin"),
    (109, "Twin", "09", "", 1999, "twin"),
    (110, "Glass Orchard Returns", "10", "", 2009, ""),  # a wrong record: the id is that of Glass Orchard (1984)
    (111, "Quarry", "11", "", 1980, "another-film"),  # wrong credits
    (112, "Last Tram", "12", "", 2003, ""),
]
IDS = [record[0] for record in RECORDS]
FILES = {
    "movies.dat": [(key, title, imdb, spanish, "", year, slug) for key, title, imdb, spanish, year, slug in RECORDS],
    "movie_directors.dat": [(key, "", f"Person {key}") for key in IDS if key != 102] + [(102, "", "Zoé Brun (II)")],
    "movie_countries.dat": [(key, "" if key == 103 else "France") for key in IDS],
    "tags.dat": [(key, f"tag {key}") for key in IDS] + [(1, "NA"), (2, '"heist')],
    "movie_tags.dat": [(101, 1, 1), (101, 2, 3)] + [(key, key, 5) for key in IDS],
    "movie_actors.dat": [(101, "c", "Cy", 10), (101, "a", "Al", 1), (101, "b", "Bo", 2)],
}


def encode_file(name):
    return "".join("\t".join(map(str, row)) + "\r\n" for row in [("header",), *FILES[name]]).encode("latin-1")


def build_archive(names=tuple(FILES)):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name in names:
            archive.writestr(name, encode_file(name))
    return content.getvalue()


def load_titles(titles, ids=None, **columns):
    ids = ids or list(range(1, len(titles) + 1))
    items = pd.DataFrame({"item": ids, "title": titles, **columns})
    return rb.load(pd.DataFrame({"user": ids, "item": ids, "rating": 4}), items=items)


def get_tag_ids(data):
    return [tags and int(tags[0].removeprefix("tag ")) for tags in data.catalogue.attributes["tags"]]


@pytest.fixture
def corrections(tmp_path, monkeypatch):
    content = {"wrong_records": [106, 110], "wrong_credits": [111], "ml-100k": []}
    (tmp_path / "corrections.json").write_text(json.dumps(content))
    monkeypatch.setattr(metadata, "CORRECTIONS_PATH", tmp_path / "corrections.json")


@pytest.fixture
def directory(tmp_path, corrections):
    (tmp_path / "files").mkdir()
    for name in FILES:
        (tmp_path / "files" / name).write_bytes(encode_file(name))
    return tmp_path / "files"


@pytest.fixture
def hosted_path(tmp_path, monkeypatch, corrections):
    """The file that a loopback server offers instead of GroupLens's zip."""
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path / "data"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        monkeypatch.setattr(hetrec, "URL", f"http://127.0.0.1:{server.server_port}/hosted.zip")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield tmp_path / "hosted.zip"
        server.shutdown()


@pytest.fixture
def stored_data_directory():
    path = Path(os.environ.get("RECBOOK_DATA", "unset"))
    for name in ("hetrec-movielens", "ml-100k", "ml-1m", "ml-20m-first-1000-users"):
        if not (path / name).exists():
            pytest.skip(f"{name} is not under RECBOOK_DATA")
    return path


@pytest.mark.parametrize(
    ("title", "expected_id"),
    [
        ("Salt Road, The (1994)", 101),
        ("SALT ROAD (1995)", 101),
        ("Salt Road, The (1996)", None),
        ("Camino de sal, El (1994)", 101),
        ("Ete perdu, L' (1987)", 102),
        ("Summer Gone (a.k.a. L’Été perdu) (1987)", 102),
        ("Lost Summer, The (1987)", 102),
        ("Harbor (1954)", 103),
        ("Harbor (1995)", 104),
        ("Harbor (2020)", None),
        ("Harbor", None),
        ("9 Kites and a Crow (2001)", 105),
        ("Ember (2007)", 107),
        ("Ember (1971)", None),
        ("Twin (1999)", None),
        ("Glass Orchard Returns (2009)", None),
        ("???\n(2001)", None),
    ],
)
def test_title_matches_only_its_own_film(directory, title, expected_id):
    assert get_tag_ids(add_metadata(load_titles([title, "Last Tram (2003)"]), directory)) == [expected_id, 112]


def test_exact_match_excludes_a_namesake_but_not_a_duplicate_item(directory):
    data = load_titles(["Harbor", "Harbor", "Harbor", "Harbor (Minato)"], year=[1996, 1995, 1995, 1995])
    assert get_tag_ids(add_metadata(data, directory)) == [None, 104, 104, None]


def test_catalog_without_years_matches_unique_titles_with_a_note(directory):
    data = add_metadata(load_titles(["Harbor", "Last Tram"]), directory)
    assert get_tag_ids(data) == [None, 112]
    assert "no years" in data.notes[-1]


def test_movielens_ids_give_tags_but_not_the_credits_of_a_wrong_record(directory):
    titles = {101: "Salt Road (1994)", 102: "Translated Title (1987)", 103: "Harbor (1954)", 104: "Harbor (1995)"}
    titles |= {105: "Replaced Film (2020)", 107: "Ember (2007)", 110: "Glass Orchard (1984)", 111: "Quarry (1980)"}
    titles |= {112: "Last Tram (2003)", 200: "Glass Orchard Returns (2009)", 201: "Last Tram (2003)"}
    data = add_metadata(load_titles(list(titles.values()), list(titles)), directory)
    assert get_tag_ids(data) == [101, 102, 103, 104, None, 107, 110, 111, 112, None, None]
    assert data.items.loc[[110, 111, 200], "directors"].tolist() == [None, None, ("Person 110",)]
    assert data.items.loc[[103, 110, 111], "countries"].tolist() == [None, None, ("France",)]


def test_columns_are_ordered_and_survive_saving(directory, tmp_path):
    plain = load_titles(["Salt Road (1994)", "Lost Summer (1987)", "Unlisted (1990)"])
    rb.engine("popular").fit(rb.load(plain, metadata=directory)).save(tmp_path / "saved.engine")
    data = rb.load_engine(tmp_path / "saved.engine").data
    assert data.items.drop(columns=["title", "year", "genres"]).to_dict("list") == {
        "directors": [("Person 101",), ("Zoé Brun",), None],
        "actors": [("Al", "Bo", "Cy"), None, None],
        "countries": [("France",), ("France",), None],
        "tags": [("tag 101", '"heist', "NA"), ("tag 102",), None],
    }
    assert list(data.catalogue.attributes[TAG_WEIGHTS]) == [(5, 3, 1), (5,), None]
    assert (data.fingerprint, data.origin, data.name) == (plain.fingerprint, plain.origin, plain.name)
    assert "tags" not in plain.items
    assert add_metadata(data, directory) is data


def test_existing_column_is_kept(directory):
    data = add_metadata(load_titles(["Salt Road (1994)"], Tags=["mine"], directors=["Me"]), directory)
    assert data.items.loc[1, ["Tags", "directors", "countries"]].tolist() == ["mine", "Me", ("France",)]
    assert not {"tags", TAG_WEIGHTS} & data.catalogue.attributes.keys()
    assert "Kept the existing directors, tags" in data.notes[-1]


def test_replacement_character_is_repaired_from_the_slug(directory):
    (directory / "movie_directors.dat").write_text("header\n101\tzoe_brun\tZo\ufffd Brun\n", encoding="utf-8")
    assert add_metadata(load_titles(["Salt Road (1994)"]), directory).items.loc[1, "directors"] == ("Zoe Brun",)


def test_command_option_accepts_a_zip_without_actors(corrections, tmp_path):
    (tmp_path / "copy.zip").write_bytes(build_archive(hetrec.REQUIRED_FILES))
    (tmp_path / "own.csv").write_text("user,item,rating,title\n1,1,4,Harbor (1954)\n")
    data = create_engine_cache(str(tmp_path / "own.csv"), metadata=str(tmp_path / "copy.zip")).load_ratings()
    assert get_tag_ids(data) == [103]
    assert "actors" not in data.items


def test_invalid_input_names_the_cause(directory):
    data = load_titles(["Harbor (1954)"])
    for value in ("imdb", "", True):
        with pytest.raises(rb.InputError, match="metadata must be 'hetrec-movielens'"):
            rb.load(data, metadata=value)
    with pytest.raises(rb.NotApplicable, match="has no titles"):
        rb.load(data.to_frame(), metadata=directory)
    with pytest.raises(rb.NotApplicable, match="No title and year"):
        add_metadata(load_titles(["Unlisted (1990)"]), directory)
    (directory / "movie_tags.dat").write_text("header\n1,2,3\n")
    with pytest.raises(MetadataUnavailableError, match=r"movie_tags\.dat in .* layout"):
        add_metadata(data, directory)
    (directory / "tags.dat").unlink()
    with pytest.raises(MetadataUnavailableError, match=r"lacks tags\.dat"):
        add_metadata(data, directory)


def test_download_is_stored_once_with_its_credit(hosted_path, capsys):
    hosted_path.write_bytes(build_archive())
    data = load_titles(["Salt Road (1994)"])
    assert rb.load(data, metadata="hetrec-movielens").items.loc[1, "actors"] == ("Al", "Bo", "Cy")
    assert "Cantador" in capsys.readouterr().err
    hosted_path.unlink()
    assert get_tag_ids(add_metadata(data)) == [101]


@pytest.mark.parametrize(
    ("content", "cause"),
    [(None, "404"), (b"<html>Sign in</html>", "not a zip file"), (build_archive(["tags.dat"]), "lacks movies.dat")],
    ids=["missing", "html", "incomplete"],
)
def test_failed_download_stores_nothing(hosted_path, tmp_path, content, cause):
    if content:
        hosted_path.write_bytes(content)
    with pytest.raises(MetadataUnavailableError, match=f"{cause}.* elsewhere, and put movies.dat"):
        add_metadata(load_titles(["Salt Road (1994)"]))
    assert not list((tmp_path / "data").iterdir())


def test_ml_100k_gets_no_data_of_another_film(stored_data_directory, ml100k):
    items = add_metadata(ml100k).items.set_index("title")
    assert items.loc["Psycho (1960)", "directors"] == ("Alfred Hitchcock",)
    assert items.loc["Cape Fear (1991)", "directors"] == ("Martin Scorsese",)
    for title in ("Terminator, The (1984)", "Cape Fear (1962)", "Raiders of the Lost Ark (1981)", "Alien (1979)"):
        assert items.loc[title, "directors"] is None
    assert "time travel" in items.loc["Terminator, The (1984)", "tags"]
    assert items[["countries", "tags"]].notna().any(axis=1).mean() > 0.89


def test_corrections_file_is_current(stored_data_directory):
    from study.hetrec_corrections import compute_corrections

    assert compute_corrections("ml-20m-first-1000-users") == json.loads(metadata.CORRECTIONS_PATH.read_text())


def test_engine_cache_is_invalidated_by_metadata_files(directory, tmp_path):
    (tmp_path / "own.csv").write_text("user,item,rating,title\n1,1,4,Harbor (1954)\n")
    (tmp_path / "copy.zip").write_bytes(build_archive())

    def get_engine_path(source):
        return create_engine_cache(str(tmp_path / "own.csv"), metadata=str(source)).get_engine_path("popular")

    for source, path in [(directory, directory / "movie_tags.dat"), (tmp_path / "copy.zip",) * 2]:
        previous_path = get_engine_path(source)
        assert get_engine_path(source) == previous_path
        path.write_bytes(path.read_bytes() + b"\n")
        assert get_engine_path(source) != previous_path
