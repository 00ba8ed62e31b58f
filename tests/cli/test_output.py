import io
import sys

import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.models import Model
from recbook.cli.output import print_recommendations, show_spinner


class TerminalStream(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(scope="module")
def client(small_ratings):
    return RecClient(engine=rb.engine("popular").fit(small_ratings), llm=None, state=None)


@pytest.mark.parametrize("stream_type", [io.StringIO, TerminalStream])
def test_output_starts_with_missing_match_and_keeps_titles_as_text(client, monkeypatch, stream_type):
    result, stream = client.chat("qwzx, no comedy", 7), stream_type()
    result.items[0].title = "[red]A[/x] :smile:\x1b[2J"
    monkeypatch.setattr(sys, "stdout", stream)
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setenv("TERM", "dumb")
    print_recommendations(result, client.retriever.catalog, as_json=False)
    output = stream.getvalue()
    assert output.startswith('Nothing in the catalogue matches "qwzx"')
    assert 'Asked for: "qwzx"; no Comedy\n' in output
    assert "[red]A[/x] :smile:" in output
    assert "\x1b" not in output
    assert (max(map(len, output.splitlines())) <= 80) == stream.isatty()


@pytest.mark.parametrize("stdout_type", [io.StringIO, TerminalStream])
def test_spinner_is_shown_only_in_a_terminal(client, monkeypatch, stdout_type):
    stderr = TerminalStream()
    monkeypatch.setattr(client, "model", Model())
    monkeypatch.setattr(sys, "stdout", stdout_type())
    monkeypatch.setattr(sys, "stderr", stderr)
    monkeypatch.setenv("TERM", "xterm")
    with show_spinner(client):
        pass
    assert ("Waiting for the model" in stderr.getvalue()) == (stdout_type is TerminalStream)
