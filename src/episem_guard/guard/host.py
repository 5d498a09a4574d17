"""What a host must supply: who is calling, the call, its other tools, and a way to ask."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import Any, NamedTuple

from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import Returned, capture
from episem_guard.guard.effects import Effect, Steps
from episem_guard.guard.questions import Question, load_questions, save_questions
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import Thread


class Parameters(NamedTuple):
    """Of a tool, as a caller sees them."""

    names: frozenset[str]
    required: frozenset[str]
    defaults: Mapping[str, Any]
    takes_any: bool = False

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
    is_answered: bool = False
    """Something else has answered in the tool's place, and `run` only gives that answer."""
    has_begun: bool = False
    """Whether the tool may have done something. False is a promise."""

    @abstractmethod
    def args(self) -> dict[str, Any]:
        """Validated, with defaults, as plain values. Raises if the tool would not accept them."""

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

    def generated(self) -> frozenset[str]:
        """The arguments that validation makes up anew each time, such as an id."""
        return frozenset()


Watch = Callable[[Invocation], Steps[Any]]
"""Runs an invocation on the guard's behalf, and gives its output."""


class Host(ABC):
    """The surroundings of one call."""

    shared: Shared
    thread: Thread
    hears: bool
    """Whether the host can tell what the user said."""

    @property
    @abstractmethod
    def run_key(self) -> str:
        """The same for every retry and resume of the call, and different for every other."""

    @property
    def question_key(self) -> str:
        return self.run_key

    @property
    def turn(self) -> str | None:
        """Names the model's message that made the call, if the host knows it."""
        return None

    @property
    @abstractmethod
    def cannot_pause(self) -> str | None:
        """Why no person can be asked, as the end of a sentence for the model."""

    @abstractmethod
    def parameters(self, tool: str) -> Parameters | None:
        """None if the agent has no such tool."""

    @abstractmethod
    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        """Make a call of the guard's own to one of the agent's tools, or to a guard-only source."""

    @abstractmethod
    def answers(self, questions: list[Question]) -> list[tuple[Question, Any]]:
        """The answers that count now, oldest first, each as `{"decisions": [...]}`."""

    def is_commit(self, invocation: Invocation) -> bool:
        """A call to a commit is one, unless its arguments meet the commit's `read_when`."""
        commit = self.shared.rulebook.commits.get(invocation.tool)
        if commit is None or commit.read_when is None:
            return commit is not None
        try:
            args = invocation.args()
        except Exception:
            return True
        return not commit.is_read(args, self.thread.context.data, datetime.now(UTC))

    def questions(self) -> Steps[list[Question]]:
        """What has been asked about this call, oldest first."""
        return load_questions(self.shared.journal, self.thread, self.question_key)

    def keep_questions(self, questions: list[Question]) -> Steps[None]:
        return save_questions(self.shared.journal, self.thread, self.question_key, questions)

    def make_resumable(self) -> Steps[None]:
        """Wait until a crash could no longer give this call another `run_key`."""
        yield from ()

    def is_latest(self, message_id: str | None, text: Any) -> bool:
        """Whether the user has said nothing since this message, as far as the host can see."""
        return True

    @property
    def has_earlier_turn(self) -> bool:
        """Whether the input of a conversation without an id holds a turn of the model's."""
        return False

    def is_first(self, kept: Reply) -> bool:
        """False if the conversation shows an earlier look-up, which the journal has lost."""
        return True

    def shown_commits(self) -> dict[str, Counter[str | None]]:
        """For each tool, the ids of the commits that the conversation shows as successes."""
        return {}
