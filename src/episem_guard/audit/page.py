"""Receipts as one HTML page that loads nothing."""

import base64
import hashlib
import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from importlib.resources import files
from itertools import islice

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from episem_guard.audit import phrases
from episem_guard.audit.commands import Commands
from episem_guard.audit.masking import Masker
from episem_guard.audit.tally import Key, Tally, heading
from episem_guard.audit.totals import OUTCOMES, TITLES, VERDICTS, Summary, counts_of
from episem_guard.audit.verification import Flaw, Verification
from episem_guard.audit.views import view_of
from episem_guard.data.text import counted, printable
from episem_guard.guard.questions import open_questions
from episem_guard.journal.receipt import Receipt
from episem_guard.journal.sql.archive import Selection
from episem_guard.journal.sql.durable import DurableJournal
from episem_guard.journal.sql.scoping import changed_scopes

_MAX_PROBLEMS = 200


def render(
    journal: DurableJournal,
    url: str,
    selection: Selection,
    *,
    show_sensitive: bool,
    progress: Callable[[str, int, int], None],
) -> tuple[str, list[Flaw]]:
    """The page, and the first of the problems that verifying the whole journal finds."""
    archive = journal.archive
    verification = Verification(archive, progress=partial(progress, "Verifying"))
    found = verification.problems()
    problems = list(islice(found, _MAX_PROBLEMS))
    more_problems = sum(1 for _ in found)

    def read(doing: str, wanted: Selection) -> Iterator[Receipt]:
        total = archive.count(wanted)
        for done, receipt in enumerate(archive.select(wanted, skip_damaged=True)):
            progress(doing, done, total)
            yield receipt

    now = datetime.now(UTC)
    waiting, older = open_questions(journal, now), archive.count_older_questions()
    names = ("thread_id", "tool", "caller")
    whose = {name: value for name, value in vars(selection).items() if name in names and value}
    asked = [each for each in waiting if whose.items() <= vars(each).items()]
    masker = Masker(archive, progress, waiting, show_sensitive=show_sensitive)
    summary = Summary(archive)
    for receipt in read("Counting", replace(selection, limit=None)):
        summary.add(receipt)
    doubts = list(map(masker.receipt, read("Reading", Selection(outcome="in_doubt", **whose))))
    views = [view_of(archive, receipt, masker) for receipt in read("Reading", selection)]
    filters = {k: v for k, v in vars(selection).items() if v is not None and k != "limit"}
    latest = {view.rulebook.name: view.rulebook for view in views if view.rulebook}
    scope_changes = [
        each for policy in latest.values() for each in changed_scopes(journal.archive, policy)
    ]
    rows = [(name, key) for name, tally in summary.tallies.items() for key, _ in tally.rows()]
    tags = {row: f"t{number}" for number, row in enumerate(rows)}
    script = (files(__package__) / "templates" / "report.js").read_text(encoding="utf-8")
    page = (
        _environment()
        .get_template("report.html")
        .render(
            journal=archive.database.name,
            written=now,
            filters={name: masker.scrub(str(value)) for name, value in filters.items()},
            show_sensitive=show_sensitive,
            verification=verification,
            caveats=phrases.caveats(verification),
            problems=problems,
            more_problems=more_problems,
            doubts=doubts,
            scope_changes=scope_changes,
            commands=Commands(url),
            questions=list(map(masker.question, asked)),
            other_questions=len(waiting) - len(asked),
            older_questions=older and phrases.older_questions(older),
            summary=summary,
            by_fact=_by_fact,
            tallest=max((bar.verdicts.total() for bar in summary.timeline.bars()), default=0),
            views=views[::-1],
            listed={view.receipt.id for view in views},
            tags=tags,
            answers=sum((counts for _, counts in summary.tallies["approvals"].rows()), Counter()),
            tags_of=partial(_tags_of, tags),
            policies={view.rulebook.digest: view.rulebook for view in views if view.rulebook},
            script=script,
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
    )
    return page, problems


def _tags_of(tags: dict[tuple[str, Key], str], receipt: Receipt) -> str:
    """What the page's filters match. A receipt written since the totals may have no tag there."""
    rows = (tags.get((count.tally, count.key), "") for count in counts_of(receipt))
    answer = [receipt.approval.decision] if receipt.approval else []
    return " ".join((receipt.outcome, receipt.verdict, *answer, *rows))


def _by_fact(missing: Tally) -> list[tuple[str, int, list[tuple[Key, int]]]]:
    """Each fact with its total, and its count for each reason. The largest first."""
    facts: dict[str, list[tuple[Key, int]]] = {}
    for key, counts in missing.rows():
        facts.setdefault(key[0], []).append((key, counts.total()))
    totals = ((name, sum(n for _, n in reasons), reasons) for name, reasons in facts.items())
    return sorted(totals, key=lambda row: -row[1])


def _wrappable(code: str) -> Markup:
    """Lets a stretch that is wider than a phone wrap after a bracket or a slash, not in a word."""
    stretches = re.split(r"(\S{32,})", code)
    return Markup().join(
        Markup("<wbr>").join(re.split(r"(?<=[(\[=/])", part)) if number % 2 else part
        for number, part in enumerate(stretches)
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("episem_guard.audit"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"text": printable, "heading": heading, "wrappable": _wrappable}
    for name in (
        "answer",
        "attempt",
        "cause",
        "doubt",
        "error",
        "rescoped",
        "shown",
        "source",
        "when",
    ):
        environment.filters[name] = getattr(phrases, name)
    environment.globals |= {
        "age": phrases.age,
        "call": phrases.call,
        "provenance": phrases.provenance,
        "counted": counted,
    }
    environment.globals |= {
        "ANSWERS": phrases.ANSWERS,
        "OUTCOMES": OUTCOMES,
        "VERDICTS": VERDICTS,
        "TITLES": TITLES,
    }
    return environment
