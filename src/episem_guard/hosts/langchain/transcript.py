"""What the guard takes from the messages in graph state. None of it can count for a commit."""

from collections import Counter, defaultdict
from collections.abc import Callable, Container, Sequence
from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    ChatMessage,
    HumanMessage,
    ToolCall,
    ToolMessage,
    convert_to_messages,
)
from langgraph.types import Overwrite

from episem_guard.evidence.events import key_of
from episem_guard.evidence.replies import Reply
from episem_guard.evidence.returned import words_in
from episem_guard.evidence.secrets import may_be_same
from episem_guard.guard.messages import is_withholding
from episem_guard.hosts.langchain import internals

JOURNAL = "episem_journal"
"""In the `response_metadata` of a model's message: the journal that has its commits and logins."""
HEARD = "episem_heard"
"""There too: the policy whose guard heard the input of that run."""
_NO_CALLS = AIMessage("")


def messages_of(state: Any) -> Sequence[Any]:
    if isinstance(state, list):
        return state
    fields = state if isinstance(state, dict) else getattr(state, "__dict__", {})
    for value in (fields.get("messages"), *fields.values()):
        if isinstance(value, list | tuple) and value and isinstance(value[-1], BaseMessage):
            return value
    return ()


def input_of(given: Any) -> Sequence[BaseMessage]:
    """The messages in a run's input. A run that is resumed has none."""
    found: Any
    found = given.get("messages") if isinstance(given, dict) else getattr(given, "messages", given)
    found = found.value if isinstance(found, Overwrite) else found
    try:
        return convert_to_messages(found if isinstance(found, list) else [found])
    except (ValueError, TypeError, NotImplementedError):
        return messages_of(given)


def has_a_models_turn(messages: Sequence[Any]) -> bool:
    """Other than calls at the very end, which a graph may be given to run."""
    is_to_run = bool(messages) and bool(getattr(messages[-1], "tool_calls", None))
    return any(
        isinstance(m, AIMessage | ToolMessage) for m in messages[: -1 if is_to_run else None]
    )


def caller(messages: Sequence[Any], call: ToolCall) -> AIMessage | None:
    """The model's message that made the call."""
    last = next((m for m in reversed(messages) if isinstance(m, AIMessage)), None)
    return last if last and any(each["id"] == call["id"] for each in last.tool_calls) else None


def run_key(origin: str, message: AIMessage | None, call: ToolCall, task: str) -> str:
    """The same for every retry and resume of a call, and different for every other call.

    Providers reuse call ids, so the id of the message and the place in it count too.
    """
    place: list[Any] = [task]
    if message is not None and message.id:
        namesakes = [each for each in message.tool_calls if each["id"] == call["id"]]
        same = (
            position
            for position, each in enumerate(namesakes)
            if (each["name"], each["args"]) == (call["name"], call["args"])
        )
        place = [message.id, next(same, 0)]
    return key_of(origin, call["id"], *place)


def begun_calls(
    messages: Sequence[Any],
    is_commit: Callable[[str, dict[str, Any]], bool],
    is_gone: Callable[[str], bool],
    journal: str | None,
) -> dict[str, Counter[str | None]]:
    """For each commit, the ids of the calls that the conversation shows may have taken effect.

    An error, or no answer at all, does not say that nothing happened. The `journal` does say so,
    if it was the guard's when the call was made and has no record of it. A tool that
    `is_gone` from the policy may have been renamed, which only its own journal could have told.
    """
    turns: list[tuple[AIMessage, dict[str | None, ToolMessage]]] = [(_NO_CALLS, {})]
    for message in messages:
        if isinstance(message, AIMessage):
            turns.append((message, {}))
        elif isinstance(message, ToolMessage):
            turns[-1][1][message.tool_call_id] = message
    ids: dict[str, Counter[str | None]] = defaultdict(Counter)
    for message, answers in turns:
        stamp = message.response_metadata.get(JOURNAL)
        is_on_record = journal is not None and stamp == journal
        is_lost = stamp not in (None, journal)
        calls = {call["id"]: call for call in message.tool_calls}
        is_over = message is not turns[-1][0]
        for call_id in answers.keys() | (calls.keys() if is_over else ()):
            call = calls.get(call_id) or ToolCall(name="", args={}, id=None)
            answer = answers.get(call_id)
            name = (answer and answer.name) or call["name"]
            if is_on_record and (answer is None or answer.status == "error"):
                continue
            counts = is_commit(name, call["args"]) or (is_lost and is_gone(name))
            if counts and not (answer and says_not_run(name, answer)):
                ids[name][call_id] += 1
    return ids


def shown_replies(messages: Sequence[Any]) -> Counter[str | None]:
    """For each tool, how many of its replies the conversation shows."""
    answers = (m for m in messages if isinstance(m, ToolMessage) and m.status != "error")
    return Counter(m.name for m in answers if not says_not_run(m.name or "", m))


def says_not_run(tool: str, answer: ToolMessage) -> bool:
    return is_withholding(tool, answer.content) or internals.is_refusal(tool, answer)


def may_be_users(message: Any) -> bool:
    """LangChain marks the messages that its middleware writes, and the guard those of tools."""
    return is_human(message) and internals.SOURCE not in message.additional_kwargs


def may_hold_words(message: Any) -> bool:
    return may_be_users(message) or (is_human(message) and is_summary(message))


def after_last(messages: Sequence[Any], test: Callable[[Any], bool]) -> Sequence[Any]:
    """The messages that follow the last one to pass the test, or all of them."""
    last = next((at for at in reversed(range(len(messages))) if test(messages[at])), -1)
    return messages[last + 1 :]


def is_summary(message: Any) -> bool:
    return bool(message.additional_kwargs.get(internals.SOURCE) == internals.SUMMARY)


def is_human(message: Any) -> bool:
    is_chat = isinstance(message, ChatMessage)
    return message.role in ("user", "human") if is_chat else isinstance(message, HumanMessage)


def is_first(
    messages: Sequence[Any], tools: Container[str], kept: Reply, journal: str | None
) -> bool:
    """False if another call of these tools had succeeded when the model made that of `kept`.

    If another agent made that, a call came before it which was made under another `journal`.
    """

    def is_kept(call: ToolCall) -> bool:
        versions = kept.asked, kept.args
        return call["name"] == kept.tool and any(may_be_same(a, call["args"]) for a in versions)

    calls: dict[str | None, ToolCall] = {}
    first, stamp, is_lost = None, None, False
    for message in messages:
        if isinstance(message, AIMessage):
            calls = {call["id"]: call for call in message.tool_calls if call["name"] in tools}
            stamp = message.response_metadata.get(JOURNAL)
            if (own := calls.get(kept.call_id)) and is_kept(own):
                return first in (None, (own["name"], own["args"]))
        elif first is None and isinstance(message, ToolMessage):
            call = calls.get(message.tool_call_id)
            if call and message.status != "error":
                first = call["name"], call["args"]
                is_lost = stamp not in (None, journal) and not is_kept(call)
    return not is_lost


def is_latest(messages: Sequence[Any], message_id: str | None, text: Any) -> bool:
    """False if a later message, as from `update_state`, could be the user's."""
    last = next(filter(may_be_users, reversed(messages)), None)
    return last is None or last.id == message_id or words_in(last.content) == text
