import pandas as pd
import polars as pl
import pytest

import recbook as rb
from recbook.data.loading import load_history

TITLES = ["Matrix, The (1999)", "Sabrina (1954)", "Sabrina (1995)", "1984 (1984)", "Dune"]
LETTERBOXD = (
    "Date,Name,Year,Letterboxd URI,Rating\n2024-03-01,The Matrix,1999,a,4.5\n2023-01-01,Sabrina,1954,b,0.5\n"
    "2023-06-01,1984,1985,c,3\n2023-07-01,Unknown Film,2020,d,5\n"
)
IMDB = "Const,Your Rating,Date Rated,Title,IMDb Rating,Year\ntt1,4,2024-01-02,The Matrix,8.7,1999\n"
GOODREADS = (
    "Book Id,Title,ISBN,My Rating,Average Rating,Date Read,Exclusive Shelf\n"
    '1,"Dune (Dune, #1)",,5,4.2,2024/02/01,read\n'
    "2,1984,,0,4.1,,read\n3,The Matrix,,0,3.9,,to-read\n4,Sabrina,,2,3.9,,read\n"
)


def load_films(**options):
    ratings = pd.DataFrame({"user": 1, "item": [1, 2, 3, 4, 5], "rating": [1, 2, 3, 4, 5]})
    return rb.load(ratings, items=pd.DataFrame({"item": [1, 2, 3, 4, 5], "title": TITLES}), **options)


@pytest.mark.parametrize("read", [str, pd.read_csv, pl.read_csv])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (LETTERBOXD, [(2, 1), (4, 3), (1, 4.5)]),
        (IMDB, [(1, 2)]),
        (GOODREADS, [(4, 3), (5, 5)]),
        ("Date,Name,Year,Letterboxd URI\n2024-01-01,Sabrina,1995,a\n", [(3, 5)]),
        ("Title,Score\nDune,80\n", [(5, 4)]),
    ],
)
def test_export_gives_rescaled_ratings_oldest_first(tmp_path, read, text, expected):
    (file := tmp_path / "export.csv").write_text(text)
    assert list(load_history(read(file), load_films()).items()) == expected


def test_unmatched_titles_are_logged_and_low_ratings_are_not_clicks(tmp_path, caplog):
    (file := tmp_path / "export.csv").write_text(LETTERBOXD)
    assert load_history(file, load_films(rating=False)) == {4: 1, 1: 1}
    assert "1 of the export's 4 titles" in caplog.text


@pytest.mark.parametrize("read", [str, pd.read_csv])
@pytest.mark.parametrize("text", [LETTERBOXD, IMDB, GOODREADS])
def test_load_error_for_export_names_recommend_for(tmp_path, read, text):
    (file := tmp_path / "ratings.csv").write_text(text)
    with pytest.raises(rb.InputError, match=r"recommend_for.*--like") as error:
        rb.load(read(file))
    assert "header=False" not in str(error.value)


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"x": ["Dune"]}, "Title or Name"),
        ({"title": ["Heat"]}, "empty history"),
        ({"title": ["Dune"], "rating": ["good"]}, "'good' is invalid"),
        ({"title": ["Dune"], "rating": [-3]}, "from 0 to"),
    ],
)
def test_invalid_export_error_names_cause(columns, cause):
    with pytest.raises(rb.InputError, match=cause):
        load_history(pd.DataFrame(columns), load_films())


def test_history_frame_keeps_its_ratings():
    history = load_films().build_history(pd.DataFrame({"item": [2, 1], "rating": [1, 4]}))
    assert history.rating.tolist() == [1, 4]
