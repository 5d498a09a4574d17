"""`Policy` and `Ledger`: the guard's decision without any agent framework."""

import threading
from collections.abc import Hashable, Mapping
from datetime import UTC, datetime
from os import PathLike
from typing import Any

from episem_guard.data.spelling import hint
from episem_guard.data.values import UnreadableError, plain_arguments
from episem_guard.evidence.context import Context, read_context
from episem_guard.evidence.conversation import Conversation, FinishedCall
from episem_guard.evidence.decision import ARGUMENTS_RULE, refusal
from episem_guard.evidence.records import Decision
from episem_guard.evidence.returned import capture
from episem_guard.policy.compile import compile_policy
from episem_guard.policy.document import read_text
from episem_guard.policy.errors import PolicyError
from episem_guard.policy.model import Rulebook

_MAX_VIEWS = 8


class Ledger:
    """The tool calls of one conversation, reads and commits alike."""

    def __init__(self) -> None:
        self._calls: list[FinishedCall] = []
        self._views: dict[Hashable, tuple[Conversation, int, Context]] = {}
        self._lock = threading.Lock()

    def record(
        self,
        tool: str,
        args: Mapping[str, Any],
        result: Any,
        *,
        at: datetime | None = None,
        call_id: str | None = None,
    ) -> None:
        """Note a finished call. `result` is what the tool returned, or the exception it raised.

        `at` is when a read began, or a commit ended; by default, now.
        """
        returned = capture(result, call_id=call_id)
        finished = FinishedCall(
            tool, plain_arguments(dict(args)), returned, _aware(at, "at"), call_id
        )
        with self._lock:
            self._calls.append(finished)

    def _view(self, rulebook: Rulebook, context: Context) -> Conversation:
        key = rulebook, context.key
        view = self._views.get(key)
        if view is not None and view[1] == len(self._calls):
            return view[0]
        conversation, seen = view[:2] if view else (Conversation(rulebook, context.data), 0)
        for call in self._calls[seen:]:
            conversation.observe(call)
        if len(self._views) >= _MAX_VIEWS:
            self._views.clear()
        self._views[key] = conversation, len(self._calls), context
        return conversation


class Policy:
    """A checked and compiled policy file. It is immutable, and safe to share between threads."""

    def __init__(self, rulebook: Rulebook) -> None:
        if not isinstance(rulebook, Rulebook):
            raise TypeError("make a Policy with Policy.load(path) or Policy.parse(text)")
        self._rulebook = rulebook

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Policy":
        """Read a YAML or JSON file. Raises `PolicyError` with the file, line and cause."""
        return cls(compile_policy(read_text(path), str(path)))

    @classmethod
    def parse(cls, text: str) -> "Policy":
        """Like `load`, for a policy that is already in memory."""
        return cls(compile_policy(text, "<policy>"))

    @property
    def name(self) -> str:
        return self._rulebook.name

    @property
    def digest(self) -> str:
        """SHA-256 of the content, without comments and layout."""
        return self._rulebook.digest

    def decide(
        self,
        tool: str,
        args: Mapping[str, Any],
        ledger: Ledger,
        *,
        now: datetime | None = None,
        context: Any = None,
    ) -> Decision:
        """Judge a call to a commit on the evidence in `ledger`. Nothing is queried or recorded."""
        rulebook = self._rulebook
        commit = rulebook.commits.get(tool)
        if commit is None:
            cause = f"'{tool}' is not among the commits.{hint(tool, rulebook.commits)}"
            raise PolicyError(cause, rulebook.document.file)
        try:
            arguments = plain_arguments(dict(args))
        except UnreadableError as error:
            return refusal(ARGUMENTS_RULE, "deny", f"the arguments cannot be read: {error}")
        with ledger._lock:
            conversation = ledger._view(rulebook, read_context(context))
            return conversation.judge(commit, arguments, _aware(now, "now")).decision

    def __repr__(self) -> str:
        return f"<Policy {self.name} {self.digest[:12]}>"


def rulebook_of(policy: Policy | str | PathLike[str]) -> Rulebook:
    return (policy if isinstance(policy, Policy) else Policy.load(policy))._rulebook


def _aware(moment: datetime | None, name: str) -> datetime:
    if moment is None:
        return datetime.now(UTC)
    if not isinstance(moment, datetime) or moment.tzinfo is None:
        raise ValueError(f"{name} must be a datetime with a time zone, such as datetime.now(UTC)")
    return moment if type(moment) is datetime else datetime.fromtimestamp(moment.timestamp(), UTC)
