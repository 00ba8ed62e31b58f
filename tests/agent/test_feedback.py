import json

import pytest

from recbook.agent import RecClient


def test_feedback_is_read_once_and_bad_lines_are_numbered(ease, tmp_path):
    def format_line(item, liked):
        return json.dumps({"user_id": 1, "item_id": item, "liked": liked})

    lines = [
        format_line(1, True),
        "{oops",
        format_line(1, False),
        "",
        format_line(2, True),
        format_line(3, "no"),
        format_line(1, True),
    ]
    (tmp_path / "feedback.jsonl").write_text("\n".join(lines))
    with pytest.warns(UserWarning, match="line 2"):
        client = RecClient(engine=ease, llm=None, state=tmp_path)
    assert list(client.get_preferences(1).preferences) == ["loved"]
    client.feedback(1, 1, liked=False)
    result = client.ingest_feedback()
    assert (result.added, result.known, [bad_line.line for bad_line in result.bad_lines]) == (0, 3, [2, 5, 6])
    assert list(client.get_preferences(1).preferences) == ["disliked"]


@pytest.mark.parametrize(
    "versions", [[["yes", False], [True, False]], [[False], [True], [False]], [[False, True], [True, False]]]
)
def test_edited_feedback_file_applies_its_last_value(client, tmp_path, versions):
    path = tmp_path / "export.jsonl"
    for likes in versions:
        lines = [json.dumps({"user_id": 1, "item_id": 3, "liked": liked}) for liked in likes]
        path.write_text("\n".join(lines))
        assert client.ingest_feedback(path).added
    assert list(client.get_preferences(1).preferences) == ["disliked"]
    client.feedback(1, 3, liked=True)
    assert client.ingest_feedback(path).added == 0
    assert list(client.get_preferences(1).preferences) == ["loved"]
