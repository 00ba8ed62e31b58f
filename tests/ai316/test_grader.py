from fastapi import FastAPI

from recbook.ai316 import grade


def test_grade_penalizes_each_missed_query(serve_app):
    api, responses = FastAPI(), iter([{"rating": 3}, {"rating": "3"}, {"score": 3}, {"rating": None}])
    api.get("/predict")(lambda: next(responses))
    result = grade(serve_app(api), runs=1, steps=4, interval=0.5, history=10)
    assert result.per_run["missed"].item() == 3 and 750 <= result.score <= 751
    assert "/train returned status 404" in repr(result)
