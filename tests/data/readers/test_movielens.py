import os
import shutil
from pathlib import Path

import polars as pl
import pytest

import recbook as rb
from recbook.data.readers import delimited, numeric_csv
from recbook.data.readers.options import RATING_ROLES, Options

ROWS = [(2, 9, 5, 900_000_100), (1, 4, 3, 900_000_200)]
TITLE = "Misérables, Les (1995)"
HEADER = "userId,movieId,rating,timestamp\n"


def format_rows(separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in ROWS)


LAYOUTS = {
    "100k": {
        "u.data": format_rows("\t"),
        "u.item": f"4|{TITLE} ||||0|1{'|0' * 17}\n9|unknown||||1{'|0' * 18}\n5|Unrated (1990)||||0{'|0' * 18}\n",
        "u.user": "1|25|F|writer|01002\n2|35|M|artist|T8H1N\n",
    },
    "1m": {
        "ratings.dat": format_rows("::"),
        "movies.dat": f"4::{TITLE}::Action\n9::unknown::\n",
        "users.dat": "1::F::25::20::01002\n2::M::35::2::T8H1N\n",
    },
    "20m": {
        "ratings.csv": HEADER + format_rows(",") + "\n",
        "movies.csv": f'movieId,title,genres\r\n4,"{TITLE}",Action\r\n9,unknown,(no genres listed)\r\n',
    },
    "recbole": {
        "ml-100k.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n" + format_rows("\t"),
        "ml-100k.item": "header\n4\tMisérables, Les\t1995\tAction\n9\tunkonwn\tunkonwn\tunknown\n",
        "ml-100k.user": "header\n1\t25\tF\twriter\t01002\n2\t35\tM\tartist\tT8H1N\n",
    },
}


def write_dataset(directory, layout, **changes):
    directory.mkdir()
    for name, text in (LAYOUTS[layout] | changes).items():
        (directory / name).write_bytes(text.encode("latin-1" if layout in ("100k", "1m") else "utf-8"))
    return directory


@pytest.mark.parametrize("is_zipped", [False, True])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_layouts_give_same_data(tmp_path, layout, is_zipped):
    path = write_dataset(tmp_path / "mine[1]", layout)
    data = rb.load(shutil.make_archive(path, "zip", tmp_path, path.name) if is_zipped else path)
    assert data.name == "mine[1]"
    assert list(data.to_frame().itertuples(index=False, name=None)) == ROWS
    expected_items = {"title": [TITLE, "unknown"], "year": [1995, None], "genres": [("Action",), ()]}
    assert data.catalogue.attributes == expected_items
    expected_users = {
        "age": [25, 35],
        "gender": ["F", "M"],
        "occupation": ["writer", "artist"],
        "zip": ["01002", "T8H1N"],
    }
    assert data.people.attributes == ({} if layout == "20m" else expected_users)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_ratings_file_loads_sibling_files(tmp_path, layout):
    directory = write_dataset(tmp_path / "set", layout)
    ratings, item_file = (directory / name for name in list(LAYOUTS[layout])[:2])
    data = rb.load(ratings)
    assert (data.fingerprint, data.find("les miserables")) == (rb.load(directory).fingerprint, 4)
    assert not rb.load(ratings, items=False).has_titles
    assert rb.load(data.to_frame(), items=item_file).items.equals(data.items)


def test_parquet_directory_loads_by_name(tmp_path, monkeypatch):
    directory = write_dataset(tmp_path / "mine", "1m")
    (directory / "ratings.dat").unlink()
    pl.DataFrame({"userId": [1], "movieId": [4], "rating": [2]}).write_parquet(directory / "ratings_plain.parquet")
    monkeypatch.setenv("RECBOOK_DATA", str(tmp_path))
    data = rb.load("mine")
    assert (data.timestamp, data.find("les miserables")) == (None, 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"u.data": "1\t4\t3\t100\n2\t9"}, "u.data"),
        ({"u.data": "1\t4\tgood\t100\n"}, "u.data.*good"),
        ({"u.data": ""}, "empty"),
        ({"u.item": "4|Cut off"}, "line 1 of .*u.item"),
        ({"u.item": "\n\n4|Cut off"}, "line 3 of .*u.item"),
    ],
)
def test_damaged_file_error_names_file(tmp_path, changes, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.load(write_dataset(tmp_path / "set", "100k", **changes))


def test_empty_directory_and_truncated_zip_are_refused(tmp_path):
    with pytest.raises(rb.InputError, match="no MovieLens ratings"):
        rb.load(tmp_path)
    archive = Path(shutil.make_archive(tmp_path / "cut", "zip", write_dataset(tmp_path / "set", "1m")))
    archive.write_bytes(archive.read_bytes()[:-40])
    with pytest.raises(rb.InputError, match=r"cut\.zip"):
        rb.load(archive)


@pytest.mark.parametrize("last_line", ["7,8,0.5,T", "7,8,3.7,T\r\n", "7,8,3.25,T\n", "07,8,1,T\n", '"7",8,-1,T\n\n'])
def test_numeric_parser_matches_general_parser(tmp_path, monkeypatch, last_line):
    directory = write_dataset(
        tmp_path / "set", "20m", **{"ratings.csv": HEADER + format_rows(",") + last_line.replace("T", "900000000")}
    )
    expected = rb.load(directory).fingerprint
    monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)
    monkeypatch.setattr(numeric_csv, "BLOCK_BYTES", 13)
    assert rb.load(directory).fingerprint == expected
    assert rb.load(shutil.make_archive(directory, "zip", directory)).fingerprint == expected


def test_numeric_parser_accepts_only_canonical_lines(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)

    def read_line(line):
        (tmp_path / "ratings.csv").write_text(HEADER + line)
        return delimited.read_delimited(tmp_path / "ratings.csv", Options(RATING_ROLES))

    assert read_line("1,22,3.5,444\r\n").cells.rows() == [(1, 22, 3.5, 444)]
    for line in ("1", "1,2,3", "1,2,3.", "1,,3,4", "1,2,,4", "1,2,3,", "1,2,3,4,5", "4294967297,2,3,4", "01,2,3,4"):
        assert not read_line(line).is_typed


@pytest.mark.parametrize(
    ("name", "size", "fingerprint"),
    [("ml-100k", (100_000, 943, 1682), "33f04d651f27e062"), ("ml-1m", (1_000_209, 6040, 3706), None)],
)
def test_published_set_has_expected_contents(name, size, fingerprint):
    if not Path(os.environ.get("RECBOOK_DATA", "unset"), name).exists():
        pytest.skip(f"RECBOOK_DATA does not hold {name}")
    data = rb.load(name)
    assert (len(data), *data.shape) == size
    assert fingerprint in (None, data.fingerprint)
    titles = data.items["title"]
    assert titles[data.find("les miserables 1995")] == TITLE
    assert all(titles[data.find(title)] == title for title in titles)
