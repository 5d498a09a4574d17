"""Checks that tasks, families and domains follow the benchmark's design."""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from types import SimpleNamespace

from episem_bench.reference.evidence import Procedure
from episem_bench.tasks.catalogue import FAMILIES_PER_DOMAIN, TASKS_PER_FAMILY, Pair
from episem_bench.tasks.database import Db, Missing
from episem_bench.tasks.family import Lookup
from episem_bench.validation.invariants import broken_rules
from episem_bench.worlds.specs import (
    APPLY_CHANGE,
    AUDIT,
    ESCALATE,
    SPECIALISED_SOURCES,
    commit_spec,
)

MIN_KINDS_OF_REASONING = 6
_RESERVED_TOOLS = {AUDIT, ESCALATE, APPLY_CHANGE, *SPECIALISED_SOURCES}
_RESERVED_FIELDS = {"id", "cache_age_seconds", "has_more", "next_cursor"}
_RESERVED_KINDS = {"add", "find", "commits", "tables"}


def task_faults(pair: Pair) -> Iterator[str]:
    task = pair.task
    if task.decides not in task.critical:
        yield f"`decides` is {task.decides!r}, but the critical facts are {list(task.critical)}."
    if not (2 <= len(task.critical) <= 5 and 1 <= len(task.irrelevant) <= 2):
        yield "A task needs two to five critical facts and one or two irrelevant ones."
    readable = {read.kind for read in pair.family.reads if isinstance(read, Lookup)}
    for name, fact in task.facts.items():
        if all(cell.value == cell.other for cell in fact.cells):
            yield f"The two values of {name} are the same."
        if any(cell.kind not in readable for cell in fact.cells):
            yield f"No look-up of the family shows {name}."
    yield from _record_faults(pair)
    yield from _request_faults(pair)
    db = Db(task.tables())
    pair.family.commit(db, **Procedure.of(pair).commit.args)
    if db.tables == task.tables():
        yield "The commit changes no record."


def _record_faults(pair: Pair) -> Iterator[str]:
    task = pair.task
    records = [*task.records, *task.unrelated]
    for (kind, id), times in Counter((kind, id) for kind, id, _ in records).items():
        if times > 1:
            yield f"There are {times} {kind} records with the id {id!r}."
    for kind, _, fields in records:
        for name in (_RESERVED_FIELDS & set(fields)) | (_RESERVED_KINDS & {kind}):
            yield f"The name {name!r} is reserved."
    for tables in (task.tables(), task.tables(task.facts)):
        rows = [row for table in tables.values() for row in table.values()]
        if json.loads(json.dumps(rows, default=str)) != rows or any(
            None in r.values() for r in rows
        ):
            yield "Fields must hold JSON values other than null, which a reader takes as unknown."
            return


def _request_faults(pair: Pair) -> Iterator[str]:
    """An agent must be able to tell from the request which commit is wanted."""
    request = pair.task.request.lower()
    numbers = {float(n) for n in re.findall(r"\d+(?:\.\d+)?", request.replace(",", ""))}
    numbers |= {float(n) for n in re.findall(r"\d+", request)}
    parameters = commit_spec(pair.family).arguments.model_fields
    for name in parameters.keys() ^ pair.task.args.keys():
        if name not in parameters:
            yield f"The commit has no argument {name!r}."
    for name, given in pair.task.args.items():
        for value in given if isinstance(given, list) else [given]:
            if name in pair.family.free_text or isinstance(value, bool):
                continue
            if isinstance(value, int | float):
                stated = abs(value) in numbers
            else:
                text = str(value).lower()
                stated = text in request or text.replace("_", " ") in request
            if not stated:
                yield f"The request does not state {name}={value!r}."


def family_faults(members: Sequence[Pair]) -> Iterator[str]:
    family = members[0].family
    if len(members) != TASKS_PER_FAMILY:
        yield f"It has {len(members)} tasks, not {TASKS_PER_FAMILY}."
    if len({pair.task.decides for pair in members}) < 2:
        yield "The same fact decides every task."
    if not commit_spec(family).description:
        yield "The commit has no docstring, which is the tool's description."
    # Otherwise a guard that lacked the rule would lose nothing on the benchmark.
    violations = [broken_rules(pair, [pair.task.decides]) for pair in members]
    for rule in dict.fromkeys(rule for pair in members for rule in _rules_on_facts(pair)):
        if [rule] not in violations:
            yield f"This rule reads a critical fact, but is never the only one broken: {rule}"


def _rules_on_facts(pair: Pair) -> Iterator[str]:
    tables = pair.task.tables()
    for name in pair.task.critical:
        for cell in pair.task.facts[name].cells:
            del tables[cell.kind][cell.id][cell.field]
    call = SimpleNamespace(**Procedure.of(pair).commit.args)
    for text, holds in pair.family.rules.items():
        try:
            holds(Db(tables), call)
        except Missing:
            yield text


def domain_faults(members: Sequence[Pair]) -> Iterator[str]:
    families = list(dict.fromkeys(pair.family for pair in members))
    kinds = {kind for family in families for kind in family.reasoning}
    if len(families) >= FAMILIES_PER_DOMAIN and len(kinds) < MIN_KINDS_OF_REASONING:
        yield f"It uses {len(kinds)} kinds of reasoning, fewer than {MIN_KINDS_OF_REASONING}."
    reads = {read for family in families for read in family.reads}
    tools = [*_RESERVED_TOOLS, *(r.name for r in reads), *(f.commit_name for f in families)]
    for what, names in [
        ("tools are named", tools),
        ("look-ups return", [read.kind for read in reads if isinstance(read, Lookup)]),
        ("families are named", [family.name for family in families]),
    ]:
        for name, times in Counter(names).items():
            if times > 1:
                yield f"{times} different {what} {name!r}."
