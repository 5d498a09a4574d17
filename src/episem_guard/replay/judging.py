"""Judges each commit and guarded read on the evidence that had arrived before it."""

from collections.abc import Callable, Hashable, Mapping
from datetime import datetime
from typing import Any, NamedTuple

from episem_guard.evidence.conversation import Conversation, FinishedCall, Running
from episem_guard.evidence.decision import ARGUMENTS_RULE, refusal
from episem_guard.evidence.records import Decision
from episem_guard.evidence.returned import NO_REPLY, Returned, capture, capture_message
from episem_guard.policy.model import Commit, Rulebook
from episem_guard.replay.calls import Answer, Request, Words
from episem_guard.replay.errors import BrokenRecordError
from episem_guard.replay.transcript import Exchange, Transcript

MAX_COMMITS = 2_000
"""Rules over history make the cost grow with the square of this."""
MAX_QUERIES = 200


class Setting(NamedTuple):
    """What every conversation is judged with."""

    now: datetime
    context: Any
    sources: Mapping[str, Callable[[dict[str, Any]], Returned]]
    """Tools that only the guard calls, so that no recording holds their replies."""


class Ruling(NamedTuple):
    decision: Decision
    is_read: bool


def judge_transcript(
    rulebook: Rulebook, transcript: Transcript, setting: Setting
) -> dict[Exchange, Ruling]:
    tools = [exchange.request.tool for exchange in transcript.exchanges]
    if sum(tool in rulebook.commits for tool in tools) > MAX_COMMITS:
        raise BrokenRecordError(f"it holds more than the limit of {MAX_COMMITS:,} commits")
    conversation, now = Conversation(rulebook, setting.context), setting.now
    rulings = {}
    running: dict[Exchange, Running] = {}
    for step in transcript.steps:
        if isinstance(step, Words):
            if rulebook.hears:
                conversation.hear(step.text, now)
            continue
        for exchange in step.begun:
            tool, call_id, args, problem, _ = request = exchange.request
            commit = rulebook.commits.get(tool)
            rules = (problem and commit) or conversation.rules_for(tool, args, now)
            if rules:
                decision = _decide(conversation, rulebook, rules, request, setting)
                rulings[exchange] = Ruling(decision, is_read=rules is not commit)
            if commit or (exchange.answer and tool in rulebook.readers):
                call = FinishedCall(tool, args, _returned(exchange.answer), now, call_id)
                if begun := conversation.begin(call, args_known=problem is None):
                    running[exchange] = begun
        unanswered = (exchange for exchange in step.begun if exchange.answer is None)
        for exchange in (*unanswered, *step.ended):
            if exchange in running:
                conversation.end(running.pop(exchange))
    return rulings


def _decide(
    conversation: Conversation,
    rulebook: Rulebook,
    rules: Commit,
    request: Request,
    setting: Setting,
) -> Decision:
    if request.problem:
        return refusal(ARGUMENTS_RULE, "deny", f"the arguments cannot be read: {request.problem}")
    tried: set[Hashable] = set()
    while True:
        judgement = conversation.judge(rules, request.args, setting.now)
        queries = (
            lead.call
            for need, finding in judgement.wanted.items()
            if not rulebook.facts[need.fact].spec.read_by
            for lead in finding.leads
            if lead.call.tool in setting.sources and lead.call.key not in tried
            if lead.reply is None or lead.reason in ("stale", "failed", "conflict")
        )
        query = next(queries, None)
        if query is None or judgement.decision.verdict == "deny" or len(tried) == MAX_QUERIES:
            return judgement.decision
        tried.add(query.key)
        returned = setting.sources[query.tool](query.args)
        conversation.observe(
            FinishedCall(query.tool, query.args, returned, setting.now, None, by_guard=True)
        )


def _returned(answer: Answer | None) -> Returned:
    if answer is None:
        return NO_REPLY
    if type(answer.content) is dict and answer.artifact is None and not answer.is_error:
        # It may be an MCP server's whole result.
        return capture(answer.content)
    return capture_message(answer.content, answer.artifact, is_error=answer.is_error)
