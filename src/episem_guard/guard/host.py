"""What a host supplies for a call, and the outcome that it gets back."""

import json
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

from episem_guard.data.stored import for_display
from episem_guard.data.values import UnreadableError, plain
from episem_guard.evidence.memory import Viewpoint
from episem_guard.evidence.replies import Reply
from episem_guard.guard import messages
from episem_guard.guard.effects import Steps
from episem_guard.guard.invocation import Invocation, Parameters
from episem_guard.guard.questions import Question
from episem_guard.guard.settings import Shared
from episem_guard.guard.threads import LiveThread
from episem_guard.journal.receipt import Receipt

Watch = Callable[[Invocation], Steps[Any]]
"""Runs an invocation on the guard's behalf, and gives its output."""


class Host(ABC):
    """The surroundings of one call."""

    shared: Shared
    thread: LiveThread
    hears: bool
    """Whether the host can tell what the user said."""
    keeps_answers = False
    """Whether `answers` goes on giving those that it has given before."""
    elicits = False
    """Whether it puts the user's question itself, and brings the answer with the call."""
    shares_questions = False
    """Whether an equal call under a new id waits for the reviewer's question that is open."""
    only_asks = False
    """Whether it wants the call's question alone: nothing runs, and nothing leaves a receipt."""

    @property
    @abstractmethod
    def run_keys(self) -> list[str]:
        """The key that every retry and resume of the call has, then any that it may have had."""

    @abstractmethod
    def parameters(self, tool: str) -> Parameters | None:
        """None if the agent has no such tool."""

    @abstractmethod
    def query(self, tool: str, args: dict[str, Any], call_id: str, watch: Watch) -> Steps[Any]:
        """Make a call of the guard's own to one of the agent's tools, or to a guard-only source."""

    @abstractmethod
    def answers(self) -> Sequence[Any]:
        """The answers that have come with the call, oldest first."""

    @abstractmethod
    def cannot_ask(self, by: str) -> str | None:
        """Why the `user` or a `reviewer` cannot be asked, as the end of a sentence."""

    @property
    def caller(self) -> str | None:
        return self.shared.caller_in(self.thread.context)

    @property
    def turn(self) -> str | None:
        """Names the model's message that made the call, if the host knows it."""
        return None

    @property
    def has_earlier_turn(self) -> bool:
        """Whether the input of a conversation without an id holds a turn of the model's."""
        return False

    def make_resumable(self) -> Steps[None]:
        """See to it that a crash cannot give this call other `run_keys`."""
        yield from ()

    def further_run_keys(self) -> Steps[list[str]]:
        """Add to `run_keys`, and give, those that only an up-to-date log can tell."""
        yield from ()
        return []

    def is_latest(self, message_id: str | None, text: Any) -> bool:
        """Whether the user has said nothing since this message, as far as the host can see."""
        return True

    def is_first(self, kept: Reply) -> bool:
        """False if the conversation shows an earlier look-up, which the journal has lost."""
        return True

    def shown_commits(self) -> dict[str, Counter[str | None]]:
        """For each tool, the ids of the commits that the conversation shows as made."""
        return {}

    def shown_reads(self) -> Counter[str | None]:
        """For each tool, how many of its replies the conversation shows."""
        return Counter()

    def _unlogged_reads(self) -> frozenset[str]:
        rulebook, log = self.shared.rulebook, self.thread.log
        if self.thread.id is None and self.has_earlier_turn:
            return frozenset(rulebook.counted_reads)
        shown, reads = self.shown_reads(), rulebook.counted_reads - rulebook.commits.keys()
        return frozenset(tool for tool in reads if shown[tool] > len(log.of(f"read:{tool}")))

    def viewpoint(self, own: Reply | None = None) -> Viewpoint:
        """`own` is the reply of a guarded read, which is judged as if it were kept."""
        rulebook, log = self.shared.rulebook, self.thread.log
        if not rulebook.remembers:
            return _PLAIN_VIEW
        latest = log.latest_said() if rulebook.hears or rulebook.asks_user else None
        said = (latest and latest.body) or {}
        first = log.first_kept if rulebook.kept_tools else None
        if first is None and own is not None and own.tool in rulebook.kept_tools:
            first = own
        return Viewpoint(
            self.turn if rulebook.shown_tools or rulebook.counted_reads else None,
            self.hears,
            is_latest=not said or "missed" in said or self.is_latest(said["id"], said["text"]),
            is_whole=first is None or self.is_first(first),
            unlogged=self._unlogged_reads() if rulebook.counted_reads else frozenset(),
        )

    def parameters_of_source(self, tool: str) -> Parameters | None:
        source = self.shared.sources.get(tool)
        return source.parameters if source else self.parameters(tool)

    def is_commit(self, invocation: Invocation) -> bool:
        """A call to a commit is one, unless its arguments meet the commit's `read_when`."""
        commit = self.shared.rulebook.commits.get(invocation.tool)
        if commit is None or commit.read_when is None:
            return commit is not None
        try:
            args, now = invocation.args(), self.shared.options.now()
        except Exception:
            return True
        return not commit.is_read(args, self.thread.context.data, now)


_PLAIN_VIEW = Viewpoint()


@dataclass(frozen=True, slots=True)
class Outcome:
    """What became of a call. `Conversation.call` returns it.

    Attributes:
        status: `ran`; `withheld`; `repeated`, when the journal answered a retry; or `paused`,
            for a person.
        result: What the tool returned. After a repeat, it is the recorded value, as JSON.
        receipt: The receipt, if the call left one.
        question: What to ask a person, if the call is paused.
        call_id: The id to give with that person's answer.
        args: The arguments that the person is asked about.
        by: Who is asked: a `reviewer`, or the `user`, for whom `chat.ask()` has the text.
        question_id: The id of a reviewer's question, for `guard.answer`.

    Example:
        ```python
        outcome = chat.call("pay", {"invoice_id": "INV-7", "amount": 42800})
        reply_to_model = outcome.message
        ```
    """

    status: Literal["ran", "withheld", "repeated", "paused"]
    result: Any = None
    receipt: Receipt | None = None
    question: str | None = None
    call_id: str | None = None
    args: dict[str, Any] | None = None
    by: Literal["reviewer", "user"] | None = None
    question_id: str | None = None
    _description: str | None = field(default=None, repr=False)
    """The question without the call, for a host that shows the two apart."""
    _instead: str | None = field(default=None, repr=False)
    """The guard's words, where the model gets no result."""
    _notice: str = field(default="", repr=False)
    """The guard's words, in front of the result."""
    _could_not_ask: bool = field(default=False, repr=False)

    @property
    def message(self) -> str:
        """The text for the model: the result, or why there is none."""
        return self._notice + (_as_text(self.result) if self._instead is None else self._instead)


def withheld(message: str, receipt: Receipt | None = None) -> Outcome:
    return Outcome("withheld", receipt=receipt, _instead=message)


def paused(question: Question, note: str) -> Outcome:
    description, is_for_user = question.description + note, question.by == "user"
    with_call = messages.with_call(description, question.tool, question.args)
    return Outcome(
        "paused",
        question=description if is_for_user else with_call,
        args=question.args,
        by=question.by,
        question_id=question.id,
        _description=description,
        _instead=messages.waiting(question.tool, question.by),
    )


def _as_text(result: Any) -> str:
    if isinstance(result, str):
        return result
    try:
        return json.dumps(for_display(plain(result)), ensure_ascii=False)
    except UnreadableError:
        return str(result)
