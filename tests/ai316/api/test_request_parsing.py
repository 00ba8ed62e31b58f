import json

import numpy as np
import pytest

import recbook as rb
from recbook.ai316 import Environment
from recbook.ai316.api import request_parsing
from recbook.ai316.api.request_parsing import History, TooLargeError, parse_fields, parse_train_request

VALID_BODY = {"nb_users": 2, "nb_items": 3, "user_history": [0, 1], "item_history": [2, 0], "rating_history": [5, 1]}


@pytest.mark.parametrize(
    ("query", "body", "is_form"),
    [
        ("", json.dumps(VALID_BODY), False),
        ("", json.dumps(VALID_BODY), True),
        ("user_history=0&user_history=1&item_history=2&item_history=0&rating_history=5&rating_history=1", "", False),
        ("nb_users=2&user_history=[0,+1]&item_history=2,0", "rating_history=5.0,1", True),
    ],
)
def test_parser_accepts_every_encoding(query, body, is_form):
    assert parse_train_request(parse_fields(query, body.encode(), is_form)) == History([0, 1], [2, 0], [5, 1])


@pytest.mark.parametrize(
    ("overrides", "expected_message"),
    [
        ({"user_history": [0]}, "equal lengths"),
        ({"user_history": [0, 2]}, r"user_history\[1\] must be an integer from 0 to 1"),
        ({"item_history": [-1, 0]}, r"item_history\[0\]"),
        ({"item_history": [0.5, 0]}, r"item_history\[0\]"),
        ({"user_history": None}, "user_history must be a list"),
        ({"nb_users": "many"}, "nb_users"),
        ({"engine": "mf"}, "Unknown field 'engine'"),
        ({"variables_history": [[1.0]]}, "one for each rating"),
        ({"variables_history": [[1.0], [1.0, 2.0]]}, "equal lengths"),
        ({"variables_history": [[1.0], ["x"]]}, r"variables_history\[1\]\[0\]"),
        ({"nb_items": 10**12}, "at most 200,000"),
        ({name: [] for name in VALID_BODY if name.endswith("history")}, "empty"),
        *(({"rating_history": [5, value]}, r"rating_history\[1\]") for value in (None, np.nan, np.inf, "x", True, [1])),
    ],
)
def test_parser_error_names_invalid_field(overrides, expected_message):
    with pytest.raises(rb.InputError, match=expected_message):
        parse_train_request(parse_fields("", json.dumps(VALID_BODY | overrides).encode(), False))


@pytest.mark.parametrize("env", [1, 2])
def test_parser_accepts_whole_reset_response(env):
    response = Environment(env, 0, history=20).reset()
    history = parse_train_request(response | {"user_id": "token"})
    assert (history.ratings, history.variables) == (response["rating_history"], response.get("variables_history"))


def test_parser_refuses_too_many_ratings(monkeypatch):
    monkeypatch.setattr(request_parsing, "MAX_RATING_COUNT", 1)
    with pytest.raises(TooLargeError):
        parse_train_request(VALID_BODY)
