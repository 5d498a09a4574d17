"""From a case file to complete cases: each one's own keys laid over its group's and the file's."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from episem_guard.authoring.cases.situation import PastCall, Situation, UserMessage, data_in
from episem_guard.authoring.cases.spec import (
    CallSpec,
    CaseFileSpec,
    CaseReplySpec,
    CaseSpec,
    Setting,
)
from episem_guard.data.paths import FieldPath, field_paths, with_field, without
from episem_guard.data.spelling import hint
from episem_guard.data.values import read_json
from episem_guard.evidence.decision import CALLER_RULE, CONFIRM_RULE
from episem_guard.policy.document import Document, Location, read_text
from episem_guard.policy.model import Commit, Rulebook

SUFFIX = ".cases.yaml"
_MAX_FIELDS = 2_000
RESERVED = ("args", "context")


@dataclass(frozen=True)
class Case:
    name: str
    line: int
    situation: Situation
    spec: CaseSpec


def cases_beside(policy: Path) -> Path:
    return policy.with_name(policy.stem + SUFFIX)


def policy_beside(cases: Path) -> Path:
    stem = cases.name.removesuffix(SUFFIX)
    named = [cases.with_name(stem + suffix) for suffix in (".yaml", ".yml", ".json")]
    return next(filter(Path.exists, named), named[0])


def read_cases(path: Path, rulebook: Rulebook) -> list[Case]:
    """Raises `PolicyError` for a mistake in the file, or a name that the policy lacks."""
    return parse_cases(read_text(path), str(path), rulebook)


def parse_cases(text: str, file: str, rulebook: Rulebook) -> list[Case]:
    # As in a reply, a number keeps the digits that a double would round away.
    document = Document(text, file, read_json)
    # First, because the keys of a later version are not mistakes.
    if isinstance(document.data, dict) and document.data.get("version", 1) != 1:
        cause = (
            "write `version: 1`, unquoted: case files are numbered apart from policies, and this"
            " release reads no other. For a later one, upgrade"
        )
        document.fail(("version",), cause)
    spec = document.validate(CaseFileSpec)
    reader = _CaseReader(document, rulebook)
    shared = reader.overlay(Situation(), spec, ())
    cases = [reader.case(shared, case, ("cases", name)) for name, case in spec.cases.items()]
    for title, group in spec.groups.items():
        inner = reader.overlay(shared, group, ("groups", title))
        for name, case in group.cases.items():
            cases.append(reader.case(inner, case, ("groups", title, "cases", name)))
    if not cases:
        document.fail((), "there are no cases; add some under `cases`")
    return cases


@dataclass(frozen=True)
class _CaseReader:
    document: Document
    rulebook: Rulebook

    @property
    def _guarded(self) -> list[Commit]:
        return [*self.rulebook.commits.values(), *self.rulebook.reads.values()]

    def case(self, outer: Situation, spec: CaseSpec, location: Location) -> Case:
        situation = self.overlay(outer, spec, location)
        if not situation.call:
            self.document.fail(location, "no tool is called; add `call: TOOL` here or above")
        if spec.expect == "allow" and (spec.rule or spec.missing or spec.detail):
            cause = "an allowed call has no `rule`, `missing` or `detail`; remove it"
            self.document.fail(location, cause)
        guarded = [tool for tool in self._guarded if tool.name == situation.call]
        rules = [rule.name for tool in guarded for rule in tool.rules]
        rules += [CALLER_RULE] if self.rulebook.caller else []
        rules += [CONFIRM_RULE] if any(tool.confirms for tool in guarded) else []
        for rule in spec.rule:
            self._expect(rule, rules, f"a rule of {situation.call}", (*location, "rule"))
        for fact in spec.missing:
            self._expect(fact, self.rulebook.facts, "a fact", (*location, "missing"))
        results = [data_in(self.rulebook, reply) for reply in situation.replies.values()]
        # Each field costs one more decision over all of them.
        if sum(1 for _ in field_paths(results)) > _MAX_FIELDS:
            cause = f"its replies hold more than the limit of {_MAX_FIELDS:,} fields; shorten them"
            self.document.fail(location, cause)
        name = " / ".join(map(str, location[1::2]))
        return Case(name, self.document.line(location), situation, spec)

    def overlay(self, outer: Situation, spec: Setting, location: Location) -> Situation:
        call = spec.call or outer.call
        if spec.call:
            names = [tool.name for tool in self._guarded]
            self._expect(call, names, "a commit or a guarded read", (*location, "call"))
        if spec.user and not self.rulebook.hears:
            cause = "no fact has a `user` source, and no rule calls `said`; remove this"
            if self.rulebook.asks_user:
                cause += ". A case does not answer the user's question: expect `confirm: user`"
            self.document.fail((*location, "user"), cause)
        said = tuple(UserMessage(message.text, message.age) for message in spec.user or ())
        history = [
            self._commit(entry, call, (*location, "history", position))
            for position, entry in enumerate(spec.history)
        ]
        replies = dict(outer.replies)
        for name, reply in spec.replies.items():
            replies[name] = self._reply(name, reply, outer, (*location, "replies", name))
        situation = Situation(
            now=spec.now or outer.now,
            context=outer.context | spec.context,
            replies=replies,
            history=(*outer.history, *history),
            user=outer.user if spec.user is None else said,
            call=call,
            args=(outer.args if outer.call in ("", call) else {}) | spec.args,
        )
        return self._edited(situation, spec, location)

    def _commit(self, spec: CallSpec, call: str, location: Location) -> PastCall:
        tool = spec.tool or call
        if not tool:
            self.document.fail(location, "say which commit ran; add `tool`")
        tools = [each.name for each in self._guarded]
        self._expect(tool, tools, "a commit or a guarded read", location)
        return PastCall(tool, spec.args, spec.result, spec.raised, spec.age)

    def _reply(
        self, name: str, spec: CaseReplySpec, outer: Situation, location: Location
    ) -> PastCall:
        if name in RESERVED or "." in name:
            self.document.fail(location, "`set` could not name this reply; rename it, with `tool`")
        given = {key: getattr(spec, key) for key in spec.model_fields_set}
        if given.keys() & {"result", "error"}:
            given |= {"result": spec.result, "error": spec.raised}
        elif name not in outer.replies:
            advice = hint(name, outer.replies) or " Add one."
            self.document.fail(location, f"this reply has no `result` or `error`.{advice}")
        inherited = outer.replies.get(name, PastCall(name))
        reply = replace(inherited, **given)
        commit = self.rulebook.commits.get(reply.tool)
        if commit and not commit.read_when:
            self.document.fail(location, f"'{reply.tool}' is a commit; move it to `history`")
        tools = dict.fromkeys([*self.rulebook.readers, *self.rulebook.reads])
        self._expect(reply.tool or "", tools, "the source of any fact, or a guarded read", location)
        return reply

    def _edited(self, situation: Situation, spec: Setting, location: Location) -> Situation:
        if not spec.set and not spec.omit:
            return situation
        data = {name: reply.result for name, reply in situation.replies.items()}
        data |= {"args": situation.args, "context": situation.context}
        for path, value in spec.set.items():
            data = with_field(data, self._place(data, path, (*location, "set", path)), value)
        # All at once, so that deleting one entry of a list does not renumber the others.
        omitted = enumerate(spec.omit)
        data = without(data, [self._place(data, p, (*location, "omit", n)) for n, p in omitted])
        for name in RESERVED:
            if not isinstance(data.setdefault(name, {}), dict):
                self.document.fail((*location, "set", name), "this should be a mapping")
        replies = {
            name: replace(reply, result=data[name])
            for name, reply in situation.replies.items()
            if name in data
        }
        return replace(situation, replies=replies, args=data["args"], context=data["context"])

    def _place(self, data: dict[str, Any], path: str, location: Location) -> FieldPath:
        holder: Any = data
        place: FieldPath = ()
        parts = path.split(".")
        while parts:
            keys: dict[str, str | int] = {}
            if isinstance(holder, dict | list):
                keys = {str(k): k for k in (holder if type(holder) is dict else range(len(holder)))}
            # A key may itself hold dots, as an e-mail address does.
            prefixes = [".".join(parts[:count]) for count in range(len(parts), 0, -1)]
            name = next((prefix for prefix in prefixes if prefix in keys), parts[0])
            if name not in keys:
                advice = hint(name, keys) or f" Here: {', '.join(list(keys)[:20]) or 'nothing'}."
                self.document.fail(location, f"there is no '{name}' to change.{advice}")
            place, parts = (*place, keys[name]), parts[name.count(".") + 1 :]
            holder = holder[keys[name]]
        return place

    def _expect(self, name: str, known: Any, what: str, location: Location) -> None:
        if name not in known:
            advice = hint(name, known) or f" The policy has: {', '.join(known) or 'none'}."
            self.document.fail(location, f"'{name}' is not {what}.{advice}")
