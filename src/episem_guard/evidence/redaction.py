"""Keeps what a policy marks as sensitive out of traces, messages and reports."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import Any

from episem_guard.data.values import leaves
from episem_guard.evidence.records import FactRecord, MissingFact
from episem_guard.policy.model import Kind, Rulebook

MASK = "<sensitive>"
_SHORTEST_EMBEDDED = 4


class Redactor:
    """For one call. It also masks copies of a sensitive value that turn up in other facts."""

    def __init__(
        self,
        rulebook: Rulebook,
        tool: str,
        args: Mapping[str, Any],
        facts: Iterable[FactRecord],
        kind: Kind = "commit",
    ) -> None:
        commit = rulebook.guarded(tool, kind)
        self._rulebook, self._commit, self._args = rulebook, commit, args
        secrets = [args.get(name) for name in commit.spec.sensitive]
        secrets += [fact.value for fact in facts if self._is_sensitive(fact.name)]
        self._secrets = {
            leaf for leaf in leaves(secrets) if type(leaf) in (str, int, float, Decimal)
        }

    def args(self) -> dict[str, Any]:
        hidden = self._commit.spec.sensitive
        return {k: MASK if k in hidden else self.scrub(v) for k, v in self._args.items()}

    def subject(self, fact: FactRecord | MissingFact) -> dict[str, Any]:
        return self._about(fact.name, fact.subject)

    def source_args(self, fact: FactRecord) -> dict[str, Any]:
        return self._about(fact.name, fact.args)

    def value(self, fact: FactRecord) -> Any:
        return MASK if self._is_sensitive(fact.name) else self.scrub(fact.value)

    def scrub(self, value: Any) -> Any:
        if not self._secrets:
            return value
        if isinstance(value, dict):
            return {self.scrub(key): self.scrub(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.scrub(item) for item in value]
        if type(value) is not bool and value in self._secrets:
            return MASK
        if isinstance(value, str):
            for secret in self._secrets:
                if isinstance(secret, str) and len(secret) >= _SHORTEST_EMBEDDED:
                    value = value.replace(secret, MASK)
        return value

    def _about(self, fact: str, values: Mapping[str, Any]) -> dict[str, Any]:
        hidden = fact in self._commit.secret_subjects
        return {name: MASK if hidden else self.scrub(value) for name, value in values.items()}

    def _is_sensitive(self, fact: str) -> bool:
        return self._rulebook.facts[fact].spec.sensitive
