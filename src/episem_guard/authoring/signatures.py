"""What is known of a tool without calling it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from episem_guard.guard.arguments import takes_any

_READING_VERBS = re.compile(
    "get|list|search|find|read|fetch|lookup|look|query|describe|show|view|count"
)
_CHANGING_VERBS = re.compile(
    "add|apply|approve|archive|assign|book|buy|cancel|charge|close|commit|create|delete|deploy"
    "|destroy|disable|drop|edit|enable|exec|execute|grant|insert|issue|kill|merge|modify|move|pay"
    "|post|publish|purge|push|put|refund|remove|rename|replace|reset|restart|revoke|run|save|send"
    "|set|share|submit|terminate|transfer|update|upload|upsert|withdraw|write"
)


@dataclass(frozen=True)
class Signature:
    name: str
    description: str
    arguments: Mapping[str, Any]
    """The JSON Schema of the arguments that a model gives, without references."""
    returns: Mapping[str, Any]
    """The JSON Schema of the reply; empty if the tool declares none."""
    read_only: bool | None
    """What the tool declares about itself, if anything."""
    is_mcp: bool = False
    is_guard_only: bool = False
    """It was given among `sources`, so the model never sees it."""

    @property
    def parameters(self) -> Mapping[str, Any]:
        properties: Mapping[str, Any] = self.arguments.get("properties", {})
        return properties

    @property
    def required(self) -> list[str]:
        return list(self.arguments.get("required", ()))

    @property
    def words(self) -> list[str]:
        return [word.lower() for word in re.findall(r"[A-Z]?[^\W_A-Z]+|[A-Z]+", self.name)]

    @property
    def begins_with_reading_verb(self) -> bool:
        return any(map(_READING_VERBS.fullmatch, self.words[:1]))

    @property
    def taken(self) -> Mapping[str, Any] | None:
        return None if takes_any(self.arguments) else self.parameters

    def takes(self, argument: str) -> bool:
        return argument in self.parameters or takes_any(self.arguments)

    @property
    def seems_to_read(self) -> bool:
        """A guess from the name, good for advice and never for permission."""
        return self._guess() == "reads"

    @property
    def seems_to_change(self) -> bool:
        return self._guess() == "changes"

    def _guess(self) -> str | None:
        if self.read_only is not None:
            return "reads" if self.read_only else "changes"
        guess, joined = None, True
        # In get_refund the second word is a noun; in get_or_create it is not.
        for word in self.words:
            if joined and _CHANGING_VERBS.fullmatch(word):
                return "changes"
            if _READING_VERBS.fullmatch(word):
                guess = "reads"
            joined = guess is None or word in ("and", "or", "then")
        return guess
