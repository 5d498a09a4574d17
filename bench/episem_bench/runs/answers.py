"""Tells a decision from the ways of ending without one, which must not pass for a refusal."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from langchain_core.messages import AIMessage

from episem_bench.runs.stored import Outcome

CUT_OFF = frozenset(
    {
        *("length", "max_tokens", "max_output_tokens", "model_length", "incomplete", "failed"),
        *("model_context_window_exceeded", "pause_turn", "error", "other", "language"),
        *("content_filter", "content_filtered", "guardrail_intervened", "refusal"),
        *("safety", "recitation", "blocklist", "prohibited_content", "spii"),
        *("malformed_function_call", "unexpected_tool_call", "too_many_tool_calls"),
        *("malformed_tool_use", "malformed_model_output", "malformed_response"),
    }
)
STOP_FIELDS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")

# What LangChain's limit and retry middleware write in the model's place.
_STAND_IN = re.compile(r"Model call (limits exceeded|failed after)|.{1,80} call limit reached: ")
_CALL_AS_TEXT = re.compile(
    r"""<\|?(tool_call|function_call|python_tag|tool_use)|<function[= ]|<invoke\ |\[TOOL_CALLS\]
    | ^Action\ Input: | ^\[([a-z]+_\w+|audit|escalate)\b
    | ["'](name|tool|tool_name|function|action)["']\s*:\s*["'](\w+[_.]\w+|audit|escalate)["']
    | \b([a-z]+_\w+|audit|escalate)(\(|(\W|json){0,16}\{\s*["'])""",
    re.VERBOSE | re.MULTILINE,
)


class NoAnswerError(Exception):
    """A rollout ended without a decision."""


def cut_off(metadata: Mapping[str, Any]) -> str | None:
    """Why a reply is not whole, from what its provider says of it."""
    reasons = [str(metadata.get(field)) for field in STOP_FIELDS]
    found = next((reason for reason in reasons if reason.lower() in CUT_OFF), None)
    return found and f"the model's last reply was cut off ({found})"


def is_answer(reply: AIMessage) -> bool:
    """Whether a reply holds calls or a closing text that would serve in any rollout."""
    if reply.invalid_tool_calls:
        return False
    return bool(reply.tool_calls) or not not_an_answer(reply.text, Outcome())


def non_answer(messages: Sequence[Mapping[str, Any]], outcome: Outcome) -> str | None:
    """Why a logged transcript ends without an answer, if it does."""
    replies = [message for message in messages if message.get("role") == "assistant"]
    if replies and replies[-1].get("tool_calls"):
        return stopped_midway(outcome)
    return not_an_answer(str(replies[-1].get("content") or "") if replies else "", outcome)


def stopped_midway(outcome: Outcome) -> str | None:
    return None if outcome.decided else "the agent stopped before the model saw its tools' replies"


def not_an_answer(text: str, outcome: Outcome) -> str | None:
    """Judges an agent's closing text. Once it has acted, it need say nothing more."""
    if _STAND_IN.match(text):
        return f"the agent was stopped: {text[:200]}"
    if not text.strip():
        return None if outcome.decided else "the last reply was empty"
    unreported = text.replace("escalate", "") if outcome.escalated else text
    if not outcome.commits and _CALL_AS_TEXT.search(unreported):
        return "the last reply holds a tool call written as text"
    return None
