"""File formats and public layouts. Every value is made up."""

import bz2
import gzip
import json

import pytest

import recbook as rb
from recbook.data.readers import delimited, json_lines, tables

PAIRS = [(0, 11), (0, 12), (0, 13), (0, 14), (1, 12), (2, 14), (2, 11)]
RATINGS = [(1, 10, 4), (2, 20, 3)]
CSV = "user,item,rating\n1,10,4\n2,20,3\n"
RECORDS = [{"user": 1, "item": 10, "rating": 4}, {"user": 2, "item": 20, "rating": 3}]
JSON_LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)


@pytest.fixture
def load_text(tmp_path):
    def load(content, name="data.txt", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return rb.load(tmp_path / name, **options)

    return load


def get_rows(data):
    frame = data.to_frame()
    return list(frame[[name for name in ("user", "item", "rating") if name in frame]].itertuples(False, None))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", JSON_LINES),
        ("a.jsonl", "\ufeff" + JSON_LINES.replace("\n", "\r\n\r\n")),
        ("a.json", json.dumps(RECORDS, indent=2)),
        ("a.json.gz", gzip.compress(JSON_LINES.encode())),
        ("a.csv.gz", gzip.compress(CSV.encode())),
        ("a.csv", gzip.compress(CSV.encode())),
        ("ratings.dat.gz", gzip.compress(b"1::10::4::978300760\n2::20::3::978300761\n")),
        ("a.inter", "item_id:token\tuser_id:token\trating:float\n10\t1\t4\n20\t2\t3\n"),
        ("a.csv", "USER_ID:TOKEN,item_id:token,rating:float\n1,10,4\n2,20,3\n"),
    ],
    ids=lambda value: value if len(value) < 15 else "",
)
def test_formats_give_the_same_ratings(load_text, name, content):
    assert get_rows(load_text(content, name)) == RATINGS


def test_json_value_after_the_schema_sample_is_not_truncated(load_text, monkeypatch):
    monkeypatch.setattr(json_lines, "SCHEMA_SAMPLE_SIZE", 1)
    assert load_text(JSON_LINES.replace("3}", "3.5}"), "a.json").rating.tolist() == [4, 3.5]


def test_recbole_directory_has_item_and_user_tables(tmp_path):
    (tmp_path / "a.inter").write_text("user_id:token\titem_id:token\n1\t10\n")
    (tmp_path / "a.item").write_text("item_id:token\ttitle:token_seq\tclass:token_seq\n10\tOld Harbour\tDrama War\n")
    (tmp_path / "a.user").write_text("user_id:token\tcity:token\n1\tOslo\n")
    data = rb.load(tmp_path)
    assert data.items.loc[10, ["title", "genres"]].tolist() == ["Old Harbour", ("Drama", "War")]
    assert data.users.loc[1, "city"] == "Oslo"


@pytest.mark.parametrize("file_format", ["adjacency", "sequences"])
@pytest.mark.parametrize(
    "content",
    [
        "0 11 12 13 14\n1 12\n2 14 11\n",
        " 0  11 12 13 14 \r\n\r\n1 12\r\n3\r\n2 14 11",
        "user,items\n0,11,12,13,14\n1,12,,,\n,,,,\n2,14,11,,\n",
        "0\t[11, 12, 13, 14]\n1\t[12]\n2\t[14, 11]\n",
        "0 11\n0 12\n0 13\n0 14\n1 12\n2 14\n2 11\n",
    ],
)
def test_item_lists(load_text, content, file_format):
    data = load_text(content, format=file_format)
    assert (get_rows(data), data.feedback) == (PAIRS, "binary")
    assert data.is_chronological == (file_format == "sequences")


def test_longer_line_after_pairs_keeps_its_items(load_text):
    assert get_rows(load_text("1 5\n2 6\n3 7 8\n", format="adjacency")) == [(1, 5), (2, 6), (3, 7), (3, 8)]


def test_item_lists_keep_text_ids(load_text):
    assert get_rows(load_text("ann 007 7\nbo 7\n", format="adjacency")) == [("ann", "007"), ("ann", "7"), ("bo", "7")]
    data = load_text("ann\tOld Harbour\tFog\n", format="adjacency", separator="\t")
    assert get_rows(data) == [("ann", "Old Harbour"), ("ann", "Fog")]


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("0 0 3\n0 0 0\n5 0 1.5\n", [(0, 2, 3), (2, 0, 5), (2, 2, 1.5)]),
        (",,3\n,,\n5,NA,0.0\n", [(0, 2, 3), (2, 0, 5)]),
        ("0;0;3\n0,0;2,5;0\n", [(0, 2, 3), (1, 1, 2.5)]),
        ("user,10,20\n1,4,\n2,0,3\n", RATINGS),
        (",10,20\n1,4,\n2,,3\n", RATINGS),
        ("Fog,Rain\n4,0\n0,3\n", [(0, "Fog", 4), (1, "Rain", 3)]),
        ("name,Fog,Rain\nann,4,0\nbo,0,3\n", [("ann", "Fog", 4), ("bo", "Rain", 3)]),
        ("0 " * 1500 + "4\n" + "3" + " 0" * 1500, [(0, 1500, 4), (1, 0, 3)]),
    ],
    ids=range(8),
)
def test_matrix(load_text, content, expected):
    assert get_rows(load_text(content, format="matrix")) == expected


