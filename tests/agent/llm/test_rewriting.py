import json

import pandas as pd
import pytest

import recbook as rb
from recbook.agent import RecClient
from recbook.agent.models import Model, ModelFailure

ITEM_COUNT = 24


class RewritingModel(Model):
    def __init__(self, response):
        self.response, self.prompts = response, []

    def ask(self, prompt):
        self.prompts.append(prompt)
        if isinstance(self.response, Exception):
            raise self.response
        return self.response if isinstance(self.response, str) else json.dumps(self.response)


@pytest.fixture(scope="module")
def engine():
    """Synthetic items, in descending order of popularity. Items 12 to 17 are about pirates."""
    ids = range(ITEM_COUNT)
    items = pd.DataFrame(
        {
            "item": ids,
            "title": [f"Volume {chr(65 + item) * 3}" for item in ids],
            "year": [1970 + item for item in ids],
            "genres": [["Horror", "Drama", "Comedy"][item % 3] for item in ids],
            "tags": [["gardens", "trains", "pirates", "chess"][item // 6] for item in ids],
        }
    )
    pairs = [(user, item) for item in ids for user in range(ITEM_COUNT - item)]
    return rb.engine("popular").fit(rb.load(pd.DataFrame(pairs, columns=["user", "item"]), items=items))


@pytest.fixture
def run_chat(engine):
    def send_message(message, response=None, user_id=None, k=3, **fields):
        model = RewritingModel(response or {"english": "", "keywords": [], "titles": []} | fields)
        client = RecClient(engine=engine, llm=model, state=None)
        answer = client.chat(message, user_id, k, reflect=True)
        assert client.verify(answer) == []
        return answer, [item.item_id for item in answer.items], model.prompts

    return send_message


def test_translation_supplies_terms_and_constraints_in_one_call(run_chat):
    answer, ids, prompts = run_chat("kalozokrol szolo", english="10 films about pirates after 1982, no comedy")
    assert (sorted(ids), answer.match, answer.source, len(prompts)) == ([13, 15, 16], "full", "model", 1)
    assert 'replaced "kalozokrol", "szolo" with: a search for pirates; no Comedy; from 1983.' in answer.notes[0]


def test_model_is_not_called_when_retrieval_fills_the_list(run_chat):
    answer, _, prompts = run_chat("pirates")
    assert (answer.match, answer.source, prompts) == ("full", "popularity", [])


def test_keywords_are_used_only_if_the_translation_adds_nothing(run_chat):
    assert run_chat("qwzx", english="buccaneers", keywords=["pirates", "zzqq"])[0].plan.terms == ["pirates"]
    assert run_chat("qwzx", english="trains", keywords=["pirates"])[0].plan.terms == ["trains"]


def test_new_subject_replaces_earlier_terms_and_follow_up_makes_no_call(engine):
    model = RewritingModel({"english": "pirates", "keywords": [], "titles": []})
    client = RecClient(engine=engine, llm=model, state=None)
    plans = [client.chat(message, 23, k=2).plan for message in ("trains", "kalozokrol", "10 more")]
    assert ([plan.terms for plan in plans], len(model.prompts)) == ([["trains"], ["pirates"], ["pirates"]], 1)
    client.chat("10 about chess", 23)  # Only six items match.
    assert len(model.prompts) == 2


def test_model_cannot_override_parsed_constraints(run_chat):
    message = "2 qwzx dramas from the 80s, no horror, no chess"
    answer, _, _ = run_chat(message, english="20 horror films about chess from the 70s, no drama", keywords=["chess"])
    assert answer.plan == run_chat(message)[0].plan
    assert (answer.plan.k, answer.plan.genres, answer.plan.exclude_terms) == (2, [["Drama"]], ["chess"])


def test_added_constraints_never_shorten_the_list(run_chat):
    assert run_chat("qwzx", english="from 1950")[1] == [0, 1, 2]


def test_titles_are_looked_up_and_must_be_eligible(run_chat):
    titles = ["An Invented Title", "volume www", "Volume VVV", "Volume EEE", 7]  # Horror, and rated, are ineligible.
    answer, ids, _ = run_chat("qwzx, no horror", user_id=18, english="qwzx", titles=titles)
    assert (answer.plan.proposed_items, ids[0]) == ([22], 22)
    assert answer.items[0].reason.startswith("Proposed by the model")
    assert answer.match == "none"


def test_word_that_the_translation_repeats_stays_unmatched(run_chat):
    answer, _, _ = run_chat("Qwzx kalozokrol", english="Qwzx pirates")
    assert answer.match == "partial"
    assert 'Nothing in the catalogue matches "qwzx"' in answer.notes[0]


@pytest.mark.parametrize("response", [ModelFailure("no connection"), '{"english": "pir', '{"english": 5}', "[]"])
def test_failed_rewrite_is_reported_without_a_second_call(run_chat, response):
    answer, ids, prompts = run_chat("qwzx", response)
    assert (ids, answer.source, answer.match, len(prompts)) == ([0, 1, 2], "fallback", "none", 1)
    assert "did not rewrite" in answer.trace.fallbacks[0]
