"""Writes the draft. Only a tool that is declared read-only may run under it."""

import glob
import textwrap
from collections.abc import Collection, Iterable

from episem_guard.authoring.drafts.candidates import Candidate, candidate_of
from episem_guard.authoring.drafts.layout import (
    block,
    comment,
    flow,
    indented,
    section,
    switched_off,
)
from episem_guard.authoring.habits import USUAL_PLACEHOLDERS
from episem_guard.authoring.signatures import Signature
from episem_guard.data.schemas import types_of

_UNDECIDED = "TODO: withheld until you decide. If it has no side effects, uncomment this."
_UNDECLARED = (
    "TODO: the tool does not say what its reply holds. Look at one, and give its type. If it is"
    " text and not JSON, add `parse` to the source, or say with `when` what an answer looks like."
)
_FOR_THE_WHOLE_FILE = (
    "# What holds for the whole file is said once, here. For example:",
    "# extends: company.yaml",
    "# caller: context.user_id",
    "# let:",
    "#   owns(id): order(id).user_id == context.user_id",
    "# every_commit:",
    "#   confirm: {by: user}",
)
_COMMAND_PARAMETERS = {"command", "cmd", "sql", "statement", "query", "method"}


def draft_policy(name: str, options: str, tools: list[Signature], reads: Collection[str]) -> str:
    """`options` give `check` the same tools. `reads` names those that the user vouches for."""
    trusted = {tool.name for tool in tools if tool.read_only or tool.is_guard_only} | set(reads)
    readers = [tool for tool in tools if tool.name in trusted or tool.seems_to_read]
    facts: dict[str, Candidate] = {}
    unguarded = []
    for tool in readers:
        if candidate := candidate_of(tool, facts):
            facts[candidate.name] = candidate
        elif not tool.is_guard_only:
            entry = [f"- {flow(glob.escape(tool.name))}"]
            unguarded.append(_read(tool, entry, is_trusted=tool.name in trusted))
    lines = [
        *comment("A draft. Settle each TODO, then run:"),
        *comment(f"episem-guard check FILE {options}"),
        "version: 2",
        f"name: {flow(name)}",
        *comment("A field of a reply that holds one of these is unknown."),
        f"placeholders: {flow(USUAL_PLACEHOLDERS)}",
        "",
        *_FOR_THE_WHOLE_FILE,
        *section(
            "replies",
            [_replies(fact.tool) for fact in facts.values() if fact.schema.get("type") == "array"],
        ),
        *section(
            "facts",
            [_read(f.tool, _fact(f), is_trusted=f.tool.name in trusted) for f in facts.values()],
        ),
        *section("commits", [_commit(t, facts.values()) for t in tools if t not in readers]),
        *section("unguarded", unguarded),
    ]
    return "\n".join(lines) + "\n"


def _heading(tool: Signature) -> list[str]:
    arguments = ", ".join(
        f"{name}: {'|'.join(sorted(types_of(schema))) or 'any'}"
        for name, schema in tool.parameters.items()
    )
    summary = textwrap.shorten(tool.description.split("\n\n")[0], 240, placeholder="...")
    return comment(f"{tool.name}({arguments}). {summary}")


def _read(tool: Signature, entry: list[str], *, is_trusted: bool) -> list[str]:
    if is_trusted:
        return [*_heading(tool), *entry]
    return [*_heading(tool), *comment(_UNDECIDED), *switched_off(entry)]


def _replies(tool: Signature) -> list[str]:
    todo = "TODO: when does a reply hold the whole list? `true` if it always does."
    return [*comment(todo), f"{flow(glob.escape(tool.name))}: {{complete: false}}"]


def _fact(fact: Candidate) -> list[str]:
    lines = [f"of: {flow(fact.subject)}"] if fact.parameters else []
    if not fact.schema:
        lines += comment(_UNDECLARED)
    lines += block("schema", fact.schema)
    source = []
    if any(argument != name for argument, name in fact.parameters.items()):
        source.append(f"args: {flow(fact.parameters)}")
    if fact.echoed:
        source.append(f"when: {' && '.join(f'result.{name} == {name}' for name in fact.echoed)}")
    source.append("value: result")
    lines += ["from:", *indented([f"- tool: {flow(fact.tool.name)}", *indented(source)])]
    for field, schema in fact.schema.get("properties", {}).items():
        if schema.get("type") == "array":
            lines += comment(
                f"To rely on all of `{field}`, make it an array fact of its own, with `complete`."
            )
    return [f"{flow(fact.name)}:", *indented(lines)]


def _commit(tool: Signature, facts: Iterable[Candidate]) -> list[str]:
    todo = "TODO: withheld until you replace `undecided` with what must be true before it runs."
    if not tool.seems_to_change:
        todo += " If it has no side effects, move it to `unguarded`."
    if _COMMAND_PARAMETERS & tool.parameters.keys():
        todo += " If some calls only read, say which with `read_when`."
    candidates = []
    for fact in facts:
        if call := fact.call_from(tool):
            fields = [name for name in fact.schema.get("properties", {}) if name not in fact.echoed]
            candidates += comment(
                f"Candidate fact: {call}" + (f", with {', '.join(fields)}" if fields else "")
            )
    rules = [
        *candidates,
        "undecided:",
        "  require: false",
        "  message: The policy does not permit this tool yet.",
    ]
    body = indented(["rules:", *indented(rules)])
    return [*_heading(tool), *comment(todo), f"{flow(tool.name)}:", *body]
