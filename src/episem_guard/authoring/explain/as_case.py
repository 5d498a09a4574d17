"""A rehearsal as a case file, which `test` can run without the tools."""

from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from itertools import count, product
from typing import Any

from episem_guard.api import Policy, rulebook_of
from episem_guard.authoring.cases.case_files import RESERVED, parse_cases
from episem_guard.authoring.cases.expectations import persons_asked, rules_with, surprise
from episem_guard.authoring.drafts.layout import block
from episem_guard.authoring.explain.rehearsal import Rehearsal
from episem_guard.authoring.explain.trial import Request
from episem_guard.data.values import UnreadableError, frozen
from episem_guard.evidence.parsing import data_of
from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import texts_in
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook


def case_file(policy: Policy, request: Request, rehearsal: Rehearsal) -> tuple[str, str | None]:
    """Its text, and why `test` would not come to the same decision, if it would not."""
    rulebook = rulebook_of(policy)
    for form, defaults in product((_as_read, _as_sent), (rehearsal.defaults, {})):
        data = _data(rulebook, request, rehearsal._replace(defaults=defaults), form)
        text = "".join(f"{line}\n" for entry in data.items() for line in block(*entry))
        try:
            (case,) = parse_cases(text, "the case", rulebook)
            problem = surprise(rulebook, case, case.situation.decide(policy))
        except PolicyError as error:
            problem = error.cause
        if problem is None:
            break
    return text, problem


def _data(
    rulebook: Rulebook,
    request: Request,
    rehearsal: Rehearsal,
    form: Callable[[Rulebook, Reply], Any],
) -> dict[str, Any]:
    decision = rehearsal.decision
    # The guard's retry replaces the reply before it. Each of the model's own calls may be counted.
    latest = {(r.tool, frozen(r.args), r.recovered or r.call_id): r for r in rehearsal.replies}
    replies: dict[str, Any] = {}
    for reply in latest.values():
        stem = reply.tool.replace(".", "_")
        names = (f"{stem}_{number}" if number > 1 else stem for number in count(1))
        name = next(name for name in names if name not in (*replies, *RESERVED))
        args = _as_asked(rulebook, reply, rehearsal.defaults.get(reply.tool, {}))
        replies[name] = _filled(tool=reply.tool != name and reply.tool, args=args)
        replies[name] |= _outcome(reply, form(rulebook, reply))
        if reply.recovered and reply.tool in {*rulebook.shown_tools, *rulebook.counted_reads}:
            replies[name]["by"] = "guard"
    expected = _filled(
        expect=decision.verdict,
        rule=decision.verdict != "allow" and rules_with(decision, decision.verdict),
        missing=decision.verdict == "unknown" and sorted({gap.name for gap in decision.missing}),
        confirm=persons_asked(decision),
    )
    return _filled(
        version=1,
        now=(request.now or datetime.now(UTC)).isoformat(timespec="milliseconds"),
        context=request.context,
        user=list(request.said),
        replies=replies,
        call=request.tool,
        args=rehearsal.args,
        cases={"as observed": expected},
    )


def _as_asked(rulebook: Rulebook, reply: Reply, defaults: Mapping[str, Any]) -> dict[str, Any]:
    """A case knows no tool's defaults, so one that no source spells out would not match."""
    readers = rulebook.readers.get(reply.tool, ())
    spelt = {name for f, s in readers for name in (f.parameters if s.args is None else s.args)}
    return {
        name: value
        for name, value in reply.args.items()
        if name in spelt or name not in defaults or defaults[name] != value
    }


def _filled(**entries: Any) -> dict[str, Any]:
    return {key: value for key, value in entries.items() if value}


def _outcome(reply: Reply, result: Any) -> dict[str, Any]:
    returned = reply.returned
    if returned.failed:
        return {"error": returned.error or {"type": "TimeoutError", "message": "no reply"}}
    return {"result": result}


def _as_read(rulebook: Rulebook, reply: Reply) -> Any:
    """The form that is easiest to edit: the data, or the text where a source parses it."""
    texts = texts_in(reply.returned.content)
    if texts and any(source.parse for _, source in rulebook.readers.get(reply.tool, ())):
        return "\n".join(texts)
    try:
        return data_of(reply.returned)
    except UnreadableError:
        return _as_sent(rulebook, reply)


def _as_sent(rulebook: Rulebook, reply: Reply) -> Any:
    """A tool message, which keeps content and artifact apart."""
    returned = reply.returned
    if returned.artifact is None and not returned.problem:
        return returned.content
    content = [] if returned.content is None else returned.content
    return {"role": "tool", "tool_call_id": "1", "content": content, "artifact": returned.artifact}
