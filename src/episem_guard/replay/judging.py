"""Judges each commit of a transcript on the evidence that had arrived before it."""

from datetime import datetime
from typing import Any

from episem_guard.evidence.conversation import Conversation, FinishedCall, Running
from episem_guard.evidence.decision import ARGUMENTS_RULE, refusal
from episem_guard.evidence.records import Decision
from episem_guard.evidence.returned import NO_REPLY, capture_message
from episem_guard.policy.model import Commit, Rulebook
from episem_guard.replay.calls import Request
from episem_guard.replay.errors import BrokenRecordError
from episem_guard.replay.transcript import Exchange, Transcript

MAX_COMMITS = 2_000
"""Rules over history make the cost grow with the square of this."""


def judge_transcript(
    rulebook: Rulebook, transcript: Transcript, now: datetime, context: Any
) -> dict[Exchange, Decision]:
    tools = [exchange.request.tool for exchange in transcript.exchanges]
    if sum(tool in rulebook.commits for tool in tools) > MAX_COMMITS:
        raise BrokenRecordError(f"it holds more than the limit of {MAX_COMMITS:,} commits")
    conversation = Conversation(rulebook, context)
    decisions = {}
    running: dict[Exchange, Running] = {}
    for step in transcript.steps:
        for exchange in step.begun:
            request = exchange.request
            if commit := rulebook.commits.get(request.tool):
                decisions[exchange] = _decide(conversation, commit, request, now)
            elif exchange.answer is None or request.tool not in rulebook.readers:
                continue
            call = _finished(exchange, now)
            if begun := conversation.begin(call, args_known=request.problem is None):
                running[exchange] = begun
        unanswered = (exchange for exchange in step.begun if exchange.answer is None)
        for exchange in (*unanswered, *step.ended):
            if exchange in running:
                conversation.end(running.pop(exchange))
    return decisions


def _decide(
    conversation: Conversation, commit: Commit, request: Request, now: datetime
) -> Decision:
    if request.problem:
        return refusal(ARGUMENTS_RULE, "deny", f"the arguments cannot be read: {request.problem}")
    return conversation.judge(commit, request.args, now).decision


def _finished(exchange: Exchange, now: datetime) -> FinishedCall:
    (tool, call_id, args, *_), answer = exchange.request, exchange.answer
    returned = NO_REPLY
    if answer is not None:
        returned = capture_message(answer.content, answer.artifact, is_error=answer.is_error)
    return FinishedCall(tool, args, returned, now, call_id)
