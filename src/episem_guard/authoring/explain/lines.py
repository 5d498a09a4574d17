"""A rehearsal for a person to read: each reply, then each fact, then each rule."""

from collections.abc import Iterator

from episem_guard.audit.phrases import call, shown
from episem_guard.authoring.explain.rehearsal import Rehearsal
from episem_guard.authoring.wording import fact_call, missing_fact, refusals
from episem_guard.evidence.records import Confirmation, Decision
from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import texts_in
from episem_guard.policy.model import Rulebook

_MAX_SHOWN = 2_000
_TRUTH = {"allow": "true", "deny": "false", "unknown": "unknown"}


def explanation(rulebook: Rulebook, tool: str, rehearsal: Rehearsal) -> Iterator[str]:
    decision = rehearsal.decision
    yield call(tool, rehearsal.args)
    sections = {
        "Replies": [line for reply in rehearsal.replies for line in _reply(reply)],
        "Facts": _facts(decision),
        "Rules": _rules(rulebook, tool, decision),
    }
    for title, lines in sections.items():
        if lines:
            yield from ("", title, *(f"  {line}" for line in lines))
    yield from ("", f"Verdict: {decision.verdict}")
    if decision.verdict == "unknown":
        yield "If it needs earlier reads, words or a context, add --after, --user or --context."
    else:
        yield from map(_question, decision.confirmations)
    if decision.verdict == "deny" and not all(decision.said.values()):
        yield "`said` was false of a value. Give what the user typed with --user."
    if tool in rulebook.commits and rulebook.commits[tool].history_read:
        yield "The rules saw an empty history, as for the first commit in a scope."


def _question(entry: Confirmation) -> str:
    asked = "The user must agree to it" if entry.by == "user" else "A person must approve it"
    within = f" within {entry.expires}" if entry.expires else ""
    return asked + within + (f": {entry.text}" if entry.text else ".")


def _reply(reply: Reply) -> Iterator[str]:
    returned = reply.returned
    yield call(reply.tool, reply.args) + ("" if reply.recovered else ", by the model")
    if returned.problem:
        yield f"  {returned.problem.detail}"
    elif returned.error:
        yield _short(f"  {returned.error['type']}: {returned.error['message']}")
    else:
        for text in texts_in(returned.content) or [shown(returned.content)]:
            yield from (f"  {line}" for line in _short(text).splitlines() or ['""'])
        if returned.artifact is not None:
            yield _short(f"  with {shown(returned.artifact)}")


def _facts(decision: Decision) -> list[str]:
    known = [
        f"{fact_call(fact.name, fact.subject)} = {_short(shown(fact.value))}, from {fact.tool}"
        for fact in decision.facts
    ]
    return [*known, *map(missing_fact, decision.missing)]


def _rules(rulebook: Rulebook, tool: str, decision: Decision) -> list[str]:
    messages = refusals(rulebook, tool, decision)
    return [
        f"{_TRUTH[rule.verdict]:<8}{rule.name}" + (f": {remark}" if remark else "")
        for rule in decision.rules
        for remark in [rule.error or messages.get(rule.name)]
    ]


def _short(text: str) -> str:
    rest = len(text) - _MAX_SHOWN
    return text if rest <= 0 else f"{text[:_MAX_SHOWN]}... ({rest:,} more characters; see --case)"
