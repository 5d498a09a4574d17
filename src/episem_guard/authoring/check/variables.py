"""Gives each expression of a policy the shapes of its variables, and checks it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from episem_guard.authoring.check.findings import Reporter
from episem_guard.authoring.check.inference import Inference
from episem_guard.authoring.check.operations import Site, named
from episem_guard.authoring.check.shapes import Shape, list_of
from episem_guard.authoring.check.structure import evaluated, guarded_tools, messages_of
from episem_guard.authoring.check.text_traps import check_pattern
from episem_guard.authoring.signatures import Signature
from episem_guard.expression.flow import free_names
from episem_guard.policy.model import Commit, Expression, Fact, Rulebook, Source
from episem_guard.policy.spec import RegexSpec

_Tools = Mapping[str, Signature]
_STORED_AS = {"integer": "number", "timestamp": "string"}
_NOW = {"now": Shape.of("timestamp")}
_ERROR = Shape(label="error", parts=dict.fromkeys(("type", "message"), Shape.of("string")))


def check_expressions(reporter: Reporter, rulebook: Rulebook, tools: _Tools) -> None:
    for fact in rulebook.facts.values():
        for source in fact.sources:
            _check_source(reporter, fact, source, tools)
    if rulebook.caller:
        _check_caller(reporter, rulebook.caller)
    calls = {commit.name: _calls(commit.name, tools) for commit in guarded_tools(rulebook)}
    history = Shape(label="history", parts=calls)
    for commit in guarded_tools(rulebook):
        variables = {**_NOW, "args": _arguments(commit.name, tools), "history": history}
        if commit.kind == "read" and commit.parse is None and commit.name in tools:
            variables["result"] = Shape(tools[commit.name].returns, "reply", commit.name, "result")
        _check_commit(Inference(reporter, variables, rulebook.facts, commit.lets), commit)


def _check_caller(reporter: Reporter, caller: Expression) -> None:
    shape = Inference(reporter, {"context": Shape.of("object")}).shape(caller)
    if shape.kind not in (None, "string", "integer"):
        cause = f"the caller is {named(shape)}, which names nobody"
        Site(reporter, caller.location).mismatch(cause, "Give an id, such as context.user_id.")


def _arguments(name: str, tools: _Tools) -> Shape:
    return Shape(tools[name].arguments if name in tools else {}, "arguments", name, "args")


def _calls(name: str, tools: _Tools) -> Shape:
    parts = {"args": _arguments(name, tools), "at": Shape.of("timestamp")}
    return list_of(Shape(label=f"an entry of history.{name}", parts=parts))


def _check_commit(inference: Inference, commit: Commit) -> None:
    for rule in commit.rules:
        inference.condition(rule.require)
    for confirm in commit.confirms:
        inference.condition(confirm.when)
    if commit.read_when:
        inference.condition(commit.read_when)
    for message in messages_of(commit):
        inference.message(message)
    for expression in filter(None, (commit.scope, commit.failed_when)):
        inference.shape(expression)
    if commit.failed_on_error:
        variables = {**inference.variables, "error": _ERROR}
        Inference(inference.reporter, variables).condition(commit.failed_on_error)
    expressions = [*commit.lets.values(), *evaluated(commit)]
    used = set().union(*(free_names(expression.tree) for expression in expressions))
    for name in commit.lets.keys() - used:
        inference.shape(commit.lets[name])


def _check_source(reporter: Reporter, fact: Fact, source: Source, tools: _Tools) -> None:
    subject = {name: Shape({"type": kind}, label=name) for name, kind in fact.spec.of.items()}
    returns = _result_schema(source, tools)
    if isinstance(source.spec.parse, RegexSpec):
        check_pattern(source.spec.parse.regex, Site(reporter, (*source.location, "parse")))
    result = Shape(returns, "reply", source.tool, "result")
    others = Inference(reporter, {**_NOW, **subject, "result": result})
    _check_fit(Site(reporter, source.value.location), fact, others.shape(source.value))
    for test in filter(None, (source.when, source.complete)):
        others.condition(test)
    for part in (source.args, source.next, source.as_of):
        for expression in [part] if isinstance(part, Expression) else (part or {}).values():
            others.shape(expression)
    if source.on_error:
        after_error = Inference(reporter, {**_NOW, **subject, "error": _ERROR})
        after_error.condition(source.on_error.when)
        answer = source.on_error.value
        _check_fit(Site(reporter, answer.location), fact, after_error.shape(answer))
    if source.on_empty:
        _check_fit(Site(reporter, source.on_empty.location), fact, others.shape(source.on_empty))


def _result_schema(source: Source, tools: _Tools) -> Mapping[str, Any]:
    if source.parse is None and not source.user:
        return tools[source.tool].returns if source.tool in tools else {}
    if source.parse is None or isinstance(source.parse, str):
        return {"type": "string"} if source.parse in (None, "text") else {}
    groups = {name: {"type": "string"} for name in source.parse.groupindex}
    return {"type": "object", "properties": groups}


def _check_fit(site: Site, fact: Fact, value: Shape) -> None:
    given, declared = replace(value, origin=None).kind, Shape(fact.spec.value_schema).kind
    if given and declared and _STORED_AS.get(given, given) != _STORED_AS.get(declared, declared):
        cause = f"the value is of type {given} and the fact's schema says {declared}"
        fix = "Correct the schema, convert it with int() or decimal(), or read another field."
        site.mismatch(cause, fix)
