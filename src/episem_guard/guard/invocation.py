"""One call of one tool, in whatever form its host has it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from concurrent.futures import Future
from typing import Any, NamedTuple

from episem_guard.data.values import HIDDEN, plain
from episem_guard.evidence.returned import Returned, capture
from episem_guard.guard.effects import Effect


class Parameters(NamedTuple):
    """Of a tool, as a caller sees them."""

    names: frozenset[str]
    required: frozenset[str]
    defaults: Mapping[str, Any]
    takes_any: bool = False
    has_secret: bool = False
    """Whether the type of one is, or holds, a secret."""

    @property
    def taken(self) -> frozenset[str] | None:
        """The names that a call may give, or None for any."""
        return None if self.takes_any else self.names


class Invocation(ABC):
    """One call of one tool. Its arguments are validated once, and the tool gets exactly those."""

    tool: str
    id: str | None
    given: dict[str, Any]
    """The arguments that the caller chose, before validation."""
    parameters: Parameters
    is_blocking: bool
    """The tool has no async form, so nothing can stop it once it runs."""
    declares_writes: bool = False
    lingering: Future[None] | None = None
    """Set if the call ended with no reply. It is done once the tool can no longer take effect."""
    is_answered: bool = False
    """Something else has answered in the tool's place, and `run` only gives that answer."""
    has_begun: bool = False
    """Whether the tool may have done something. False is a promise."""

    @abstractmethod
    def args(self) -> dict[str, Any]:
        """Validated, with defaults, as plain values. Raises if the tool would not accept them."""

    def unvalidated(self) -> dict[str, Any]:
        """The arguments of a call that fails validation, which alone could tell its secrets."""
        given: dict[str, Any] = plain(self.given)
        return dict.fromkeys(given, HIDDEN) if self.parameters.has_secret else given

    @abstractmethod
    def edited(self, args: Mapping[str, Any]) -> "Invocation":
        """The same call with other arguments."""

    @abstractmethod
    def run(self) -> Effect:
        """Gives the tool's output in the host's own type, or raises its exception."""

    @abstractmethod
    def stored(self, output: Any) -> dict[str, Any] | None:
        """The output as plain values, for the journal. May raise `UnreadableError`."""

    @abstractmethod
    def restored(self, stored: dict[str, Any]) -> Any:
        """An output to answer a repeat with."""

    def returned(self, output: Any) -> Returned:
        """The output, or the exception, as evidence."""
        return capture(output)

    def is_pause(self, error: Exception) -> bool:
        """Whether the exception is the host's own control flow, which must not be held back."""
        return False

    def needs_input(self, output: Any) -> bool:
        """Whether an MCP server asked for input instead of acting, and will be called again."""
        return False

    def quiet(self) -> "Invocation":
        """The same call, kept out of whatever the host streams to its client."""
        return self
