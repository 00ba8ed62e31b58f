import csv

import pandas as pd
import pytest

import recbook as rb

COMMENTS = ['"great', "fine", "", 'on 12"', "dull"]


def write_table(path, columns, separator):
    rows = [list(columns), *zip(*columns.values(), strict=True)]
    path.write_text("".join(separator.join(map(str, row)) + "\n" for row in rows))
    return path


@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|", "::"])
@pytest.mark.parametrize(
    "layout", ["user item rating comment", "comment user item rating", "user comment item rating", "user item comment"]
)
@pytest.mark.parametrize("ids", [range(1, 6), "abcde"])
def test_stray_quotes_never_merge_rows(tmp_path, separator, layout, ids):
    columns = {"user": ids, "item": ids, "rating": range(1, 6), "comment": COMMENTS}
    path = write_table(tmp_path / "reviews.csv", {name: columns[name] for name in layout.split()}, separator)
    with pytest.raises(rb.InputError, match=r"Line 2 opens a quote that closes on line 5.*multiline=False"):
        rb.load(path)
    assert rb.load(path, multiline=False).to_frame()["user"].tolist() == list(ids)


@pytest.mark.parametrize("rows", ['1,1,5,"great, really\n2,2,4,well, on 12"\n', '1,1,5,"great\n2,2,4\n\n3,3,1,12"\n'])
def test_stray_quotes_detected_in_ragged_rows(tmp_path, rows):
    (tmp_path / "reviews.csv").write_text("user,item,rating,comment\n" + rows)
    with pytest.raises(rb.InputError, match="Line 2 opens a quote"):
        rb.load(tmp_path / "reviews.csv")


@pytest.mark.parametrize("separator", [",", "\t"])
def test_stray_quotes_never_merge_items(tmp_path, separator):
    titles = ['"Heroes', "Low", 'Blue Monday 12"']
    path = write_table(tmp_path / "records.csv", {"id": [1, 2, 3], "title": titles}, separator)
    frame = pd.DataFrame({"user": 1, "item": [1, 2, 3]})
    with pytest.raises(rb.InputError, match=r"Line 2 opens a quote.*item_options"):
        rb.load(frame, items=path)
    assert rb.load(frame, items=path, item_options={"multiline": False}).items["title"].tolist() == titles


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("layout", ["user item rating comment", "comment user item rating", "user item comment"])
@pytest.mark.parametrize("ids", [[1, 2, 3], ["a", "b", "c"]])
def test_valid_multiline_fields_load(tmp_path, separator, layout, ids):
    comments = ['Long, slow, odd, and "great".\n\nStill, all in all, yes, good\n1, maybe 2, stars', "a\nb\n", "short"]
    frame = pd.DataFrame({"user": ids, "item": ids, "rating": [5, 4, 3], "comment": comments})
    frame[layout.split()].to_csv(tmp_path / "reviews.csv", sep=separator, index=False, quoting=csv.QUOTE_MINIMAL)
    assert rb.load(tmp_path / "reviews.csv").to_frame()["user"].tolist() == ids


def test_multiline_option_accepts_field_that_resembles_rows(tmp_path):
    (tmp_path / "reviews.csv").write_text('user,item,rating,comment\n1,1,5,"my log:\n2,2,4,x"\n3,3,2,\n')
    assert rb.load(tmp_path / "reviews.csv", multiline=True).rating.tolist() == [5, 2]
