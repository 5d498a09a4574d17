"""The reviewers' commands, on a real guard's journal."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from typer.testing import CliRunner

from episem_guard import Guard, Policy
from episem_guard.audit.verdicts import objections
from episem_guard.cli.main import app
from episem_guard.policy.compile import compile_policy
from tests.journal.entries import dump, listed, receipts, restored, verified

CARD, IBAN = "4111222233334444", "DE44500105175407324931"
TEXT = """\
version: 2
name: refunds
caller: context.user
facts:
  account:
    sensitive: true
    schema: {type: string}
    from: [{tool: get_account, value: result.iban}]
commits:
  refund:
    sensitive: [card]
    rules: {own: args.to == account()}
    confirm:
      - {by: user, when: args.amount > 1000, message: Refund it?}
      - {message: Is this refund in order?, expires: 1h}
      - {when: args.amount > 1000, message: It is large.}
"""


class Desk:
    def __init__(self, url, **options):
        self.url, self.refunded = url, []

        def get_account() -> dict:
            return {"iban": IBAN}

        def refund(amount: int, to: str, card: str, memo: str = "") -> str:
            self.refunded.append(amount)
            return "Refunded."

        self.guard = Guard(Policy.parse(TEXT), [get_account, refund], journal=url, **options)

    def chat(self, user="u_1"):
        return self.guard.conversation(f"chat-{user}", context={"user": user})

    def refund(self, amount=900, user="u_1", **args):
        args |= {"amount": amount, "to": IBAN, "card": CARD}
        return self.chat(user).call("refund", args, call_id=f"c{amount}")

    def run(self, *arguments):
        command = ["questions", *arguments, "--journal", self.url]
        return CliRunner().invoke(app, command, catch_exceptions=False)

    def open(self, *options):
        return list(map(json.loads, self.run("list", "--json", *options).stdout.splitlines()))


def test_a_reviewer_approves_from_a_terminal(durable_url):
    desk = Desk(durable_url)
    assert desk.refund().status == "paused"
    [question] = desk.open()
    assert (question["tool"], question["caller"], question["call_id"]) == ("refund", "u_1", "c900")
    assert question["id"] in desk.run("list").stdout
    assert "Is this refund in order?" in desk.run("show", question["id"]).stdout
    assert desk.run("approve", question["id"], "--by", "finance").exit_code == 0
    assert (desk.open(), desk.run("list").stderr) == ([], "No question is open.\n")
    assert Desk(durable_url).refund().status == "ran"
    shown = receipts(durable_url, "show", listed(durable_url)[0]["id"]).stdout
    assert "Is this refund in order?" in shown
    assert "approved by finance" in shown
    assert verified(durable_url).underived == 0


def test_a_rejection_tells_the_model_why(sqlite_url):
    desk = Desk(sqlite_url)
    name = desk.refund().question_id
    result = desk.run("reject", name, "--by", "finance", "--note", "Too late.", "--json")
    assert json.loads(result.stdout) == {"id": name, "status": "reject", "reviewer": "finance"}
    assert json.loads(desk.run("show", name, "--json").stdout)["note"] == "Too late."
    assert "Too late." in desk.refund().message
    assert desk.refunded == []


def test_an_answer_that_is_refused_changes_nothing(durable_url):
    desk = Desk(durable_url)
    name, answered = desk.refund().question_id, desk.refund(5).question_id
    desk.run("reject", answered, "--by", "finance")
    old = Desk(durable_url, clock=lambda: datetime.now(UTC) - timedelta(hours=2)).refund(7)
    before = dump(durable_url)
    for question, by, cause in [
        ("nothing\x1b[2J", "finance", "'nothing\\x1b[2J' does not exist"),
        (answered, "treasury", "already answered by finance, with reject"),
        (name, " U_1", "the caller cannot review their own call"),
        (name, " ", "--by takes your name"),
        (old.question_id, "finance", "has expired"),
    ]:
        result = desk.run("approve", question, "--by", by)
        assert (result.exit_code, result.stdout) == (2, "")
        assert cause in result.stderr
    assert dump(durable_url) == before
    assert [question["id"] for question in desk.open()] == [name]


def test_only_the_reviewer_of_an_open_question_sees_its_secrets(sqlite_url):
    desk = Desk(sqlite_url)
    name = desk.refund(memo=f"on {CARD}").question_id
    asked_for = desk.run("show", name).stdout, desk.run("list", "--show-sensitive").stdout
    assert all(CARD in text and IBAN in text for text in asked_for)
    printed = [desk.run("list"), desk.run("list", "--json"), receipts(sqlite_url, "report")]
    printed += [desk.run("reject", name, "--by", "finance", "--note", IBAN), desk.run("show", name)]
    assert not any(CARD in each.output or IBAN in each.output for each in printed)


def test_receipts_and_questions_are_filtered_by_caller(durable_url):
    desk = Desk(durable_url)
    for user in ("u_1", "u_2"):
        desk.run("approve", desk.refund(user=user).question_id, "--by", "finance")
        desk.refund(user=user), desk.refund(5, user)
    assert [question["caller"] for question in desk.open("--caller", "u_2")] == ["u_2"]
    [receipt] = listed(durable_url, "--caller", "u_1", "--limit", 1)
    assert receipt["caller"] == "u_1"
    assert receipts(durable_url, "summary", "--caller", "u_2").stdout.startswith("1 receipt ")
    assert "u_1" not in receipts(durable_url, "report", "--caller", "u_2").stdout


def test_users_text_stays_text(sqlite_url):
    desk, text = Desk(sqlite_url), "[red]x\x1b[2J\nstatus   approve\u202e"
    name = desk.refund(user=text, memo=text).question_id
    results = (
        desk.run("list"),
        desk.run("show", name),
        desk.run("approve", name, "--by", f"a{text}"),
    )
    for result in results:
        assert "[red]x" in result.stdout
        assert all(line.isprintable() for line in result.stdout.split("\n"))
        assert "\nstatus   approve" not in result.stdout


def test_an_older_journal_has_no_question_and_is_left_as_it_is(sqlite_url):
    before = dump(restored(sqlite_url, 2))
    for *arguments, status in (["list", 0], ["approve", "x", "--by", "finance", 2]):
        command = ["questions", *arguments, "--journal", sqlite_url]
        assert CliRunner().invoke(app, command).exit_code == status
    assert dump(sqlite_url) == before


@pytest.fixture
def twice_approved(sqlite_url):
    desk = Desk(sqlite_url)
    assert desk.refund(5000).by == "user"
    desk.chat().ask()
    desk.chat().hear("Yes please!")
    desk.run("approve", desk.refund(5000).question_id, "--by", "finance")
    return desk.refund(5000).receipt


def test_a_receipt_shows_both_questions_and_their_answers(sqlite_url, twice_approved):
    for result in (receipts(sqlite_url, "show", twice_approved.id), receipts(sqlite_url, "report")):
        for text in ("Refund it?", "approved by the user", "Yes please!", "approved by finance"):
            assert text in result.stdout
    assert verified(sqlite_url).underived == 0


def test_verification_holds_a_commit_to_every_entry_that_applied(twice_approved):
    def objection(**changes):
        return "".join(objections(compile_policy(TEXT, ""), changed(twice_approved, **changes)))

    def changed(model, **changes):
        return model.model_copy(update=changes)

    user, reviewer = twice_approved.consent, twice_approved.approval
    assert objection() == ""
    assert objection(consent=None).endswith("requires of the user")
    assert objection(consent=changed(user, args={})).endswith("requires of the user")
    assert objection(approval=user, consent=None).endswith("requires of the reviewer")
    half = changed(reviewer, description="Is this refund in order?")
    assert objection(approval=half).endswith("requires of the reviewer")
    assert "its own caller" in objection(approval=changed(reviewer, reviewer="u_1"))
    assert "without a caller" in objection(caller=None)
