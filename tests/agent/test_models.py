import pytest

from recbook.agent.models import redact_urls, resolve_settings
from recbook.errors import InputError

URL, OTHER_URL = "http://127.0.0.1:1/v1", "http://127.0.0.1:2/v1"


@pytest.fixture(autouse=True)
def clear_settings(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in ("URL", "KEY", "MODEL"):
        monkeypatch.delenv(f"RECBOOK_LLM_{part}", raising=False)


@pytest.mark.parametrize(
    ("llm", "environment", "dotenv", "expected"),
    [
        ("env", {"URL": URL, "KEY": "exported"}, {"URL": OTHER_URL, "KEY": "file"}, "exported"),
        ("env", {"KEY": "exported"}, {"URL": URL}, ""),
        ("env", {"KEY": "exported"}, {"URL": URL, "KEY": "file"}, "file"),
        ("env", {"URL": URL}, {"KEY": "file"}, ""),
        ("env", {"URL": URL}, {"URL": OTHER_URL, "KEY": "file"}, ""),
        ("env", {"KEY": "exported"}, {"URL": URL, "KEY": "${RECBOOK_LLM_KEY}"}, "${RECBOOK_LLM_KEY}"),
        (URL, {"KEY": "exported"}, {"KEY": "file"}, ""),
        (URL, {"URL": OTHER_URL, "KEY": "exported"}, {"URL": URL}, ""),
        (URL, {"URL": URL + "/", "KEY": "exported"}, {}, "exported"),
    ],
)
def test_key_applies_only_to_url_of_its_source(tmp_path, monkeypatch, llm, environment, dotenv, expected):
    for part, value in environment.items():
        monkeypatch.setenv(f"RECBOOK_LLM_{part}", value)
    (tmp_path / ".env").write_text("".join(f"RECBOOK_LLM_{part}={value}\n" for part, value in dotenv.items()))
    settings = resolve_settings(llm)
    assert (settings["RECBOOK_LLM_URL"], settings["RECBOOK_LLM_KEY"]) == (URL, expected)


def test_dotenv_in_another_encoding_is_an_input_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / ".env").write_text("RECBOOK_LLM_KEY=secret-key\n", "utf-16")
    with pytest.raises(InputError, match="UTF-8"):
        resolve_settings("env")


def test_redact_urls_removes_whole_userinfo():
    assert redact_urls("at http://me:p@ss/word@127.0.0.1/v1 now") == "at http://***@127.0.0.1/v1 now"
