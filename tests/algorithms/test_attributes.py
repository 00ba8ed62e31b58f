"""The item and user columns, on synthetic data in which one column determines the preferences."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.algorithms import head_truncation
from recbook.algorithms.attributes import encode_columns, select_columns
from recbook.data.attributes import TAG_WEIGHTS, to_object_array
from recbook.data.id_map import IdMap

ITEM_COUNT, GROUP_COUNT = 240, 6
ITEM_GROUPS = np.random.default_rng(0).permutation(ITEM_COUNT) % GROUP_COUNT
COLUMNS = {
    "category": [f"studio {group}" for group in ITEM_GROUPS],
    "number": np.where(np.arange(ITEM_COUNT) % 20, 1e6 * ITEM_GROUPS + np.arange(ITEM_COUNT), np.nan),
    "boolean": ITEM_GROUPS > 2,
    "date": np.datetime64("2000-01-01") + 400 * ITEM_GROUPS + np.arange(ITEM_COUNT),
    "tags": [[f"tag {group}", f"noise {item % 7}"] for item, group in enumerate(ITEM_GROUPS)],
    "joined tags": [f"tag {group}|noise {item % 7}" for item, group in enumerate(ITEM_GROUPS)],
}


def build_item_table(column):
    return pd.DataFrame({"item": np.arange(ITEM_COUNT), "extra": COLUMNS[column]})


@pytest.fixture(scope="module")
def rating_frame():
    """Ratings that grow with the item's group. Items from 200 have none."""
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"user": rng.integers(100, size=1500), "item": rng.integers(200, size=1500)})
    frame = frame.drop_duplicates()
    return frame.assign(rating=ITEM_GROUPS[frame["item"]] + rng.normal(0, 0.5, len(frame)))


def compute_cold_item_rmse(engine):
    return np.sqrt(np.mean((engine.predict(0, range(200, ITEM_COUNT)) - ITEM_GROUPS[200:]) ** 2))


def test_select_columns_omits_identifiers_urls_and_free_text():
    rows = np.arange(100)
    columns = {
        "title": ["Same"] * 100,
        "imdbId": rows + 1000,
        "sku": [f"B{row}" for row in rows],
        "picture": [f"https://example.org/{row % 3}.png" for row in rows],
        "plot": [f"A story of {row % 3} people who go to sea and never come back" for row in rows],
        "empty": np.full(100, np.nan),
        "pages": rows + 1000,
        "author_id": rows % 20,
        "price": np.where(rows < 50, np.inf, rows % 2),
    }
    matrices = encode_columns(select_columns(IdMap("item", rows, columns)))
    assert {name: (matrix.shape[0], matrix.nnz) for name, matrix in matrices.items()} == {
        "pages": (12, 100),
        "author_id": (20, 100),
        "price": (2, 50),
    }


@pytest.mark.parametrize("kind", ["fm", "blend"])
def test_unusable_columns_do_not_change_scores(small_ratings, kind):
    urls = np.array([f"https://example.org/{item % 3}" for item in range(small_ratings.n_items)], object)
    attributes = {**small_ratings.catalogue.attributes, "url": urls, "tmdb_id": small_ratings.catalogue.ids}
    extended = replace(small_ratings, catalogue=replace(small_ratings.catalogue, attributes=attributes))
    params = {"iterations": 5} if kind == "fm" else {"trees": 3}
    actual, expected = (rb.engine(kind, **params).fit(data).recommend([1, 2]) for data in (extended, small_ratings))
    pd.testing.assert_frame_equal(actual, expected)


@pytest.mark.parametrize("column", COLUMNS)
def test_item_column_improves_fm_on_unrated_items(rating_frame, column):
    data = rb.load(rating_frame, items=build_item_table(column), include_unrated=True)
    with_column, without_column = (
        compute_cold_item_rmse(rb.engine("fm", iterations=60, factors=2, features=features).fit(data))
        for features in (None, ("implicit",))
    )
    assert with_column < 0.7 * without_column


def test_user_column_improves_fm(rating_frame):
    frame = rating_frame.rename(columns={"user": "item", "item": "user"})
    users = build_item_table("category").rename(columns={"item": "user"})
    is_test = frame.duplicated("user") & (frame["user"] < 60)
    noisy = frame.assign(rating=frame["rating"] + np.random.default_rng(2).normal(0, 1, len(frame)))[~is_test]
    test, errors = frame[is_test], []
    for table in (users, None):
        engine = rb.engine("fm", iterations=60, factors=2).fit(rb.load(noisy, users=table))
        errors.append(np.mean((engine.predict(test["user"], test["item"]) - ITEM_GROUPS[test["user"]]) ** 2))
    assert errors[0] < 0.5 * errors[1]


