import subprocess
import sys


def test_schemas_import_without_numba():
    code = "import sys, recbook.agent.schemas; sys.exit('numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_html_repr_escapes_text(client):
    response = client.recommend(1, k=2)
    response.items[0].title, response.notes = "<script>", ["a < b"]
    html = response._repr_html_()
    assert (html.count("<li>"), "&lt;script&gt;" in html, "a &lt; b" in html) == (2, True, True)
    explanation = client.explain(1, response.items[0].item_id).model_copy(update={"text": "R&B"})
    assert explanation._repr_html_() == "<p>R&amp;B</p>"
