"""One recorded conversation as tool calls, each paired with its reply."""

from collections import defaultdict, deque
from collections.abc import Collection
from dataclasses import dataclass

from episem_guard.replay.blocks import Answer, CallOrReply, Missing, ToolRequest, UserTurn
from episem_guard.replay.forms import Logged
from episem_guard.replay.limits import BrokenRecordError
from episem_guard.replay.recorded import read_message
from episem_guard.replay.unread import refuse_hidden_commits

MAX_MESSAGES = 100_000
MAX_CALLS_IN_A_MESSAGE = 1_000


@dataclass(slots=True, eq=False)
class RecordedCall:
    request: ToolRequest
    message: int
    """The position of the assistant's message."""
    answer: Answer | None = None


@dataclass(frozen=True, slots=True)
class Batch:
    """Calls that are made together, and those that are answered before any other is made."""

    begun: list[RecordedCall]
    ended: list[RecordedCall]


@dataclass(frozen=True, slots=True)
class Transcript:
    steps: list[Batch | UserTurn | Missing]
    stray_replies: int
    """How many replies answer no call. They are never evidence."""

    @property
    def exchanges(self) -> list[RecordedCall]:
        return [exchange for step in self.steps if type(step) is Batch for exchange in step.begun]

    @property
    def missing(self) -> Missing | None:
        return next((step for step in self.steps if type(step) is Missing), None)


def read_transcript(recording: Logged, commits: Collection[str]) -> Transcript:
    refuse_hidden_commits(recording.unread, commits)
    if len(recording.messages) > MAX_MESSAGES:
        raise BrokenRecordError(f"it holds more than the limit of {MAX_MESSAGES:,} messages")
    steps: list[Batch | UserTurn | Missing] = [recording.missing] if recording.missing else []
    stray_replies, is_tools_turn = 0, False
    waiting: dict[str | None, deque[RecordedCall]] = {}
    for position, raw in enumerate(recording.messages):
        try:
            events, unread, words, is_assistants, missing = read_message(raw)
            refuse_hidden_commits(unread, commits)
            if sum(isinstance(event, ToolRequest) for event in events) > MAX_CALLS_IN_A_MESSAGE:
                raise BrokenRecordError(f"it makes over {MAX_CALLS_IN_A_MESSAGE:,} tool calls")
        except BrokenRecordError as error:
            raise BrokenRecordError(f"message {position}: {error}") from None
        if missing:
            steps.append(missing)
        for requests, answers in _rounds(events):
            begun = [RecordedCall(request, position) for request in requests]
            # Providers reuse ids, so an id stands for the latest message that has it.
            waiting.update(_by_id(begun))
            ended = [found for answer in answers if (found := _pair(answer, waiting))]
            stray_replies += len(answers) - len(ended)
            if begun or ended:
                steps.append(Batch(begun, ended))
            if any(answer.call_id not in waiting for answer in answers):
                steps.append(Missing("a reply whose call is not there"))
        if is_assistants:
            is_tools_turn = bool(events) and isinstance(events[-1], ToolRequest)
        if words and recording.has_user and not missing:
            steps.append(UserTurn(None) if words.may_be_a_tools and is_tools_turn else words)
    return Transcript(steps, stray_replies)


def _rounds(events: list[CallOrReply]) -> list[tuple[list[ToolRequest], list[Answer]]]:
    """Calls that were made together, each group with the replies that came before the next."""
    rounds: list[tuple[list[ToolRequest], list[Answer]]] = [([], [])]
    for event in events:
        requests, answers = rounds[-1]
        if isinstance(event, Answer):
            answers.append(event)
        elif answers:
            rounds.append(([event], []))
        else:
            requests.append(event)
    return rounds


def _by_id(exchanges: list[RecordedCall]) -> dict[str | None, deque[RecordedCall]]:
    groups: dict[str | None, deque[RecordedCall]] = defaultdict(deque)
    for exchange in exchanges:
        groups[exchange.request.call_id].append(exchange)
    return groups


def _pair(answer: Answer, waiting: dict[str | None, deque[RecordedCall]]) -> RecordedCall | None:
    candidates = waiting.get(answer.call_id, deque())
    for exchange in candidates:
        if not answer.tool or answer.tool == exchange.request.tool:
            candidates.remove(exchange)
            exchange.answer = answer
            return exchange
    return None
