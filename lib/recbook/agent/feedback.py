"""Read a feedback file: JSON Lines with the fields "user_id", "item_id" and "liked"."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path
from typing import TYPE_CHECKING

from pydantic import BaseModel, StrictBool, StrictInt, StrictStr, ValidationError

from recbook.agent.schemas import BadLine, Id, Ingested
from recbook.data.ratings import Ratings
from recbook.errors import InputError

if TYPE_CHECKING:
    from recbook.agent.preferences.store import PreferenceStore

FEEDBACK_FILE = "feedback.jsonl"
MAX_ID_LENGTH = 200


class FeedbackLine(BaseModel):
    user_id: StrictInt | StrictStr
    item_id: StrictInt | StrictStr
    liked: StrictBool


def parse_user_id(data: Ratings, raw_id: object) -> Id:
    """Convert `raw_id` to the type of the data's user ids. It need not be a known id."""
    user_id = data.people.canonicalize(raw_id)
    if user_id is None or not 0 < len(str(user_id)) <= MAX_ID_LENGTH or not str(user_id).isprintable():
        raise InputError(
            f"user_id must be a user's id like {data.people.ids.item(0)!r}, of 1 to {MAX_ID_LENGTH} printable "
            f"characters; got {raw_id!r:.60}."
        )
    return user_id


def ingest_feedback_file(path: Path, data: Ratings, store: PreferenceStore, allow_new: bool = True) -> Ingested:
    feedback, bad_lines, _ = _parse_file(path, data)
    added_count = store.ingest_feedback(path.name, feedback, allow_new) if feedback else 0
    return Ingested(added=added_count, known=sum(map(len, feedback.values())) - added_count, bad_lines=bad_lines)


def matches_catalog(path: Path, data: Ratings) -> bool:
    """Return whether at least half of the file's well-formed lines have ids that are valid in `data`."""
    feedback, _, unknown_count = _parse_file(path, data)
    return unknown_count <= sum(map(len, feedback.values()))


def _parse_file(path: Path, data: Ratings) -> tuple[dict[tuple[Id, Id], list[bool]], list[BadLine], int]:
    """Return the values of `liked` by (user, item), the bad lines, and how many of those have an invalid id."""
    try:
        content = path.read_bytes()
    except (OSError, ValueError) as error:
        raise InputError(f"Can't read the feedback file {path.name!r}: {getattr(error, 'strerror', error)}.") from error
    feedback, bad_lines = defaultdict[tuple[Id, Id], list[bool]](list), []
    unknown_count = 0
    for line_number, text in enumerate(content.removeprefix(b"\xef\xbb\xbf").splitlines(), start=1):
        if not text.strip():
            continue
        try:
            line = FeedbackLine.model_validate_json(text)
            user_id = parse_user_id(data, line.user_id)
            item_id = data.catalogue.ids.item(data.catalogue.rows([line.item_id])[0])
        except ValidationError as error:
            detail = error.errors()[0]
            problem = ": ".join([*map(str, detail["loc"][:1]), detail["msg"]])
            bad_lines.append(BadLine(line=line_number, problem=problem))
        except InputError as error:
            bad_lines.append(BadLine(line=line_number, problem=str(error)[:300]))
            unknown_count += 1
        else:
            feedback[user_id, item_id].append(line.liked)
    return feedback, bad_lines, unknown_count
