"""The AI316 graded API: `uvicorn serve:app --port 5002`, or `docker compose up --build`. See docs/ai316.md."""

from recbook.ai316.graded import graded_app

app = graded_app()
