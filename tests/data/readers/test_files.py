from datetime import datetime

import pandas as pd
import polars as pl
import pytest
import xlsxwriter

import recbook as rb
from recbook.data.locations import SourceLocations
from recbook.data.readers import delimited, formats, tables
from recbook.data.readers.options import ReaderOptionError, parse_options
from recbook.report.study import Study

RATINGS_CSV = "userId,movieId,rating,date\n1,10,4.5,2023-01-25\n1,20,0,2023-02-03\n2,10,-1.5,2023-03-04\n"
ROWS = [(1, 10, 4.5, 1674604800), (1, 20, 0, 1675382400), (2, 10, -1.5, 1677888000)]
ITEMS_CSV = 'movieId,title,genres,year\n10,Amélie,Comedy|Romance,2001\n20,"Fly, The (1986)",Horror,\n'
ATTRIBUTES = {
    "title": ["Amélie", "Fly, The (1986)"],
    "year": [2001, 1986],
    "genres": [("Comedy", "Romance"), ("Horror",)],
}


@pytest.fixture
def write_file(tmp_path):
    def write(text, name="mine.csv"):
        (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
        return tmp_path / name

    return write


def get_rows(data):
    return list(data.to_frame().itertuples(index=False, name=None))


CSV_VARIANTS = {
    "clean": RATINGS_CSV,
    "bom and crlf": "\ufeff" + RATINGS_CSV.replace("\n", "\r\n"),
    "cr": RATINGS_CSV.replace("\n", "\r"),
    "german": RATINGS_CSV.replace(",", ";").replace(".", ","),
    "tabs": RATINGS_CSV.replace(",", "\t"),
    "spaces": RATINGS_CSV.replace(",", " , "),
    "quotes": '"' + RATINGS_CSV.strip().replace(",", '" , "').replace("\n", '"\n"') + '"',
    "quoted decimal commas": RATINGS_CSV.replace("4.5", '"4,5"').replace("-1.5", '"−1,5"'),
    "empty rows": RATINGS_CSV.replace("\n", "\n\n  \n,,,\n"),
    "title": "My ratings, by user\n\n" + RATINGS_CSV,
    "trailing separator": RATINGS_CSV.replace("\n", ",\n").replace("date,", "date"),
    "no header": RATINGS_CSV.partition("\n")[2],
    "whole ids with a point": RATINGS_CSV.replace(",10,", ",10.0,"),
    "day first": RATINGS_CSV.replace("2023-01-25", "25/01/2023").replace("2023-02-03", "3.2.2023"),
    "month names": RATINGS_CSV.replace("2023-01-25", "25 Jan 2023").replace("2023-02-03", '"Feb 3, 2023"'),
    "zones": RATINGS_CSV.replace("2023-01-25", "2023-01-25T02:00:00+02:00").replace("2023-03-04", "2023-03-04 00:00"),
    "compact dates": RATINGS_CSV.replace("2023-01-", "202301")
    .replace("2023-02-", "202302")
    .replace("2023-03-", "202303"),
    "milliseconds": "".join(f"{user} {item} {rating} {time}000\n" for user, item, rating, time in ROWS),
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_csv_variants_give_same_rows(write_file, variant):
    assert get_rows(rb.load(write_file(CSV_VARIANTS[variant]))) == ROWS


@pytest.mark.parametrize("raw_id", ["007", "NA", "null", "1e5", "1.10", "+7", "9" * 20])
def test_non_canonical_ids_stay_strings(write_file, raw_id):
    data = rb.load(write_file(f"user,item\n7,1\n{raw_id},1\n8,1\n"))
    assert get_rows(data) == [("7", 1), (raw_id, 1), ("8", 1)]
    assert "line 3" in data.notes[0]


@pytest.mark.parametrize(
    ("text", "cause", "options", "expected"),
    [
        ("user,item,liking\n1,2,5\n", "rating='liking'", {"rating": "Liking"}, (1, 2, 5)),
        ("user,item,price\n1,2,5\n", "rating=False", {"rating": False}, (1, 2)),
        ("Mine\nwho,what\n1,2\n3,4\n", r"\['who', 'what'\].*user=", {"user": "who", "item": 1}, (1, 2)),
        ("ann,up\nbo,up\n", "header=False", {"header": False}, ("ann", "up")),
        ("user,item\nzoë,1\n".encode("latin-1"), "Line 2.*encoding=", {"encoding": "latin-1"}, ("zoë", 1)),
        ("user\titem\nzoë\t1\n".encode("utf-16"), "encoding=", {"encoding": "utf-16"}, ("zoë", 1)),
        ("user~item\n1~2\n", "separator=", {"separator": "~"}, (1, 2)),
        ("user;item;plays\n1;2;1.234\n", "line 2.*decimal=", {"decimal": ","}, (1, 2, 1234)),
        ('user,item,plays\n1,2,"1,234"\n', "decimal=", {"decimal": "."}, (1, 2, 1234)),
        ("user,item,date\n1,2,02/01/1970\n", "line 2.*dayfirst=", {"dayfirst": True}, (1, 2, 86400)),
        ("user,item,date\n1,2,01/02/70\n", "dayfirst=", {"dayfirst": False}, (1, 2, 86400)),
        ("user,item,date\n1,2,25570.5\n", "time_format='excel'", {"time_format": "excel"}, (1, 2, 129600)),
        ("user,item,date\n1,2,1970 day 2\n", "time_format=", {"time_format": "%Y day %j"}, (1, 2, 86400)),
        ("user,item,date\n1,2,\n", "timestamp=False", {"timestamp": False}, (1, 2)),
    ],
)
def test_ambiguous_file_error_names_option(write_file, text, cause, options, expected):
    with pytest.raises(ReaderOptionError, match=cause):
        rb.load(write_file(text))
    assert get_rows(rb.load(write_file(text), **options))[0] == expected


def test_headerless_columns_are_positional(write_file):
    assert get_rows(rb.load(write_file("7,8,1700000000\n"))) == [(7, 8, 1700000000)]
    assert rb.load(write_file("7,8,1700000000\n")).rating is None
    assert get_rows(rb.load(write_file("7,8,5\n"), user=1)) == [(8, 7, 5)]


@pytest.mark.parametrize(
    "row", ["3,30,n/a,2023-01-01", "3,30,inf,2023-01-01", "3,,1,2023-01-01", "3,30", "3,30,1,2023-13-01", "3,30,1,now",
            "3,30,4,5,2023-01-01", "userId,movieId,rating,date", "Total,40,3,2023-01-01"]
)  # fmt: skip
def test_invalid_row_is_reported_by_line(write_file, row):
    file = write_file(f"{RATINGS_CSV}\n{row}\n")
    with pytest.raises(rb.InputError, match=r"1 of 4 rows.*line 6.*skip_bad"):
        rb.load(file)
    data = rb.load(file, skip_bad=True)
    assert get_rows(data) == ROWS
    assert "line 6" in data.notes[0]


def test_repeated_pairs_are_reported_by_line(write_file, caplog):
    data = rb.load(write_file('user,item,rating,review\n1,1,1,"two\nlines"\n\n1,2,1,\n1,2,5,\n'))
    assert get_rows(data) == [(1, 1, 1), (1, 2, 5)]
    assert "1 of 3 rows that repeat a (user, item) pair (line 5)" in caplog.text


@pytest.mark.parametrize(
    ("text", "name", "cause"),
    [
        ("", "a.csv", "empty"),
        ("user,item,rating\n", "a.csv", "empty"),
        ('user,item,review\n1,1,"open\n2,2,shut\n', "a.csv", "Line 2 has a quote"),
        ("user,item,rating,rating\n1,1,1,2\n", "a.csv", "rating"),
        ("user,item,time\n1,1,1700000000\n1,2,1700000000000\n", "a.csv", "mix seconds"),
        ("user,item,date\n1,1,25/01/2023\n1,2,01/25/2023\n", "a.csv", "line 2.*line 3"),
        (RATINGS_CSV, "a.xlsx", "a.xlsx"),
        (RATINGS_CSV, "a.parquet", "a.parquet"),
    ],
)
def test_damaged_file_error_names_cause(write_file, text, name, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.load(write_file(text, name))


@pytest.mark.parametrize("limit", ["bytes", "rows", "columns"])
def test_file_over_limit_is_refused(write_file, tmp_path, monkeypatch, limit):
    pl.read_csv(write_file(RATINGS_CSV)).write_parquet(tmp_path / "a.parquet")
    monkeypatch.setitem(tables.LIMITS, limit, 2)
    for file in (write_file(RATINGS_CSV), tmp_path / "a.parquet"):
        with pytest.raises(rb.InputError, match="the limit is 2"):
            rb.load(file)


@pytest.mark.parametrize(
    "text",
    ["user;item\r\n1;2\r\n1;2\r\n", "1\t2\t3.5\n", "1,2,1700000000\n", "item,user,stars\n1,2,3\n", "user,item\n01,2\n",
     "user,item,rating,date\n1,2,3,20230125\n", "user,item\r1,2\r", "user,item\n1,2\n\n1,2\n", "user,item\n+1,2\n",
     "rating,user,item\n1,2,3.0\n", "user,item,rating\n4294967297,2,3\n", "1,2,20230125\n", "1|2|3.25|4\n\n",
     "user,title,rating\n1,1984,3\n"],
)  # fmt: skip
def test_large_file_matches_small_file(write_file, monkeypatch, text):
    small = rb.load(write_file(text))
    monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)
    large = rb.load(write_file(text))
    assert (large.fingerprint, large.notes) == (small.fingerprint, small.notes)
    assert large.catalogue.attributes == small.catalogue.attributes


@pytest.mark.parametrize("text", ["user;item;plays\n1;2;1.234\n", "1,2,3,4\n1,2,3\n", "1,2,3,4\n1,2,3,4,5\n2,2,3,4\n"])
def test_large_file_is_refused_like_small_file(write_file, monkeypatch, text):
    monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)
    with pytest.raises(ReaderOptionError, match="line 2"):
        rb.load(write_file(text))


def test_registered_format_loads_from_file_and_directory(write_file, tmp_path, monkeypatch):
    def read_json_lines(file, options):
        cells = pl.read_ndjson(file.read_bytes())
        return tables.Table(cells, cells.columns, SourceLocations("line"), is_typed=True)

    file_format = formats.FileFormat("records", read_json_lines, suffixes=(".records",))
    monkeypatch.setattr(formats, "FORMATS", (*formats.FORMATS, file_format))
    path = write_file('{"item": 10, "user": "ann", "stars": 4}\n', "ratings.records")
    assert get_rows(rb.load(path)) == get_rows(rb.load(tmp_path)) == [("ann", 10, 4)]
    with pytest.raises(rb.InputError, match="the file is records"):
        rb.load(path, separator=";")


def test_item_options_hint_is_only_for_option_errors(write_file):
    with pytest.raises(rb.InputError, match="more cells") as error_info:
        rb.load(write_file(RATINGS_CSV), items=write_file("id,title\n10,Fly, The\n", "a=b.csv"))
    assert "item_options=" not in str(error_info.value)


def test_parquet_keeps_its_types(tmp_path):
    columns = {"user": ["1", "2"], "item": [5, 6], "rating": [1.0, float("nan")], "date": [datetime(1970, 1, 2)] * 2}
    pl.DataFrame(columns).write_parquet(tmp_path / "a.parquet")
    data = rb.load(tmp_path / "a.parquet", skip_bad=True)
    assert get_rows(data) == [("1", 5, 1, 86400)]
    assert "row 2" in data.notes[0]


def test_workbook_sheets_hold_ratings_and_items(tmp_path):
    file = tmp_path / "a.xlsx"
    with xlsxwriter.Workbook(file, {"default_date_format": "dd/mm/yy"}) as workbook:
        workbook.add_worksheet("Empty")
        item_sheet, sheet = workbook.add_worksheet("Films"), workbook.add_worksheet("Stars")
        for index, row in enumerate([("id", "name"), (10, 1984), (12345678901234, "Up")]):
            item_sheet.write_row(index, 0, row)
        day = datetime(1970, 1, 2, 0, 0, 1)
        table = [["Mine"], ["User", "Film", "Stars", "Date"], ["007", 10, 4.25, day], [], [8, 12345678901234, 0, day]]
        for index, row in enumerate([*table, [9, 10, "good", day]], start=2):
            sheet.write_row(index, 1, row)
    data = rb.load(file, items=file, skip_bad=True)
    assert get_rows(data) == [("007", 10, 4.25, 86401), ("8", 12345678901234, 0, 86401)]
    assert "row 8" in data.notes[1]
    assert data.items["title"].tolist() == ["1984", "Up"]
    with pytest.raises(rb.InputError, match=r"Stars.*sheet="):
        rb.load(file, sheet="Nope")


@pytest.mark.parametrize(
    "text",
    [ITEMS_CSV, ITEMS_CSV.replace("é", "e\u0301"), "Films\n\n" + ITEMS_CSV,
     ITEMS_CSV.replace("Comedy|Romance", '"Comedy, Romance"'),
     ITEMS_CSV.partition("\n")[2], ITEMS_CSV.replace("Comedy|Romance", "\"['Comedy', 'Romance']\"")],
)  # fmt: skip
def test_item_file_variants_give_same_attributes(write_file, text):
    assert rb.load(write_file(RATINGS_CSV), items=write_file(text, "films.csv")).catalogue.attributes == ATTRIBUTES


def test_item_frame_matches_item_file(write_file, tmp_path):
    data = rb.load(write_file(RATINGS_CSV, "ratings.csv"), items=pd.read_csv(write_file(ITEMS_CSV, "items.csv")))
    assert data.catalogue.attributes == rb.load(tmp_path).catalogue.attributes == ATTRIBUTES
    assert rb.load(data.to_frame(), items=data.items).catalogue.attributes == ATTRIBUTES


def test_item_file_mismatches_are_reported(write_file):
    data = rb.load(write_file(RATINGS_CSV), items=write_file("id,title\n10,A\n10,B\n,C\n", "films.csv"))
    assert data.catalogue.attributes["title"] == ["B", None]
    assert all(part in " ".join(data.notes) for part in ("no id: 1 (line 4)", "counts: 1 (line 2)", "lacks 1 of the 2"))
    for text, cause in (("id,title\n7,A\n", "None of"), ("id,title\n10,Fly, The\n", "line 2.*quotes")):
        with pytest.raises(rb.InputError, match=cause):
            rb.load(write_file(RATINGS_CSV), items=write_file(text, "films.csv"))


def test_parse_options_reads_shell_syntax(write_file, monkeypatch):
    expected = {"user": "Member no", "header": 2, "rating": False, "separator": "\t", "item_options": {"sheet": "A"}}
    assert parse_options("user='Member no' header=2 rating=false separator=tab items.sheet=A") == expected
    with pytest.raises(rb.InputError, match="name=value"):
        parse_options("latin-1")
    monkeypatch.setenv("RECBOOK_READ", "rating=false")
    assert Study(write_file(RATINGS_CSV)).data.rating is None


@pytest.mark.parametrize(
    ("suffix", "options"),
    [
        ("csv", {"sheet": "Ratings"}),
        ("csv", {"timestamp": False, "dayfirst": True}),
        ("csv", {"item_options": {"title": "name"}}),
        ("parquet", {"separator": ";"}),
        ("parquet", {"header": 2}),
        ("parquet", {"encoding": "cp1252"}),
    ],
)
def test_inapplicable_option_is_refused(write_file, suffix, options):
    path = write_file(RATINGS_CSV)
    pd.read_csv(path).to_parquet(path.with_suffix(".parquet"))
    with pytest.raises(rb.InputError, match="does not apply"):
        rb.load(path.with_suffix(f".{suffix}"), **options)