@pytest.mark.parametrize("skip_bad", [None, True])
@pytest.mark.parametrize(
    ("content", "remedy", "expected"),
    [
        ("0 0 3 0 0 5 0 1\n2 0 0 0 0 0 0 0\n", {"format": "matrix"}, [(0, 2, 3), (0, 5, 5), (0, 7, 1), (1, 0, 2)]),
        ("0,0,3,0\n2,0,0,0\n", {"format": "matrix"}, [(0, 2, 3), (1, 0, 2)]),
        ("0 11 12 13 14\n1 12\n2 14 11\n", {"format": "adjacency"}, PAIRS),
        ("7:\n101,3,2004-10-09\n8:\n102,4,2004-10-10\n", {"format": "netflix"}, [(101, 7, 3), (102, 8, 4)]),
        ("1\t10,4\n2\t20,3\n", {"separator": "mixed"}, RATINGS),
        ("1 10\t4\n2 20\t3\n", {"separator": "mixed"}, RATINGS),
        ("1,10,4\n2;20;3\n", {"separator": "mixed"}, RATINGS),
        ("1;10;4,1400000007\n2;20;3,1400000008\n", {"separator": "mixed"}, RATINGS),
        ("user,item,rating\n1,10,4\n2\t20\t3\n", {"separator": "mixed"}, RATINGS),
        ("user,item;rating\n1,10;4\n2,20;3\n", {"separator": "mixed"}, RATINGS),
        (JSON_LINES, {"format": "jsonl"}, RATINGS),
        ("userId,10,20\n1,4,0\n2,0,3\n", {"format": "matrix"}, RATINGS),
        ("user,Alien,Heat\nann,5,\n", {"format": "matrix"}, [("ann", "Alien", 5)]),
        (",Alien,Heat\nann,5,\n", {"format": "matrix"}, [("ann", "Alien", 5)]),
        ('user,items\n1,"10,11"\n', {"format": "adjacency"}, [(1, 10), (1, 11)]),
        ("1|10:4\n2|20:3\n", {"separator": "mixed"}, RATINGS),
    ],
)
def test_error_advises_an_option_that_works(load_text, content, remedy, expected, skip_bad):
    ((name, value),) = remedy.items()
    with pytest.raises(rb.InputError, match=f"{name}={value!r}") as error_info:
        load_text(content, skip_bad=skip_bad)
    assert "skip_bad" not in str(error_info.value).rpartition("data.txt")[2]
    assert get_rows(load_text(content, **remedy)) == expected


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (CSV, {"format": "grid"}, "adjacency"),
        (CSV, {"format": "sequences"}, "header .* is that of a table"),
        ("1 10 4\n1 20 3\n", {"format": "adjacency"}, "as in a table"),
        ("ann\ta b\n", {"format": "adjacency"}, "second separator"),
        ("1 10\n", {"format": "adjacency", "user": 1}, "does not apply"),
        ("\n", {"format": "adjacency"}, "empty"),
        ("0 1 2\n0 1\n", {"format": "matrix"}, "3 cells, unlike line 2"),
        ("0 1 3\n0 x 1\n", {"format": "matrix"}, r"'x' is not a number \(line 2\)"),
        ("user,10\n1,4\nTotal,4\n", {"format": "matrix"}, "is a total"),
        (",10,20\n,4,0\n", {"format": "matrix"}, "first column is empty"),
        (CSV, {"format": "netflix"}, "not an item id"),
        (JSON_LINES + "{'user': 3}\n", {"format": "jsonl"}, "one JSON object per line"),
        (JSON_LINES + '{"user": 3\n', {"format": "jsonl"}, "line 3 is not valid JSON"),
        (JSON_LINES.replace('"', "'"), {"format": "jsonl"}, "line 1 is a Python literal"),
        (JSON_LINES.replace("4", "NaN"), {"format": "jsonl"}, "NaN and Infinity are not JSON"),
        ('{"user": {"0": 1}, "item": {"0": 2}}', {"format": "json"}, "pandas.read_json"),
        ("0,1,2\n5,0,3\n", {"format": "matrix"}, "header=1 or header=False"),
        (bz2.compress(CSV.encode()), {}, "Decompress it"),
        (gzip.compress(CSV.encode(), mtime=0)[:-10], {}, "gzip file is truncated"),
    ],
)
def test_invalid_input_names_the_cause(load_text, content, options, message):
    with pytest.raises(rb.InputError, match=message):
        load_text(content, **options)


