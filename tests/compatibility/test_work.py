"""What a release left half done goes on under this one. The samples are never regenerated."""

from contextlib import closing

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from episem_guard import Approve
from tests.compatibility.till import CARD, REFUND, Agent, Till, leave_work
from tests.journal.entries import id_of, receipts, restored, sql, verified

EDIT = {"type": "edit", "edited_action": {"args": REFUND | {"amount": 50}}}


@pytest.mark.parametrize("format", [2, 3])
@pytest.mark.parametrize("host", [Till, Agent])
def test_budgets_logins_words_doubts_and_questions_outlast_an_upgrade(durable_url, host, format):
    # An agent's checkpoints are not in the sample, so they are made again.
    leave_work(host, "memory://", saver := InMemorySaver())
    go_on(host, restored(durable_url, format, "till"), saver)


def go_on(host, url, saver):
    before = verified(url)
    with closing(host(url, saver)) as till:
        assert "may" in till.resume("doubt", "1", "pay", {"amount": 13})
        assert "budget" in till.call("over", "1", "pay", {"amount": 35})
        doubt = id_of(url, till.thread("doubt"))
        assert receipts(url, "settle", doubt, "--did-not-run", "--note", "No.").exit_code == 0
        assert till.call("within", "1", "pay", {"amount": 47}) == "paid"

        till.call("login", "2", "log_in", {"name": "u_2"})
        assert "own" in till.call("login", "3", "close", {"user": "u_2"})
        assert till.call("login", "4", "close", {"user": "u_1"}) == "closed"

        assert till.call("yes", "2", "cancel", {"order": "A-2"}) == "cancelled"
        assert "used up" in till.call("spent", "2", "cancel", {"order": "A-3"})

        def resume(thread, answer=None):
            return till.resume(thread, "1", "refund", REFUND, answer)

        assert resume("done") == resume("approve", {"type": "approve"}) == "refunded"
        assert "rejected" in resume("reject", {"type": "reject"})
        assert "refunded" in resume("edit", EDIT)
        assert "waiting" in resume("inbox")
        (question,) = till.guard.questions(till.thread("inbox"))
        assert (question.tool, question.args) == ("refund", REFUND)
        till.guard.answer(question.id, Approve())
        assert resume("inbox") == "refunded"
        assert till.ran == [47, "u_1", "A-2", 900, 50, 900]
        assert not any(q.thread_id.startswith(till.thread("")) for q in till.guard.questions())
    asked = sql(url, "SELECT body FROM episem_events WHERE kind = 'asked'")
    assert not [body for (body,) in asked if CARD in body and till.thread("") in body]
    assert verified(url).underived == before.underived == 0
    assert receipts(url, "verify", "--expect-head", before.head).exit_code == 0