def test_fm_uses_columns_of_items_from_update_after_load(rating_frame, tmp_path):
    items = build_item_table("date")
    rb.engine("fm", iterations=60, factors=2).fit(rb.load(rating_frame, items=items)).save(tmp_path / "fm.engine")
    engine = rb.load_engine(tmp_path / "fm.engine")
    engine.update(rb.load(rating_frame.head(3), items=items, include_unrated=True))
    assert compute_cold_item_rmse(engine) < 0.8
    engine.update(rating_frame.head(5))
    assert engine.update_count == 1
    assert compute_cold_item_rmse(engine) < 0.8


@pytest.mark.parametrize("table", ["items", "users"])
def test_column_improves_blend_and_survives_update_and_save(table, tmp_path):
    """Each user clicks one random item, and two items of the user's group."""
    rng, user_groups = np.random.default_rng(3), np.arange(300) % GROUP_COUNT
    clicks = np.array([rng.choice(np.flatnonzero(group == ITEM_GROUPS), 3, replace=False) for group in user_groups])
    clicks[:, 0] = rng.integers(ITEM_COUNT, size=300)
    frame = pd.DataFrame({"user": np.repeat(np.arange(300), 3), "item": clicks.ravel()}).drop_duplicates()
    users = pd.DataFrame({"user": np.arange(300), "country": [f"country {group}" for group in user_groups]})
    options = {"items": build_item_table("tags")} if table == "items" else {"users": users}

    def compute_group_precision(engine):
        lists = engine.recommend(range(300))
        return np.mean(lists["item"].map(dict(enumerate(ITEM_GROUPS))) == user_groups[lists["user"]])

    plain, engine = (rb.engine("blend", trees=30).fit(rb.load(frame, **kwargs)) for kwargs in ({}, options))
    assert compute_group_precision(engine) > compute_group_precision(plain) + 0.05
    engine.save(tmp_path / "blend.engine")
    loaded = rb.load_engine(tmp_path / "blend.engine")
    pd.testing.assert_frame_equal(loaded.recommend([0, 1]), engine.recommend([0, 1]))
    assert len(loaded.recommend_for(frame["item"].head(3).tolist())) == 10
    loaded.update(pd.DataFrame({"user": [999], "item": [999]}))
    assert compute_group_precision(loaded) > compute_group_precision(plain) + 0.05


@pytest.fixture(scope="module")
def data_with_unrated_items(small_ratings):
    """The ratings of 40 users. The catalog also has the unrated items 0, 2 and 1000."""
    sample = small_ratings.sample(users=40)
    unrated = pd.DataFrame({"item": [0, 2, 1000], "title": ["New A", "New B", "New C"], "genres": "Drama"})
    items = pd.concat([sample.items.reset_index().assign(genres="Comedy"), unrated])
    return rb.load(sample.to_frame(), items=items[["item", "title", "genres"]], include_unrated=True)


@pytest.mark.parametrize("kind", rb.engines())
def test_unrated_items_are_candidates(data_with_unrated_items, kind):
    data = data_with_unrated_items
    engine, user = rb.engine(kind, **({"iterations": 5} if kind == "fm" else {})).fit(data), data.people.ids[0]
    for lists in (engine.recommend(user, n=data.n_items), engine.recommend_for(["New A"], n=data.n_items)):
        assert {2, 1000} <= set(lists["item"])
    assert np.isfinite(engine.similar_items("New A")["score"]).all()
    if engine.predicts_ratings:
        assert np.isfinite(engine.predict(user, [0, 2, 1000])).all()
    client = RecClient(engine=engine, llm=None, state=None)
    response = client.recommend(int(user), filters={"genre": "Drama"}, like=["New A"], diversity=True)
    assert {item.item_id for item in response.items} == {2, 1000}
    assert client.verify(response) == []
    assert "New B" in client.explain(int(user), "New B").text


def test_ease_omits_unrated_items_of_large_catalog_from_dense_matrix(rating_frame, monkeypatch):
    items = pd.DataFrame({"item": range(500), "title": "Untitled"})
    data = rb.load(rating_frame, items=items, include_unrated=True)
    dense = rb.engine("ease").fit(data)
    monkeypatch.setattr(head_truncation, "LARGE_ITEM_COUNT", 100)
    bounded = rb.engine("ease", most_items=None).fit(data)
    assert (len(dense.precision), len(bounded.precision)) == (500, rating_frame["item"].nunique())
    assert bounded.score_block(data.histories) == pytest.approx(dense.score_block(data.histories), abs=1e-5)


@pytest.mark.parametrize("kind", ["fm", "mf", "ials", "ease"])
def test_update_that_turns_ids_into_strings_equals_fit(rating_frame, kind):
    engine = rb.engine(kind, **({"iterations": 5} if kind == "fm" else {})).fit(rating_frame)
    engine.update(pd.DataFrame({"user": [0], "item": ["14X"], "rating": [3.5]}))
    pd.testing.assert_frame_equal(engine.recommend(1), engine.clone_unfitted().fit(engine.data).recommend(1))


def test_select_columns_omits_tag_weights():
    columns = {name: to_object_array([(1, 2), (2,)] * 10) for name in ("tags", TAG_WEIGHTS)}
    assert list(select_columns(IdMap("item", np.arange(20), columns))) == ["tags"]