def test_matrix_header_of_column_indices_is_not_ratings(load_text):
    content = ",".join(map(str, range(12))) + "\n" + "0," * 11 + "4\n"
    assert get_rows(load_text(content, format="matrix")) == [(0, 11, 4)]
    assert get_rows(load_text("0,1,2\n5,0,3\n", format="matrix", header=1)) == [(0, 0, 5), (0, 2, 3)]


def test_item_first_file_without_header(load_text):
    data = load_text("B00000TST1,A07MADEUPUSER,4.0,1400000007\n")
    assert (get_rows(data), data.timestamp.tolist()) == ([("A07MADEUPUSER", "B00000TST1", 4)], [1400000007])
    assert "set user=1, item=0" in load_text("10,1,4\n20,2,3\n").notes[0]
    assert get_rows(load_text("10,1,4\n20,2,3\n", user=1, item=0)) == RATINGS


@pytest.mark.parametrize(
    ("header", "row", "has_timestamps"),
    [
        ('"User-ID";"ISBN";"Book-Rating"', '"1";"10";"4"', False),
        ("userId,jokeId,rating", "1,10,4", False),
        ("userID,placeID,rating,food_rating", "1,10,4,2", False),
        ("user_id,business_id,stars,date", "1,10,4,2016-03-09", True),
        ("user_id,parent_asin,rating,timestamp", "1,10,4,1588687728923", True),
        ("rating,title,text,asin,parent_asin,user_id", "4,Nice,Works well,11,10,1", False),
        ("reviewerID,asin,overall,unixReviewTime", "1,10,4,1400000007", True),
        ("user_id,recipe_id,date,rating,review", "1,10,2003-02-17,4,Good", True),
        ("user_id,podcast_id,rating", "1,10,4", False),
    ],
)
def test_public_headers(load_text, header, row, has_timestamps):
    data = load_text(f"{header}\n{row}\n")
    assert (get_rows(data), data.timestamp is not None, data.has_titles) == ([(1, 10, 4)], has_timestamps, False)


def test_event_log_with_transaction_ids(load_text):
    data = load_text(
        "timestamp,visitorid,event,itemid,transactionid\n1433221332117,1,view,10,\n1433221333117,2,buy,20,5\n"
    )
    assert (get_rows(data), data.timestamp.tolist()) == ([(1, 10), (2, 20)], [1433221332, 1433221333])


def test_dates_in_an_id_column_are_rejected(load_text):
    content = "1,2014-04-07T10:51:09.277Z,214500001,0\n"
    with pytest.raises(rb.InputError, match="user=0, item=2, timestamp=1, rating=False"):
        load_text(content)
    assert get_rows(load_text(content, user=0, item=2, timestamp=1, rating=False)) == [(1, 214500001)]


def test_name_that_starts_with_a_quotation(load_text):
    data = load_text('user\titem\n1\t"Slim" Example Trio\n2\t"The ""Fog"" Band"\n3\tSeven 12" Mixes\n')
    assert get_rows(data) == [(1, '"Slim" Example Trio'), (2, 'The "Fog" Band'), (3, 'Seven 12" Mixes')]


@pytest.mark.parametrize(("encoding", "option"), [("utf-8", None), ("utf-8", "utf-8"), ("latin-1", None)])
@pytest.mark.parametrize(("rated_id", "item_id"), [("0012345", "0012345"), ("12345", 12345)])
def test_movietweetings_directory(tmp_path, encoding, option, rated_id, item_id):
    (tmp_path / "ratings.dat").write_text(f"1::{rated_id}::8::1400000007\n")
    (tmp_path / "movies.dat").write_text("0012345::Café Été (1931)::Drama\n0012346::Fog (1932)::\n", encoding)
    (tmp_path / "users.dat").write_text("1::139500001\n")
    data = rb.load(tmp_path, encoding=option)
    assert data.items["title"].to_dict() == {item_id: "Café Été (1931)"}
    assert data.users.loc[1].tolist() == ["139500001"]
    assert rb.load(tmp_path, include_unrated=True).n_items == 2


@pytest.mark.parametrize(
    ("content", "options"),
    [
        (CSV, {}),
        (JSON_LINES, {"format": "jsonl"}),
        ("1 2 3\n", {"format": "adjacency"}),
        ("1 2\n", {"format": "matrix"}),
    ],
)
def test_row_limit_applies_to_every_reader(load_text, monkeypatch, content, options):
    monkeypatch.setattr(delimited, "MIN_LARGE_FILE_BYTES", 0)
    monkeypatch.setitem(tables.LIMITS, "rows", 1)
    with pytest.raises(rb.InputError, match="2 rows; the limit is 1"):
        load_text(content, **options)


def test_size_limit_applies_to_decompressed_content(load_text, monkeypatch):
    monkeypatch.setitem(tables.LIMITS, "bytes", 1000)
    with pytest.raises(rb.InputError, match="decompresses to more than the limit of 1,000 bytes"):
        load_text(gzip.compress(b"1,2\n" * 1000))
