"""Expressions that take too many errors for answers, or wait for errors that they never see."""

import re
from collections.abc import Mapping

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.habits import OUTAGE
from episem_guard.authoring.signatures import Signature
from episem_guard.evidence.returned import ERROR_STATUS
from episem_guard.expression.flow import free_names
from episem_guard.policy.model import Commit, Expression, Rulebook

_SPEAKS_OF_ERRORS = re.compile("error|exception", re.IGNORECASE)


def check_errors(reporter: Reporter, rulebook: Rulebook, tools: Mapping[str, Signature]) -> None:
    for fact in rulebook.facts.values():
        for source in fact.sources:
            if source.on_error:
                _check_breadth(reporter, source.on_error.when, f"as a value of {fact.name}")
    for commit in rulebook.commits.values():
        if commit.failed_on_error:
            outcome = "as proof that nothing happened, though the tool may have acted first"
            _check_breadth(reporter, commit.failed_on_error, outcome)
        elif commit.name in tools and tools[commit.name].is_mcp:
            _check_failed_when(reporter, commit)


def _check_breadth(reporter: Reporter, test: Expression, outcome: str) -> None:
    if free_names(test.tree) - {"error"}:
        return
    if any(test.run({"error": e}) is True for e in (OUTAGE, OUTAGE | {"type": ERROR_STATUS})):
        reporter.advise(
            test.location,
            "broad-error",
            f"this takes even a timeout {outcome}",
            "Match the one error that you mean, as in error.message.contains('no such order').",
        )


def _check_failed_when(reporter: Reporter, commit: Commit) -> None:
    if commit.failed_when and _SPEAKS_OF_ERRORS.search(commit.failed_when.text):
        reporter.advise(
            commit.failed_when.location,
            "unseen-error",
            f"when {commit.name} raises, its MCP server sends an error status, which `failed_when`"
            " never sees, so the call is in doubt and counts as having run",
            "Use `failed_on_error` for the errors that mean nothing happened. Keep `failed_when`"
            " only if the server also reports failures as ordinary replies.",
        )
