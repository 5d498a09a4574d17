"""What a release left half done goes on under this one. The samples are never regenerated."""

import re
from contextlib import closing
from pathlib import Path
from secrets import token_hex

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from sqlalchemy import make_url
from typer.testing import CliRunner

from episem_guard import Approve
from episem_guard.cli.main import app
from episem_guard.journal.sql.tables import FORMAT
from tests.compatibility.till import CARD, REFUND, Agent, Till, leave_work
from tests.journal.entries import id_of, receipts, restored, sql, verified

EDIT = {"type": "edit", "edited_action": {"args": REFUND | {"amount": 50}}}


@pytest.mark.parametrize("format", range(2, FORMAT + 1))
@pytest.mark.parametrize("host", [Till, Agent])
def test_budgets_logins_words_doubts_and_questions_outlast_an_upgrade(durable_url, host, format):
    # An agent's checkpoints are not in the sample, so they are made again.
    leave_work(host, "memory://", saver := InMemorySaver())
    go_on(host, restored(durable_url, format, "till"), saver)


def test_the_inbox_owns_up_to_the_questions_of_format_2_that_it_cannot_list(durable_url):
    def inbox():
        return CliRunner().invoke(app, ["questions", "list", "--journal", url]).output

    url = restored(durable_url, 2, "till")
    # On each host, one of five was answered.
    assert inbox().startswith("8 calls that release 0.2 paused may still wait")
    assert "8 calls that release 0.2 paused" in receipts(url, "report").stdout
    with closing(Till(url)) as till:
        till.resume("inbox", "1", "refund", REFUND)
        till.resume("approve", "1", "refund", REFUND, {"type": "approve"})
    assert inbox().startswith("6 calls")
    assert "Till-inbox" in inbox() and CARD not in inbox()


def test_a_worker_needs_only_the_rights_that_the_manual_lists(postgres_url):
    manual = (Path(__file__).parents[2] / "docs" / "journal.md").read_text(encoding="utf-8")
    url, role = restored(postgres_url, 2, "till"), f"worker_{token_hex(8)}"
    assert receipts(url, "upgrade", "--yes").exit_code == 0
    [(schema,)] = sql(url, "SELECT current_schema()")
    grants = [f"USAGE ON SCHEMA {schema}", f"SELECT, INSERT ON ALL TABLES IN SCHEMA {schema}"]
    for right, tables in re.findall(r"^\| `(UPDATE|DELETE)` \| (.*) \|$", manual, re.MULTILINE):
        grants.append(f"{right} ON {tables.replace('`', '')}")
    create = f"CREATE ROLE {role} LOGIN PASSWORD '{role}'"
    sql(url, create, *(f"GRANT {grant} TO {role}" for grant in grants))
    try:
        limited = make_url(url).set(username=role, password=role)
        go_on(Till, limited.render_as_string(hide_password=False), None)
    finally:
        sql(url, f"DROP OWNED BY {role}", f"DROP ROLE {role}")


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
