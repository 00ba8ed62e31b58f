import numpy as np
import pandas as pd
import polars as pl
import pytest

import recbook as rb
from recbook.data.readers.options import parse_options

RATINGS = pd.DataFrame({"user": [1, 1, 2, 2, 3], "item": [10, 20, 10, 30, 20], "rating": [5, 3, 4, 2, 1]})
COLUMNS = {
    "price": [9.5, np.nan, 3.0, 1.25],
    "pages": [100, 200, 300, 400],
    "in_stock": [True, False, True, False],
    "added": pd.to_datetime(["2024-01-31", None, "1999-12-31", "2001-02-03"]).as_unit("us"),
    "code": ["02134", "10001", None, "00501"],
    "country": ["NA", "FR", "FR", "US"],
}
ITEMS = pd.DataFrame({"item": [10, 20, 30, 15], "title": list("ABCD"), **COLUMNS})
USERS = pd.DataFrame({"user": [1, 2, 3, 4], **COLUMNS})


def convert_source(frame, kind, path):
    if kind in ("pandas", "polars"):
        return frame if kind == "pandas" else pl.from_pandas(frame)
    if kind == "parquet":
        frame.to_parquet(path := path.with_suffix(".parquet"))
    elif kind == "csv":
        frame.to_csv(path, index=False)
    else:
        frame.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y")
    return path


def assert_columns_equal(actual, table):
    expected = table.set_index(table.columns[0]).loc[actual.index, list(COLUMNS)]
    pd.testing.assert_frame_equal(actual[list(COLUMNS)], expected)


@pytest.mark.parametrize("kind", ["pandas", "polars", "parquet", "csv", "european csv"])
def test_every_column_is_kept_with_its_type(tmp_path, kind):
    items, users = convert_source(ITEMS, kind, tmp_path / "i.csv"), convert_source(USERS, kind, tmp_path / "u.csv")
    data = rb.load(RATINGS, items=items, users=users)
    assert list(data.items) == ["title", "year", "genres", *COLUMNS]
    assert list(data.users) == list(COLUMNS)
    assert data.shape == (3, 3)
    assert_columns_equal(data.items, ITEMS)
    assert_columns_equal(data.users, USERS)


def test_columns_survive_sample_update_and_save(tmp_path):
    items = ITEMS.assign(tags=[["a", "b"], ["c", "d"], ["e", "f"], ["g", "h"]])
    data = rb.load(RATINGS, items=items, users=USERS)
    assert_columns_equal(data.sample(items=2).items, ITEMS)
    assert_columns_equal(data.take(np.array([0])).users, USERS)
    engine = rb.engine("popular").fit(data)
    engine.update(rb.load(pd.DataFrame({"user": [4], "item": [15], "rating": [4]}), items=items, users=USERS))
    engine.save(tmp_path / "engine.rb")
    loaded = rb.load_engine(tmp_path / "engine.rb").data
    assert loaded.items["tags"].tolist() == [("a", "b"), ("g", "h"), ("c", "d"), ("e", "f")]
    assert_columns_equal(loaded.items, ITEMS)
    assert_columns_equal(loaded.users, USERS)


def test_new_id_without_a_row_has_missing_values():
    data = rb.load(RATINGS, items=ITEMS.assign(barcode=2**60 + 1))
    items = data.merge(rb.load(pd.DataFrame({"user": [1], "item": [5], "rating": [4]}))).items
    assert items.loc[5].drop("genres").isna().all()
    assert items.loc[30, ["pages", "in_stock", "barcode"]].tolist() == [300, 1, str(2**60 + 1)]


def test_update_fills_in_attributes_of_known_ids():
    merged = rb.load(RATINGS).merge(rb.load(RATINGS, users=USERS))
    assert_columns_equal(merged.users, USERS)


def test_role_column_is_also_kept_under_its_own_name(tmp_path):
    (file := tmp_path / "i.csv").write_text(
        "id,name,category,release_date,size,size\n10,A,x,1999-03-31,N/A,1\n20,B,y,,2,3\n"
    )
    item = rb.load(RATINGS, items=file).items.loc[10].dropna().to_dict()
    assert item == {
        "title": "A", "year": 1999, "genres": ("x",), "name": "A", "category": "x",
        "release_date": pd.Timestamp("1999-03-31"), "size_5": 1,
    }  # fmt: skip


