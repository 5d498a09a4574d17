"""Where a record keeps its messages: a log of requests, a LangGraph thread or a LangSmith run."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from episem_guard.data.values import UnreadableError
from episem_guard.replay.blocks import Missing, read_block
from episem_guard.replay.limits import BrokenRecordError, embedded_json
from episem_guard.replay.unread import Unread

_KEYS_OF_A_RESPONSE = ("output", "outputs", "response", "choices", "content")
"""Where a log of requests may keep the last turn. Other keys of a record are its metadata."""
_THREAD_KEYS = ("thread_id", "session_id", "conversation_id")


class Logged(NamedTuple):
    """The messages of one conversation, as a record holds them."""

    messages: list[Any]
    unread: Sequence[Unread] = ()
    thread: str | None = None
    """Set where other records may repeat these messages, as the runs of one trace do."""
    has_user: bool = True
    """False for a sub-agent, whose task was written by another agent."""
    is_unfinished: bool = False
    """A trace that gave no outputs, so its root does not show what the agent did."""
    missing: Missing | None = None
    """Set if it goes on from turns that only the provider holds."""


class OtherRun(NamedTuple):
    """A LangSmith run that holds no conversation of its own."""

    thread: str
    tool: str | None


def starts_a_conversation(entry: Any) -> bool:
    """Whether a list with this first entry is a list of messages, and not of records."""
    if isinstance(entry, dict) and "content" in entry:
        return not _is_request(entry)
    return _is_message(entry) or isinstance(entry, str | int | float)


def recordings_in(record: Any) -> Iterator[Logged | OtherRun]:
    match record:
        case list():
            yield Logged(record)
        case dict() if _is_request(record) and isinstance(record.get("messages", []), list):
            yield _request(record)
        case {"values": {"messages": list() as messages} | (list() as messages)}:
            thread = record.get("thread_id") or _object(record, "checkpoint").get("thread_id")
            is_nested = _object(record, "checkpoint").get("checkpoint_ns")
            yield Logged(messages, (), thread and str(thread), has_user=not is_nested)
            yield from _subgraphs(record)
        case {"values": {} | None} if not record["values"]:
            yield Logged([])
        case {"inputs": _} | {"run_type": _}:
            yield _run(record)
            for child in _list(record, "child_runs"):
                yield from recordings_in(child)
        case {"runs": list() as runs}:
            for run in runs:
                yield from recordings_in(run)
        case _:
            found = "a single message" if _is_message(record) else "not a conversation"
            raise BrokenRecordError(
                f"this is {found}; a record is a list of messages, an object with a 'messages' or"
                " 'input' list, a LangGraph thread with 'values.messages', or a LangSmith run"
            )


def _is_request(value: dict[str, Any]) -> bool:
    match value:
        case {"messages": _} | {"input": list()} | {"input": str(), "output": list()}:
            return True
    return False


def _is_message(value: Any) -> bool:
    if isinstance(value, dict):
        return not _is_request(value) and not value.keys().isdisjoint(("role", "type"))
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _request(record: dict[str, Any]) -> Logged:
    rest = {key: record[key] for key in _KEYS_OF_A_RESPONSE if key in record}
    if "messages" in record:
        messages = record["messages"]
    else:
        output = rest.pop("output") if isinstance(rest.get("output"), list) else []
        messages = _as_messages(record["input"]) + output
    # Anthropic's answer has its blocks here, and a log may have added them to the messages too.
    if any(isinstance(block, dict) and read_block(block) for block in _list(rest, "content")):
        content = rest.pop("content")
        if content != _content(messages[-1] if messages else None):
            messages = [*messages, {"role": "assistant", "content": content}]
    unread = [Unread(f"its key '{key}'", {key: rest[key]}) for key in rest]
    holders = (record, _object(record, "request"), _object(record, "response"))
    return Logged(messages, unread, missing=_continued(*holders))


def _continued(*requests: dict[str, Any]) -> Missing | None:
    """OpenAI's Responses API can keep a conversation itself, and be sent only the new turn."""
    for request in requests:
        if request.get("previous_response_id"):
            return Missing("previous_response_id")
        # Beside `messages`, the key is a log's own name for the conversation.
        if request.get("conversation") and "messages" not in request:
            return Missing("a conversation that the provider keeps")
    return None


