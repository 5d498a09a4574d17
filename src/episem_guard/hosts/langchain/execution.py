"""Running a commit once: the intent, the tool, the outcome. And answering a repeat of it."""

import logging
from typing import Any

from langchain_core.messages import ToolCall, ToolMessage

from episem_guard.data.values import UnreadableError, frozen, plain
from episem_guard.evidence.decision import outcome_of
from episem_guard.evidence.replies import Moment, Reply, tick
from episem_guard.evidence.returned import NO_REPLY, Returned, capture
from episem_guard.guard import messages
from episem_guard.guard.effects import Steps
from episem_guard.guard.lease import Lease
from episem_guard.hosts.langchain.case import Case
from episem_guard.hosts.langchain.invocation import tool_message
from episem_guard.hosts.langchain.threads import Thread
from episem_guard.journal.base import Entry, Recorded
from episem_guard.journal.receipt import Outcome

_logger = logging.getLogger("episem_guard")


def error_message(call: ToolCall, tool: str, text: str) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"] or "", name=tool, status="error")


def repeated(recorded: Recorded, case: Case) -> ToolMessage:
    """The answer to a call that the journal already holds."""
    receipt, call = recorded.receipt, case.invocation.call
    is_same = receipt.approval is not None or frozen(receipt.args) == frozen(case.args)
    reply = recorded.reply
    if reply is None or not is_same or receipt.outcome == "in_doubt" or receipt.settlement:
        return error_message(call, receipt.tool, messages.already_attempted(receipt))
    return ToolMessage(**plain(reply), tool_call_id=call["id"] or "", name=receipt.tool)


class Execution:
    def __init__(self, case: Case, thread: Thread, lease: Lease, entry: Entry) -> None:
        self._case, self._thread, self._lease, self._entry = case, thread, lease, entry
        self._is_recorded = False
        self.outcome: Outcome = "in_doubt"

    def declare(self) -> Steps[bool]:
        """Write the intent, and say whether that worked."""
        hold = self._lease.hold
        if hold is None:
            return False
        try:
            yield from self._lease.use(lambda: hold.begin(self._entry))
            self._is_recorded = True
        except Exception as error:
            _logger.error(
                "the intent to run %r was not recorded: %s", self._case.commit.name, error
            )
        return self._is_recorded

    def run(self) -> Steps[Any]:
        """The tool's output or exception passes through. Without a reply, it is in doubt."""
        case, invocation = self._case, self._case.invocation
        returned, message = NO_REPLY, None
        try:
            output = yield invocation.effect()
            message = tool_message(output, invocation.call["id"])
            returned = invocation.reply(output)
        except Exception as error:
            returned = capture(error)
            raise
        finally:
            context = self._thread.context.data
            self.outcome = outcome_of(case.commit, case.args, returned, case.now, context)
            if invocation.was_rejected:
                self.outcome = "failed"
            self._update_evidence(returned)
            yield from self._finish(message)
        return output

    def _update_evidence(self, returned: Returned) -> None:
        case, evidence = self._case, self._thread.evidence
        if self.outcome == "failed":
            return
        with evidence.lock:
            evidence.absorb()
            evidence.make_stale(self._entry.changes, ended := tick())
            self._thread.own_receipts.add(case.receipt_id)
        if self.outcome == "executed" and case.commit.name in evidence.rulebook.readers:
            began, call_id = Moment(case.now, ended + 1), case.invocation.call["id"]
            evidence.add(Reply(case.commit.name, case.args, returned, began, call_id))

    def _finish(self, message: ToolMessage | None) -> Steps[None]:
        hold = self._lease.hold
        if hold is None or not self._is_recorded:
            return
        try:
            yield from self._lease.use(lambda: hold.finish(self.outcome, _stored(message)))
        except Exception as error:
            # The tool has run, so its answer is still owed to the model.
            _logger.error("receipt %s stays in doubt: %s", self._case.receipt_id, error)


def _stored(message: ToolMessage | None) -> dict[str, Any] | None:
    if message is None:
        return None
    try:
        stored: dict[str, Any] = plain(
            {"content": message.content, "artifact": message.artifact, "status": message.status}
        )
    except UnreadableError:
        return None
    return stored