@pytest.mark.parametrize("unrated_id", [15, "15X"])
def test_unrated_items_are_candidates(unrated_id):
    clicks = pd.DataFrame({"user": [1, 1, 1, 2], "item": [10, 20, 20, 30]})
    data = rb.load(clicks, items=ITEMS.assign(item=[10, 20, 30, unrated_id]), include_unrated=True)
    assert data.items["title"].tolist() == list("ADBC")
    assert data.item_counts.tolist() == [1, 0, 1, 1]
    assert data.includes_unrated and data.events.includes_unrated and not rb.load(clicks).includes_unrated
    assert data.events.to_frame()["item"].astype(int).tolist() == [10, 20, 20, 30]
    assert unrated_id in rb.engine("popular").fit(data).recommend(1)["item"].tolist()


def test_movielens_item_file_gives_unrated_items(tmp_path):
    (tmp_path / "ratings.dat").write_text("1::2::5::978300760\n")
    (tmp_path / "movies.dat").write_text("1::Up (2009)::Comedy\n2::Heat (1995)::Crime\n")
    data = rb.load(tmp_path, include_unrated=True)
    assert (data.items["year"].tolist(), data.to_frame()["item"].tolist()) == ([2009, 1995], [2])


def test_padded_id_does_not_replace_exact_id():
    items = pd.DataFrame({"item": ["10", "010", "020"], "title": list("ABC")})
    assert rb.load(RATINGS, items=items).catalogue.attributes["title"] == ["A", "C", None]
    data = rb.load(RATINGS, items=items, include_unrated=True)
    assert data.items["title"].dropna().to_dict() == {"010": "B", "10": "A", "20": "C"}


def test_user_options_select_the_id_column():
    options = parse_options("users.user=member")
    assert rb.load(RATINGS, users=USERS.rename(columns={"user": "member"}), **options).users["pages"][2] == 200


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"include_unrated": True}, "needs an item table"),
        ({"include_unrated": "yes"}, "True or False"),
        ({"users": "absent.csv"}, "users= must be"),
        ({"users": USERS.drop(columns="user")}, "user=.*user_options="),
        ({"users": USERS.assign(user=99)}, "None of the user table's ids"),
        ({"user_options": {"user": "id"}}, "no user table"),
        ({"users": USERS, "user_options": {"sheet": "A"}}, "is a frame"),
    ],
)
def test_invalid_table_error_names_cause(options, cause):
    with pytest.raises(rb.InputError, match=cause):
        rb.load(RATINGS, **options)


@pytest.mark.parametrize("kind", ["item-mean", "ials"])
def test_update_with_text_ids_keeps_the_integer_ids(kind):
    engine = rb.engine(kind).fit(rb.load(RATINGS.assign(item=[9, 10, 9, 100, 10]), users=USERS))
    engine.update(pd.DataFrame({"user": ["02"], "item": ["14X"], "rating": [5]}))
    assert engine.data.users["pages"].dropna().to_dict() == {"1": 100, "2": 200, "3": 300}
    assert sorted(engine.recommend(1)["item"]) == ["100", "14X"]


def test_ambiguous_column_is_text_until_an_option_settles_it(tmp_path):
    (file := tmp_path / "u.csv").write_text('user,income,joined\n1,"1,200",01/02/2024\n2,900,03/02/2024\n')
    data = rb.load(RATINGS, users=file)
    assert data.users.loc[1].tolist() == ["1,200", "01/02/2024"]
    assert all(option in " ".join(data.notes) for option in ("decimal=", "dayfirst="))
    data = rb.load(RATINGS, users=file, user_options={"decimal": ".", "dayfirst": True})
    assert data.users.loc[1].tolist() == [1200, pd.Timestamp("2024-02-01")]


def test_unit_and_total_rows_are_not_items(tmp_path):
    (file := tmp_path / "i.csv").write_text("item,pages\n,count\n10,1\n20,2\n30,3\nTotal,6\n")
    data = rb.load(RATINGS, items=file, include_unrated=True)
    assert data.items["pages"].to_dict() == {10: 1, 20: 2, 30: 3}
    assert "no id: 2 (lines 2, 6)" in data.notes[0]
