"""The process that trains the graded API's model: `python -m recbook.ai316.api.trainer DIRECTORY`.

Parsing a long history holds the GIL for longer than a prediction may take, and a thread cannot be stopped at a
deadline. A separate process solves both.
"""

import json
import sys
from pathlib import Path

from recbook.ai316.api.request_parsing import parse_fields, parse_train_request
from recbook.errors import InputError

BODY_FILE, REQUEST_FILE, MODEL_FILE, REPORT_FILE = "body", "request.json", "model.zip", "report.json"
FALLBACK_ONLY_FILE = "fallback-only"  # It exists if `engine_worker` fits the final model.


def train_model(directory: Path) -> None:
    """Read the request in `directory`, and write the fallback model, the final model and a report there."""
    try:
        request = json.loads((directory / REQUEST_FILE).read_bytes())
        history = parse_train_request(parse_fields(body=(directory / BODY_FILE).read_bytes(), **request))
        # Imported after parsing, so that an invalid request is refused without loading numba.
        from recbook.ai316.api.model import build_ratings, fit_engines, save_model

        for engine in fit_engines(build_ratings(history)):
            save_model(engine, directory / MODEL_FILE)
            if (directory / FALLBACK_ONLY_FILE).exists():
                break
        report: dict[str, object] = {"status": 200}
    except InputError as error:
        report = {"status": getattr(error, "status_code", 400), "detail": str(error)}
    temporary_path = directory / "report.partial"
    temporary_path.write_text(json.dumps(report))
    temporary_path.replace(directory / REPORT_FILE)


if __name__ == "__main__":
    train_model(Path(sys.argv[1]))
