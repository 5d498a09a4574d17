"""Loading stops at the first mistake. This loads each part alone, to report them together."""

import re
from collections.abc import Callable, Iterator
from copy import copy
from typing import Any, TypeVar

from episem_guard.authoring.check.findings import Findings
from episem_guard.policy.commits import compile_commit, compile_read
from episem_guard.policy.compose import Composition
from episem_guard.policy.document import Document
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.expressions import check_let
from episem_guard.policy.facts import compile_fact
from episem_guard.policy.layers import read_layers
from episem_guard.policy.model import Fact
from episem_guard.policy.spec import PolicySpec

_MAX_ERRORS = 50
_SECTIONS = ("facts", "reads", "commits")
_ADVICE_BEGINS = re.compile(r"(?<=[^ ])(?:\. (?=[A-Z])|; (?=[a-z]))")
_Result = TypeVar("_Result")


def report_load_errors(findings: Findings, first: PolicyError, text: str, file: str) -> None:
    loader = _PartLoader()
    document = loader.attempt(Document, text, file)
    if document is not None:
        loader.load(document)
    for name, written in loader.texts.items():
        findings.include(name, written)
    for error in [first, *loader.errors]:
        cause, *advice = _ADVICE_BEGINS.split(error.cause, maxsplit=1)
        fix = advice[0] if advice else _general_advice(cause)
        fix = fix[0].upper() + fix[1:] + ("" if fix[-1] in ".?" else ".")
        findings.add(error.file, error.line or 1, "error", "invalid-policy", cause.rstrip("."), fix)


def _general_advice(cause: str) -> str:
    if "Syntax error" in cause:
        return "Write one whole CEL expression, with ==, &&, || and !, and text in quotes"
    if wanted := re.search("this should (be .*)", cause):
        return f"Change it to {wanted[1]}"
    return "See the manual's page on policies for what may stand here"


class _PartLoader:
    def __init__(self) -> None:
        self.errors: list[PolicyError] = []
        self.texts: dict[str, str] = {}

    def attempt(self, step: Callable[..., _Result], *arguments: Any) -> _Result | None:
        try:
            return step(*arguments) if len(self.errors) < _MAX_ERRORS else None
        except PolicyError as error:
            self.errors.append(error)
            return None

    def load(self, document: Document) -> None:
        spec = self.attempt(document.validate, PolicySpec)
        if spec is None:
            for data in _entries(document.data):
                part = copy(document)
                part.data = data
                self.attempt(part.validate, PolicySpec)
            return
        layers = self.attempt(read_layers, document.text, document.file)
        for layer in layers[0].lineage if layers else ():
            self.texts[layer.document.file] = layer.document.text
        if layers and (composition := self.attempt(Composition, layers[0])):
            self._compile(composition)

    def _compile(self, document: Composition) -> None:
        spec = document.spec
        facts: dict[str, Fact] = {}
        for name in spec.facts:
            fact = self.attempt(compile_fact, document, spec, name)
            # A stand-in lets the rules that use a broken fact be checked.
            bare = _changed(spec, "facts", name, sources=[], value_schema={})
            if fact := fact or self.attempt(compile_fact, document, bare, name):
                facts[name] = fact
        if len(facts) < len(spec.facts):
            return
        before = len(self.errors)
        for let in document.lets[document.top].values():
            self.attempt(check_let, document, let, facts)
        if len(self.errors) > before:
            return
        for section, compile_entry in (("reads", compile_read), ("commits", compile_commit)):
            for name, entry in getattr(spec, section).items():
                if self.attempt(compile_entry, document, spec, facts, name) is None:
                    for key, rule in entry.rules.items():
                        alone = _changed(spec, section, name, rules={key: rule})
                        self.attempt(compile_entry, document, alone, facts, name)


def _entries(data: Any) -> Iterator[dict[str, Any]]:
    """The top of a policy, then a policy for each fact, read and commit."""
    if not isinstance(data, dict):
        return
    if data.get("version", 2) not in (1, 2):
        # The other keys of a later version are not mistakes.
        yield {"version": data["version"], "name": "part"}
        return
    sections = {key: data[key] for key in _SECTIONS if isinstance(data.get(key), dict)}
    yield {key: value for key, value in data.items() if key not in sections}
    for key, section in sections.items():
        for name, entry in section.items():
            yield {"version": 2, "name": "part", key: {name: entry}}


def _changed(spec: PolicySpec, section: str, name: str, **changes: Any) -> PolicySpec:
    entries = getattr(spec, section)
    entry = entries[name].model_copy(update=changes)
    return spec.model_copy(update={section: entries | {name: entry}})
