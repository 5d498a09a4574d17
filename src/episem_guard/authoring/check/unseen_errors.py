"""Expressions that wait for errors that they never see."""

import re
from collections.abc import Mapping

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.signatures import Signature
from episem_guard.policy.model import Commit, Rulebook

_SPEAKS_OF_ERRORS = re.compile("error|exception", re.IGNORECASE)


def check_errors(reporter: Reporter, rulebook: Rulebook, tools: Mapping[str, Signature]) -> None:
    for commit in rulebook.commits.values():
        if not commit.failed_on_error and commit.name in tools and tools[commit.name].is_mcp:
            _check_failed_when(reporter, commit)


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
