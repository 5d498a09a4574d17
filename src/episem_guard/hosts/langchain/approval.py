"""Asking a person, in LangChain's approval format.

LangGraph restarts a node on resume and matches answers to interrupts by position alone. So each
question is saved with the thread's checkpoints, and its answer counts only for what it showed.
"""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, empty_checkpoint
from langgraph.types import interrupt

from episem_guard.data.values import UnreadableError, frozen, plain
from episem_guard.evidence.records import Decision, Frozen, MissingFact
from episem_guard.evidence.redaction import MASK
from episem_guard.guard.effects import Effect, Steps
from episem_guard.hosts.langchain.site import Site
from episem_guard.journal.receipt import Approval

_CHANNEL = "questions"
_NO_TASK = "00000000-0000-0000-0000-000000000000"
_RESUME = "__resume__"


class Question(Frozen):
    args: dict[str, Any]
    description: str
    rules: list[str]
    missing: list[MissingFact]
    was_shown: bool = True


def question_about(args: dict[str, Any], decision: Decision, description: str) -> Question:
    rules = _undecided(decision)
    return Question(args=args, description=description, rules=rules, missing=decision.missing)


def covers(approval: Approval, args: dict[str, Any], decision: Decision) -> bool:
    """Whether what the person answered lets this call run as it is judged now."""
    if approval.decision == "edit":
        return decision.verdict == "allow"
    return (
        approval.decision == "approve"
        and decision.verdict != "deny"
        and frozen(approval.args) == frozen(args)
        and set(_undecided(decision)) <= set(approval.rules)
        and all(fact in approval.missing for fact in decision.missing)
    )


def _undecided(decision: Decision) -> list[str]:
    rules = (rule for rule in decision.rules if rule.verdict == "unknown")
    return [f"{rule.name}: {rule.error}" if rule.error else rule.name for rule in rules]


class Interview:
    """The questions about one call."""

    def __init__(self, site: Site, tool: str, saver: BaseCheckpointSaver[Any]) -> None:
        self._site, self._tool, self._saver = site, tool, saver
        self._questions: list[Question] = []
        self._version: Any = None
        self._address = self._at(f"episem_approval:{site.run_key}:{tool}")
        self.was_garbled = False
        """The last answer could not be understood."""

    def answers(self) -> Steps[list[Approval]]:
        """What has been answered, oldest first. Pauses again at a question that is still open."""
        saver = self._saver
        saved = yield Effect(partial(saver.get, self._address), partial(saver.aget, self._address))
        if saved is not None:
            self._version = saved["channel_versions"][_CHANNEL]
            stored = json.loads(saved["channel_values"][_CHANNEL])
            self._questions = [Question.model_validate(question) for question in stored]
        approvals = []
        for question in self._questions:
            answer = interrupt(self._request(question))
            if question.was_shown:
                approval = self._understand(question, answer)
                self.was_garbled = approval is None
                approvals += [approval] if approval else []
        return approvals

    def ask(self, question: Question) -> Steps[None]:
        """Pause the graph. This never returns."""
        yield self._spend_last_answer()
        while True:
            yield self._save([*self._questions, question])
            interrupt(self._request(question))
            # An answer was already waiting, so it was not given to this question.
            self._questions.append(question.model_copy(update={"was_shown": False}))

    def _request(self, question: Question) -> dict[str, Any]:
        action = {"name": self._tool, "args": question.args, "description": question.description}
        review = {"action_name": self._tool, "allowed_decisions": ["approve", "edit", "reject"]}
        return {"action_requests": [action], "review_configs": [review]}

    def _understand(self, question: Question, answer: Any) -> Approval | None:
        decisions = answer.get("decisions") if isinstance(answer, Mapping) else None
        if not isinstance(decisions, list | tuple) or not decisions:
            return None
        if not all(isinstance(decision, Mapping) for decision in decisions):
            return None
        shown = partial(Approval, **question.model_dump(exclude={"was_shown"}))
        for decision in decisions:
            if decision.get("type") == "reject":
                return shown(decision="reject", message=str(decision.get("message") or "") or None)
        match decisions:
            case [{"type": "approve"}]:
                return shown(decision="approve")
            case [{"type": "edit", "edited_action": {"args": Mapping() as args} as action}]:
                if action.get("name", self._tool) != self._tool:
                    hidden = self._site.shared.rulebook.commits[self._tool].spec.sensitive
                    told = {name: MASK if name in hidden else args[name] for name in args}
                    reason = f"Call {action['name']} instead, with {told}."
                    return shown(decision="reject", message=reason)
                try:
                    return shown(decision="edit", edited_args=plain(args))
                except UnreadableError:
                    return None
        return None

    def _save(self, questions: list[Question]) -> Effect:
        checkpoint = empty_checkpoint()
        self._version = self._saver.get_next_version(self._version, None)
        checkpoint["channel_versions"] = versions = {_CHANNEL: self._version}
        checkpoint["channel_values"] = {_CHANNEL: json.dumps([q.model_dump() for q in questions])}
        arguments: Any = self._address, checkpoint, {"source": "update", "step": -1}, versions
        return Effect(partial(self._saver.put, *arguments), partial(self._saver.aput, *arguments))

    def _spend_last_answer(self) -> Effect:
        # LangGraph keeps the last `Command(resume=...)` of a step, and a later `invoke(None)` would
        # hand it to the next question too, as if the person had approved that as well.
        root = self._at("")
        root["configurable"]["checkpoint_id"] = self._site.configurable["checkpoint_map"][""]
        arguments = root, [(_RESUME, None)], _NO_TASK
        saver = self._saver
        return Effect(partial(saver.put_writes, *arguments), partial(saver.aput_writes, *arguments))

    def _at(self, namespace: str) -> RunnableConfig:
        return {"configurable": {"thread_id": self._site.thread.id, "checkpoint_ns": namespace}}
