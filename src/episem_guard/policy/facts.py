"""Checks and compiles one fact and its sources."""

from collections.abc import Mapping

from episem_guard.data.schemas import acceptance, types_of
from episem_guard.data.spelling import hint
from episem_guard.expression.flow import Flow, free_names
from episem_guard.expression.syntax import is_builtin
from episem_guard.policy.document import Document, Location
from episem_guard.policy.expressions import EVERYWHERE, Namespace, refuse_presence_tests
from episem_guard.policy.fact_schemas import checked_schema
from episem_guard.policy.model import Expression, Fact, Source
from episem_guard.policy.spec import FactSpec, PolicySpec, SourceSpec, seconds


def compile_fact(document: Document, policy: PolicySpec, name: str) -> Fact:
    spec, location = policy.facts[name], ("facts", name)
    if is_builtin(name):
        document.fail(location, f"'{name}' is a function of CEL itself; choose another name")
    for parameter in spec.of:
        if parameter in ("result", *EVERYWHERE):
            document.fail((*location, "of", parameter), f"'{parameter}' is taken; rename it")
    schema = checked_schema(document, spec.value_schema, (*location, "schema"))
    spec = spec.model_copy(update={"value_schema": schema})
    types = types_of(spec.value_schema)
    is_list = "array" in types or (not types and "items" in spec.value_schema)
    sources = []
    for position, source in enumerate(spec.sources):
        where = (*location, "from", position)
        _check_source(document, policy, source, where, is_list=is_list)
        sources.append(_compile_source(document, spec, source, where))
    return Fact(
        spec=spec,
        name=name,
        parameters=tuple(spec.of),
        accepts=acceptance(spec.value_schema),
        is_list=is_list,
        admits_null="null" in types,
        max_age=seconds(spec.max_age),
        sources=tuple(sources),
    )


def _check_source(
    document: Document, policy: PolicySpec, spec: SourceSpec, location: Location, *, is_list: bool
) -> None:
    if (spec.tool is None) == (spec.commit is None):
        document.fail(location, "a source needs exactly one of `tool` and `commit`")
    if spec.tool in policy.commits:
        document.fail(
            (*location, "tool"),
            f"'{spec.tool}' is a commit, and the guard must never call one to read a fact."
            f" To use its reply as evidence, write `commit: {spec.tool}`",
        )
    if spec.commit is not None and spec.commit not in policy.commits:
        cause = f"'{spec.commit}' is not among the commits.{hint(spec.commit, policy.commits)}"
        document.fail((*location, "commit"), cause)
    if spec.when is None and (spec.commit or spec.match == "subset"):
        kind = "a `commit` source" if spec.commit else "`match: subset`"
        document.fail(location, f"{kind} needs `when`, to say which replies are about the subject")
    if spec.complete is None and (is_list or spec.next is not None):
        document.fail(
            location,
            "a list may be cut short, so this source needs `complete`: an expression that is true"
            " when the reply holds all of it. Write `complete: true` if it always does",
        )
    if spec.commit and (spec.next is not None or spec.retries):
        document.fail(location, "a commit is never called again; remove `next` and `retries`")


def _compile_source(
    document: Document, fact: FactSpec, spec: SourceSpec, location: Location
) -> Source:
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
    evaluated = [value, when, complete, *(args or {}).values()]
    return Source(
        spec=spec,
        location=location,
        tool=spec.tool or spec.commit or "",
        is_commit=spec.commit is not None,
        subset=spec.commit is not None or spec.match == "subset",
        args=args,
        when=when,
        value=value,
        complete=complete,
        next=following,
        as_of=with_reply.optional(spec.as_of, (*location, "as_of")),
        reads_clock=any("now" in free_names(part.tree) for part in evaluated if part),
    )
