"""`episem-guard questions`: the reviewers' inbox."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Annotated, Any

import typer

from episem_guard.cli.output import refuse
from episem_guard.cli.progress import progress
from episem_guard.cli.receipts.access import opened, print_json
from episem_guard.cli.receipts.options import CallerFilter, Json, Sensitive, ThreadFilter, Url
from episem_guard.data.text import printable

if TYPE_CHECKING:
    from episem_guard.guard.questions import Question, Ruling
    from episem_guard.journal.sql.durable import DurableJournal

app = typer.Typer(help="List and answer the questions for reviewers.", no_args_is_help=True)

Id = Annotated[str, typer.Argument(metavar="ID", help="A question's id, as `list` prints it.")]
By = Annotated[str, typer.Option(metavar="NAME", help="Who you are. It cannot be the caller.")]
_FIELDS = ("id", "tool", "args", "text", "thread_id", "call_id", "caller", "asked_at", "expires_at")


@app.command("list")
def list_questions(
    url: Url,
    thread: ThreadFilter = None,
    caller: CallerFilter = None,
    show_sensitive: Sensitive = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print a JSON line each.")] = False,
) -> None:
    """List the open questions, oldest first."""
    from episem_guard.audit.masking import Masker
    from episem_guard.audit.phrases import age, call, older_questions
    from episem_guard.guard.questions import open_questions

    now = datetime.now(UTC)
    with opened(url) as journal, progress() as report:
        waiting = open_questions(journal, now)
        wanted = [
            q for q in waiting if thread in (None, q.thread_id) and caller in (None, q.caller)
        ]
        if older := journal.archive.count_older_questions():
            typer.echo(older_questions(older), err=True)
        elif not wanted:
            typer.echo("No question is open.", err=True)
        if not wanted:
            return
        masker = Masker(journal.archive, report, waiting, show_sensitive=show_sensitive)
    if not as_json:
        typer.secho(f"{'id':16}  {'waiting':9}  {'caller':12}  {'thread':12}  call", bold=True)
    for question in map(masker.question, wanted):
        if as_json:
            print_json(_fields(question))
            continue
        who, where = (printable((t or "-")[:36]) for t in (question.caller, question.thread_id))
        waited, what = age(question.asked_at, now), call(question.tool, question.args)
        typer.echo(f"{printable(question.id):16}  {waited:9}  {who:12}  {where:12}  {what}")


@app.command()
def show(url: Url, question_id: Id, as_json: Json = False) -> None:
    """Show one question. While it is open, that includes its sensitive values."""
    from episem_guard.audit.masking import Masker
    from episem_guard.audit.phrases import when

    with _found(url, question_id) as (journal, question, ruling), progress() as report:
        is_expired = question.is_expired(ruling.at if ruling else datetime.now(UTC))
        status = ruling.decision if ruling else "expired" if is_expired else "open"
        who, note = (ruling.reviewer, ruling.message) if ruling else (None, None)
        if status != "open":
            masker = Masker(journal.archive, report, [question], show_sensitive=False)
            question, (who, note) = masker.question(question), masker.scrub([who, note])
    if as_json:
        print_json(_fields(question) | {"status": status, "reviewer": who, "note": note})
        return
    details = {
        "id": question.id,
        "policy": question.policy,
        "thread": question.thread_id,
        "caller": question.caller,
        "asked": f"{when(question.asked_at)} UTC",
        "expires": question.expires_at and f"{when(question.expires_at)} UTC",
        "status": f"{status}, too late" if ruling and is_expired else status,
        "by": who,
        "note": note,
    }
    for line in question.text.split("\n"):
        typer.echo(f"| {printable(line)}")
    for label, value in details.items():
        if value:
            typer.echo(f"{label:8} {printable(value)}")


@app.command()
def approve(url: Url, question_id: Id, by: By, as_json: Json = False) -> None:
    """Let the call run once, when it is made again or its agent is resumed."""
    _answer(url, question_id, {"type": "approve", "reviewer": by}, as_json)


@app.command()
def reject(
    url: Url,
    question_id: Id,
    by: By,
    note: Annotated[str | None, typer.Option(help="Why. The model is told this.")] = None,
    as_json: Json = False,
) -> None:
    """Refuse the call for good."""
    _answer(url, question_id, {"type": "reject", "reviewer": by, "message": note}, as_json)


def _answer(url: str, question_id: str, answer: dict[str, Any], as_json: bool) -> None:
    from episem_guard.audit.phrases import ANSWERS
    from episem_guard.guard.questions import record_answer

    now, decision, by = datetime.now(UTC), answer["type"], answer["reviewer"]
    if not by.strip():
        refuse("--by takes your name, and it is empty")
    with _found(url, question_id) as (journal, question, ruling):
        if decision == "approve" and ruling is None and question.is_expired(now):
            refuse(f"the question {question.id} has expired; the next such call asks it again")
        record_answer(journal, question.id, answer, now)
    if as_json:
        print_json({"id": question.id, "status": decision, "reviewer": by})
        return
    done = f"{question.tool} is {ANSWERS[decision]} by {by}."
    typer.echo(printable(f"{done} That takes effect when the call is made again, or resumed."))


@contextmanager
def _found(
    url: str, question_id: str
) -> Iterator[tuple["DurableJournal", "Question", "Ruling | None"]]:
    from episem_guard.guard.questions import AnswerError, find_question

    with opened(url) as journal:
        try:
            yield journal, *find_question(journal, question_id.strip())
        except AnswerError as error:
            refuse(printable(str(error)))


def _fields(question: "Question") -> dict[str, Any]:
    return {name: getattr(question, name) for name in _FIELDS}
