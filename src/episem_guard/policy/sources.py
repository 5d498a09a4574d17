"""Checks and compiles one source of a fact."""

from collections.abc import Iterable, Mapping
from typing import Any

import re2

from episem_guard.data.formats import FORMATS
from episem_guard.data.patterns import linear
from episem_guard.data.schemas import describes_text, types_of
from episem_guard.data.spelling import hint
from episem_guard.expression.flow import Flow, fields_read, free_names
from episem_guard.expression.syntax import Node
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Document, Location
from episem_guard.policy.expressions import Namespace, check_error_fields, refuse_presence_tests
from episem_guard.policy.fact_schemas import is_list
from episem_guard.policy.model import Expression, OnError, Parse, Regex, Source
from episem_guard.policy.spec import (
    FactSpec,
    OnErrorSpec,
    ParserName,
    PolicySpec,
    RegexSpec,
    SourceSpec,
)

RESULT = Node("name", "result")
ANY_TEXT = (
    "an error's text could pass for the answer. Say what a real answer looks like: give the source"
    " `when` or `parse: {regex: ...}`, or give the fact's schema `enum`, `const`, `pattern`, or a"
    f" `format` out of {', '.join(FORMATS.checkers)}"
)
_TEXT_METHODS = frozenset(
    {"contains", "startsWith", "endsWith", "matches", "split", "trim", "replace", "substring"}
    | {"lowerAscii", "upperAscii", "charAt"}
)


def compile_source(
    document: Composition, policy: PolicySpec, fact: FactSpec, spec: SourceSpec, location: Location
) -> Source:
    schema = fact.value_schema
    _check_keys(document, policy, spec, location, schema)
    before_reply, with_reply = (
        Namespace(document, fact.of),
        Namespace(document, [*fact.of, "result"]),
    )
    value = with_reply.compile(spec.value, (*location, "value"))
    refuse_presence_tests(document, value, Flow(lambda _: True, {}), "in a `value`")
    when = with_reply.optional(spec.when, (*location, "when"))
    complete = with_reply.optional(spec.complete, (*location, "complete"))
    args = None if spec.args is None else before_reply.each(spec.args, (*location, "args"))
    following: Mapping[str, Expression] | Expression | None
    if isinstance(spec.next, dict):
        following = with_reply.each(spec.next, (*location, "next"))
    else:
        following = with_reply.optional(spec.next, (*location, "next"))
    on_error = _on_error(document, fact, spec.on_error, (*location, "on_error"))
    on_empty = before_reply.optional(spec.on_empty, (*location, "on_empty"))
    evaluated = [value, when, complete, on_empty, *(args or {}).values()]
    evaluated += [on_error.when, on_error.value] if on_error else []
    parse = _parse(document, spec, (*location, "parse"), [value, when, complete])
    reads_text = parse == "text" or (parse is None and _takes_text(value.tree, schema))
    knows_answers = bool(when) or isinstance(spec.parse, RegexSpec) or describes_text(schema)
    return Source(
        spec=spec,
        location=location,
        tool=spec.tool or spec.commit or "user",
        user=spec.user,
        is_commit=spec.commit is not None,
        read_when=_read_when(document, policy, spec),
        subset=spec.commit is not None or spec.match == "subset",
        args=args,
        parse=parse,
        when=when,
        value=value,
        on_error=on_error,
        on_empty=on_empty,
        complete=complete,
        next=following,
        as_of=with_reply.optional(spec.as_of, (*location, "as_of")),
        reads_clock=any("now" in free_names(part.tree) for part in evaluated if part),
        reads_text=reads_text,
        knows_answers=knows_answers,
        takes_list=_takes_list(value.tree, schema),
    )


def _check_keys(
    document: Composition, policy: PolicySpec, spec: SourceSpec, location: Location, schema: Any
) -> None:
    if sum(origin is not None for origin in (spec.tool, spec.commit, spec.user)) != 1:
        document.fail(location, "a source needs exactly one of `tool`, `commit` and `user`")
    if spec.user:
        _check_user_keys(document, spec, location)
        return
    if spec.tool in policy.commits and policy.commits[spec.tool].read_when is None:
        document.fail(
            (*location, "tool"),
            f"'{spec.tool}' is a commit, and the guard must never call one to read a fact."
            f" To use its reply as evidence, write `commit: {spec.tool}`. If some of its calls"
            " only read, give the commit `read_when`",
        )
    if spec.commit is not None and spec.commit not in policy.commits:
        cause = f"'{spec.commit}' is not among the commits.{hint(spec.commit, policy.commits)}"
        document.fail((*location, "commit"), cause)
    if spec.when is None and (spec.commit or spec.match == "subset"):
        kind = "a `commit` source" if spec.commit else "`match: subset`"
        document.fail(location, f"{kind} needs `when`, to say which replies are about the subject")
    if spec.complete is None and (is_list(schema) or spec.next is not None):
        document.fail(
            location,
            "a list may be cut short, so this source needs `complete`: an expression that is true"
            " when the reply holds all of it. Write `complete: true` if it always does",
        )
    if spec.commit and (spec.next is not None or spec.retries):
        document.fail(location, "a commit is never called again; remove `next` and `retries`")
    if spec.commit and spec.on_error:
        document.fail(
            (*location, "on_error"),
            "after an error a commit may or may not have run, so its error is no evidence; remove"
            " this. For an error that means nothing happened, give the commit `failed_on_error`",
        )


