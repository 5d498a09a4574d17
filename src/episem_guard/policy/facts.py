"""Checks and compiles one fact."""

from episem_guard.data.placeholders import Placeholders
from episem_guard.data.schemas import types_of
from episem_guard.data.validation import Schema
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Location
from episem_guard.policy.expressions import EVERYWHERE
from episem_guard.policy.fact_schemas import checked_schema, is_list
from episem_guard.policy.model import Fact
from episem_guard.policy.sources import compile_source
from episem_guard.policy.spec import FactSpec, PolicySpec, seconds


def compile_fact(document: Composition, policy: PolicySpec, name: str) -> Fact:
    spec, location = policy.facts[name], ("facts", name)
    for parameter in spec.of:
        if parameter in ("result", *EVERYWHERE):
            document.fail((*location, "of", parameter), f"'{parameter}' is taken; rename it")
    _check_memory(document, spec, location)
    schema = checked_schema(document, spec.value_schema, (*location, "schema"))
    spec = spec.model_copy(update={"value_schema": schema})
    sources = tuple(
        compile_source(document, policy, spec, source, (*location, "from", position))
        for position, source in enumerate(spec.sources)
    )
    nodes = (node for source in sources for node in source.value.tree.walk())
    return Fact(
        spec=spec,
        name=name,
        parameters=tuple(spec.of),
        schema=Schema(schema),
        is_list=is_list(schema),
        admits_null="null" in types_of(schema),
        max_age=seconds(spec.max_age),
        sources=sources,
        placeholders=Placeholders(document.origin(location).layer.placeholders),
        is_exact=any(node.kind == "call" and node.name == "decimal" for node in nodes),
    )


def _check_memory(document: Composition, spec: FactSpec, location: Location) -> None:
    if (spec.keep or spec.read_by) and not seconds(spec.max_age):
        key = "keep" if spec.keep else "read_by"
        cause = f"with `{key}` the guard does not read the fact again for each commit; remove this"
        document.fail((*location, "max_age"), cause)
    if spec.keep and any(source.next is not None for source in spec.sources):
        cause = "a kept value comes from one reply, so no source can have `next`; remove either"
        document.fail((*location, "keep"), cause)
    if spec.keep and len({(source.user is None) for source in spec.sources}) > 1:
        cause = "a kept value comes from tools or from the user, not both; make two facts of it"
        document.fail((*location, "keep"), cause)
