"""One recorded conversation as tool calls, each paired with its reply."""

from collections import defaultdict, deque
from dataclasses import dataclass
from typing import Any

from episem_guard.replay.messages import Answer, Request, read_message
from episem_guard.replay.records import BrokenRecordError, is_message

MAX_MESSAGES = 100_000
MAX_CALLS_IN_A_MESSAGE = 1_000


@dataclass(slots=True, eq=False)
class Exchange:
    request: Request
    message: int
    """The position of the assistant's message."""
    answer: Answer | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """The calls that one message makes, and those that it answers."""

    begun: list[Exchange]
    ended: list[Exchange]


@dataclass(frozen=True, slots=True)
class Transcript:
    steps: list[Step]
    stray_replies: int
    """How many replies answer no call. They are never evidence."""

    @property
    def exchanges(self) -> list[Exchange]:
        return [exchange for step in self.steps for exchange in step.begun]


def read_transcript(record: Any) -> Transcript:
    steps, stray_replies = [], 0
    waiting: dict[str | None, deque[Exchange]] = {}
    for position, raw in enumerate(_messages(record)):
        try:
            requests, answers = read_message(raw)
            if len(requests) > MAX_CALLS_IN_A_MESSAGE:
                raise BrokenRecordError(f"it makes over {MAX_CALLS_IN_A_MESSAGE:,} tool calls")
        except BrokenRecordError as error:
            raise BrokenRecordError(f"message {position}: {error}") from None
        begun = [Exchange(request, position) for request in requests]
        # Providers reuse ids, so an id stands for the latest message that has it.
        waiting.update(_by_id(begun))
        ended = [found for answer in answers if (found := _pair(answer, waiting))]
        stray_replies += len(answers) - len(ended)
        if begun or ended:
            steps.append(Step(begun, ended))
    return Transcript(steps, stray_replies)


def _messages(record: Any) -> list[Any]:
    messages = record.get("messages") if isinstance(record, dict) else record
    if not isinstance(messages, list):
        found = "a single message" if is_message(record) else "not a conversation"
        raise BrokenRecordError(
            f"this is {found}; a record is a list of messages, or an object with a 'messages' list"
        )
    if len(messages) > MAX_MESSAGES:
        raise BrokenRecordError(f"it holds more than the limit of {MAX_MESSAGES:,} messages")
    return messages


def _by_id(exchanges: list[Exchange]) -> dict[str | None, deque[Exchange]]:
    groups: dict[str | None, deque[Exchange]] = defaultdict(deque)
    for exchange in exchanges:
        groups[exchange.request.call_id].append(exchange)
    return groups


def _pair(answer: Answer, waiting: dict[str | None, deque[Exchange]]) -> Exchange | None:
    candidates = waiting.get(answer.call_id, deque())
    for exchange in candidates:
        if not answer.tool or answer.tool == exchange.request.tool:
            candidates.remove(exchange)
            exchange.answer = answer
            return exchange
    return None