def _check_user_keys(document: Composition, spec: SourceSpec, location: Location) -> None:
    if spec.when is None:
        document.fail(location, "a `user` source needs `when`, to say which messages count")
    for key in sorted(spec.model_fields_set - {"user", "parse", "when", "value", "complete"}):
        if getattr(spec, key) != SourceSpec.model_fields[key].default:
            document.fail((*location, key), "this is for a tool's call, not the user; remove it")


def _read_when(document: Composition, policy: PolicySpec, spec: SourceSpec) -> Expression | None:
    name = spec.tool or spec.commit or ""
    text = policy.commits[name].read_when if name in policy.commits else None
    return Namespace(document, ["args"]).optional(text, ("commits", name, "read_when"))


def _on_error(
    document: Composition, fact: FactSpec, spec: OnErrorSpec | None, location: Location
) -> OnError | None:
    if spec is None:
        return None
    if "error" in fact.of:
        document.fail(location, "here `error` is the tool's error; rename the fact's parameter")
    names = Namespace(document, [*fact.of, "error"])
    when = names.compile(spec.when, (*location, "when"))
    value = names.compile(spec.value, (*location, "value"))
    check_error_fields(document, when)
    check_error_fields(document, value)
    return OnError(when, value)


def _parse(
    document: Composition,
    spec: SourceSpec,
    location: Location,
    readers: Iterable[Expression | None],
) -> Parse:
    regex = compile_parse(document, spec.parse, location)
    if isinstance(regex, str | None):
        return regex or ("text" if spec.user else None)
    for reader in filter(None, readers):
        for name in sorted((fields_read(reader.tree, "result") or set()) - regex.groupindex.keys()):
            advice = hint(name, regex.groupindex) or f" Write one as (?P<{name}>...)."
            document.fail(reader.location, f"the regex has no group named '{name}'.{advice}")
    return regex


def compile_parse(
    document: Composition | Document, parse: ParserName | RegexSpec | None, location: Location
) -> Parse:
    if not isinstance(parse, RegexSpec):
        return parse
    try:
        regex: Regex = linear(parse.regex)
    except re2.error as error:
        document.fail(
            location,
            f"this is not a valid regular expression ({error.args[0].decode(errors='replace')});"
            " write it in RE2's syntax, which has no look-ahead, look-behind or back-references",
        )
    return regex


def _takes_text(value: Node, schema: Any) -> bool:
    if value == RESULT:
        return types_of(schema) - {"null"} == {"string"}
    return any(
        (node.kind == "method" and node.name in _TEXT_METHODS and node.children[0] == RESULT)
        or _compares_with_text(node)
        for node in value.walk()
    )


def _compares_with_text(node: Node) -> bool:
    if node.name not in ("_==_", "_!=_", "@in") or RESULT not in node.children:
        return False
    first, second = node.children
    # `'a' in result` reads a list or an object.
    others = second.children if node.name == "@in" else (first, second)
    return any(other.kind == "constant" and type(other.value) is str for other in others)


def _takes_list(value: Node, schema: Any) -> bool:
    """`size(result)` is no sign: it counts keys and characters too."""
    if value == RESULT:
        return is_list(schema)
    return int in key_types(value) or any(
        node.kind == "loop" or node.name in ("sum", "join")
        for node in value.walk()
        if node.children[:1] == (RESULT,)
    )


def key_types(expression: Node) -> set[type | None]:
    """How `result` is read: by field (`str`), by position (`int`), or in another way (None)."""
    if expression.children[:1] == (RESULT,):
        if expression.kind in ("select", "has"):
            return {str}
        if expression.name == "_[_]" and expression.children[1].kind == "constant":
            return {type(expression.children[1].value)}
    return {None} if expression == RESULT else set().union(*map(key_types, expression.children))