def _subgraphs(state: dict[str, Any]) -> Iterator[Logged | OtherRun]:
    for task in _list(state, "tasks"):
        if "messages" in _object(_object(task, "state"), "values"):
            yield from recordings_in(task["state"])


def _run(run: dict[str, Any]) -> Logged | OtherRun:
    """A trace's root holds the agent's conversation, and each model call holds what it was sent."""
    metadata = _object(_object(run, "extra"), "metadata") or _object(run, "metadata")
    names = (*map(metadata.get, _THREAD_KEYS), run.get("trace_id"), run.get("id"))
    thread = str(next(filter(None, names), ""))
    kind = run.get("run_type")
    if kind == "tool":
        return OtherRun(thread, str(run.get("name")))
    if run.get("parent_run_id") and kind not in ("llm", "chat_model"):
        return OtherRun(thread, None)
    inputs, outputs = _object(run, "inputs"), _object(run, "outputs")
    given = inputs.get("messages", inputs.get("input"))
    answered, rest = _answer(outputs)
    if not answered and "messages" not in inputs and not isinstance(given, list):
        return OtherRun(thread, None)
    asked = _as_messages(given) if "messages" in inputs or isinstance(given, list | str) else []
    # A graph returns its whole state. Anything else returns only what it added.
    if "messages" in outputs and asked and _content(asked[-1]) in map(_content, answered):
        asked = []
    is_nested = "|" in str(metadata.get("langgraph_checkpoint_ns"))
    has_user = not is_nested and metadata.get("langgraph_node") != "tools"
    unread, is_unfinished = [Unread("its outputs", rest)], not outputs and kind == "chain"
    missing = _continued(inputs, outputs, _object(_object(run, "extra"), "invocation_params"))
    return Logged(asked + answered, unread, thread or None, has_user, is_unfinished, missing)


def _answer(outputs: dict[str, Any]) -> tuple[list[Any], Any]:
    """The messages in a run's outputs, and the part that was not read and could hold a call."""
    match outputs:
        case {"messages": messages}:
            return _as_messages(messages), None
        case {"generations": [[{"message": message}, *rest], *more]}:
            return [message], [rest, more]
        case {"generations": [{"message": message}, *rest]} | {
            "choices": [{"message": message}, *rest]
        }:
            return [message], rest
        case {"output": [dict(), *_] as items} if all(map(_is_message, items)):
            return items, None
        case {"output": dict() as message} | {"message": message} | message if _is_message(message):
            return [message], None
        case {"output": dict() as wrapped}:
            return _answer(wrapped)
    return [], outputs


def _as_messages(given: Any) -> list[Any]:
    """In any form that a graph or a model takes them."""
    match given:
        case [[dict(), *_] as only_batch]:
            return list(only_batch)
        case list():
            return [["user", each] if isinstance(each, str) else each for each in given]
    return _as_messages([given]) if given else []


def _content(message: Any) -> Any:
    match message:
        case [_, content] | {"content": content} | {"kwargs": {"content": content}}:
            return content
    return message


def _object(holder: Any, key: str) -> dict[str, Any]:
    value = holder.get(key) if isinstance(holder, dict) else None
    if isinstance(value, str):
        # LangSmith's bulk export keeps objects as JSON text.
        try:
            value = embedded_json(value)
        except UnreadableError as error:
            raise BrokenRecordError(f"its '{key}' cannot be read: {error}") from None
        except (ValueError, RecursionError):
            return {}
    return value if isinstance(value, dict) else {}


def _list(holder: dict[str, Any], key: str) -> list[Any]:
    value = holder.get(key)
    return value if isinstance(value, list) else []
