"""A commit's history holds another's calls only if they can be placed in its scope."""

from collections.abc import Mapping

from episem_guard.authoring.check.findings import Reporter, Severity
from episem_guard.authoring.signatures import Signature
from episem_guard.expression.flow import fields_read
from episem_guard.policy.model import Commit, Rulebook


def check_scopes(reporter: Reporter, rulebook: Rulebook, tools: Mapping[str, Signature]) -> None:
    for commit in rulebook.commits.values():
        if commit.scope is None:
            continue
        for name in sorted(commit.history_read - {commit.name}):
            for argument in sorted(fields_read(commit.scope.tree, "args") or ()):
                if doubt := _doubt(argument, rulebook.commits[name], tools.get(name)):
                    severity, lack = doubt
                    reporter.report(
                        severity,
                        commit.scope.location,
                        "scope-mismatch",
                        f"{commit.name} reads history.{name} within {commit.scope.text}, but"
                        f" {name} {lack}, so its calls cannot be counted there",
                        "Give both commits one `scope`, from `context` or from an argument that"
                        " both require.",
                    )


def _doubt(argument: str, counted: Commit, tool: Signature | None) -> tuple[Severity, str] | None:
    if tool is not None:
        if not tool.takes(argument):
            return "error", f"takes no '{argument}'"
        declared = tool.parameters.get(argument)
        has_default = isinstance(declared, Mapping) and declared.get("default") is not None
        if argument in tool.required or has_default:
            return None
        return "advice", f"does not require '{argument}'"
    known = [counted.scope, *counted.lets.values(), *(rule.require for rule in counted.rules)]
    if any(argument in (fields_read(part.tree, "args") or ()) for part in known if part):
        return None
    return "advice", f"is not known to take '{argument}'"
