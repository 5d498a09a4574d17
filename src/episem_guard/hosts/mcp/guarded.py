"""Hands the client's tool calls to the guard, and its outcomes back as MCP results."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Mapping
from fnmatch import fnmatchcase
from functools import partial
from typing import Any, Literal
from urllib.parse import unquote

from mcp import MCPError, types
from pydantic import ValidationError

from episem_guard.data.stored import for_display
from episem_guard.data.values import plain, plain_arguments
from episem_guard.evidence.context import read_context
from episem_guard.evidence.returned import Returned
from episem_guard.guard import messages
from episem_guard.guard.direct import DirectHost
from episem_guard.guard.effects import Effect, on_a_loop, run_async
from episem_guard.guard.host import Outcome
from episem_guard.guard.invocation import Invocation
from episem_guard.guard.questions import Approve, Reject
from episem_guard.guard.settings import Shared
from episem_guard.guard.tools import Tool
from episem_guard.hosts.mcp.config import ServerError
from episem_guard.hosts.mcp.connection import Delivery
from episem_guard.hosts.mcp.requester import Requester
from episem_guard.hosts.mcp.servers import Servers, ServerTool
from episem_guard.hosts.python import current_context
from episem_guard.journal.base import digest
from episem_guard.policy.fit import declares_writes, require_fit
from episem_guard.policy.model import Rulebook

logger = logging.getLogger(__name__)

_APPROVAL = "approval-"
_FORM = {
    "type": "object",
    # Some clients accept a form without fields by themselves.
    "properties": {"approve": {"type": "boolean", "title": "Approve this call"}},
    "required": ["approve"],
}
_NO_INBOX = (
    "and no reviewer can reach a journal in memory. An operator must give the proxy another."
)
_DECLINED = "{tool} has not run: the user did not agree to it. Ask them what they want instead."
_WAITING = (
    "{tool} has not run: it is waiting for a reviewer's approval (question {id}). Tell the user."
    " Make the same call again later, with the same arguments, to pick up the answer."
)
_NO_FORMS = "which this MCP client cannot ask for: that needs elicitation. Tell the user."
_CLIMBS = re.compile(r"(^|[/\\:])\.\.($|[/\\?#])")


def error_result(text: str) -> types.CallToolResult:
    return types.CallToolResult(content=[types.TextContent(text=text)], is_error=True)


def as_tool(tool: ServerTool, requester: Requester | None = None) -> Tool:
    """A server's tool as the guard runs it. Only `requester` gets its progress and questions."""
    return Tool(tool.listed.name, tool.schema.parameters, partial(_ServerCall, tool, requester))


class _ServerCall(Invocation):
    is_blocking = False

    def __init__(
        self,
        tool: ServerTool,
        requester: Requester | None,
        given: Mapping[str, Any],
        call_id: str | None,
    ) -> None:
        self.tool, self.parameters = tool.listed.name, tool.schema.parameters
        self.given, self.id = dict(given), call_id
        hints = tool.listed.annotations
        self.declares_writes = declares_writes(hints.model_dump() if hints else None)
        self._tool, self._requester = tool, requester
        self._args: dict[str, Any] | None = None

    def args(self) -> dict[str, Any]:
        if self._args is None:
            self._args = self._tool.schema.hold(self.given)
        return self._args

    def edited(self, args: Mapping[str, Any]) -> Invocation:
        return _ServerCall(self._tool, self._requester, args, self.id)

    def run(self) -> Effect:
        return on_a_loop(self._run)

    async def _run(self) -> types.CallToolResult:
        self.args()
        delivery = Delivery(self._requester)
        try:
            return await self._tool.server.call_tool(
                self.tool, plain_arguments(self.given), delivery
            )
        finally:
            self.has_begun, self.lingering = delivery.has_begun, delivery.lingering

    def returned(self, output: Any) -> Returned:
        return self._tool.schema.hold_reply(super().returned(output))

    def stored(self, output: Any) -> dict[str, Any]:
        return {"result": plain(output)}

    def restored(self, stored: dict[str, Any]) -> types.CallToolResult:
        return types.CallToolResult.model_validate(for_display(stored["result"]))


class GuardedServers:
    """What the policy lets through to the servers. Raises `PolicyError` if it does not fit them."""

    def __init__(self, shared: Shared, servers: Servers) -> None:
        self._shared, self._servers = shared, servers
        self._listed: dict[str, ServerTool] = {}
        self._tools: dict[str, Tool] = {}
        for name in sorted(shared.sources.keys() & servers.tools.keys()):
            raise ServerError(f"'{name}' is both a server's tool and a source; rename the source")
        self._require_fit(shared.rulebook)

    @property
    def rulebook(self) -> Rulebook:
        return self._shared.rulebook

    def _require_fit(self, rulebook: Rulebook) -> None:
        tools = self._guards_tools() | {**self._shared.sources}
        taken = dict.fromkeys(self._servers.left_out) | {
            name: tool.parameters.taken for name, tool in tools.items()
        }
        require_fit(rulebook, taken, taken.__getitem__)

    def reload(self) -> None:
        """Read the policy's files again. If that raises, the old policy stays."""
        shared = self._shared.reloaded()
        self._require_fit(shared.rulebook)
        shared.telemetry.watch(shared.journal)
        self._shared = shared

    def passes(self, kind: Literal["resource", "prompt"], name: str) -> bool:
        """A resource or a prompt could hold what a guarded read withholds."""
        rulebook = self._shared.rulebook
        if not (rulebook.reads and self._shared.options.enforce):
            return True
        listed = (each for each in rulebook.spec.unguarded if each.startswith(f"{kind}:"))
        # A URL parser drops these characters, and so would turn ".\t." into "..".
        climbs = kind == "resource" and _CLIMBS.search(re.sub(r"[\0- ]", "", unquote(name)))
        return not climbs and any(fnmatchcase(f"{kind}:{name}", each) for each in listed)

    def require_passing(self, kind: Literal["resource", "prompt"], name: str) -> None:
        if not self.passes(kind, name):
            raise MCPError(
                types.INVALID_PARAMS,
                f"The {kind} '{name}' was withheld: the policy has rules for reads, and does not"
                f" list it. Use a tool instead, or a developer must list '{kind}:{name}' under"
                " `unguarded`.",
            )

    async def call(
        self, tool: ServerTool, arguments: dict[str, Any], requester: Requester
    ) -> types.CallToolResult | types.InputRequiredResult:
        shared, user, name = self._shared, requester.user, tool.listed.name
        current_context.set(user.context)
        # A guarded read may run before its verdict, and its progress could give the reply away.
        is_quiet = name in shared.rulebook.reads and shared.options.enforce
        own = as_tool(tool, None if is_quiet else requester)
        # The client's user is the caller, and so no reviewer where that matters.
        has_inbox = self._servers.standing.is_shared or shared.rulebook.caller is not None
        cannot_ask = {} if requester.can_ask() else {"user": _NO_FORMS, "reviewer": _NO_FORMS}
        if has_inbox:
            cannot_ask.pop("reviewer", None)
            cannot_ask |= {} if shared.journal.is_durable else {"reviewer": _NO_INBOX}

        def attempt(answer: Approve | Reject | None) -> Awaitable[Outcome]:
            host = DirectHost(
                shared,
                shared.threads.of(user.thread_id, read_context(user.context)),
                self._guards_tools(),
                hears=False,
                cannot_ask=cannot_ask,
                caller=user.subject,
                retry_scope=user.retry_scope,
                elicits=True,
                shares_questions=has_inbox,
            )
            return run_async(host.call(own, arguments, requester.id, answer))

        given = (each for key, each in requester.answers.items() if key.startswith(_APPROVAL))
        answer = _answer(next(given, None), requester.question_id)
        if isinstance(answer, Approve) and has_inbox and not await self._is_for_user(answer):
            answer = None
        outcome = await attempt(answer)
        while outcome.question is not None:
            if has_inbox and outcome.by == "reviewer":
                return error_result(_WAITING.format(tool=name, id=outcome.question_id))
            form = types.ElicitRequestFormParams(message=outcome.question, requested_schema=_FORM)
            if requester.is_modern and requester.can_ask():
                # The question waits in the journal, so any proxy can take the answer. The key
                # keeps a client from answering one text with the yes that was given to another.
                asked = {
                    _APPROVAL + digest(outcome.question)[:16]: types.ElicitRequest(params=form)
                }
                state = requester.state(outcome.question_id)
                return types.InputRequiredResult(input_requests={**asked}, request_state=state)
            if (reply := await _reply_to(form, requester)) is None:
                await attempt(Reject("The MCP client could not ask its user."))
                return error_result(messages.cannot_ask(name, _NO_FORMS))
            outcome = await attempt(_answer(reply, outcome.question_id))
        return _as_result(outcome)

    async def _is_for_user(self, answer: Approve) -> bool:
        """Whether the question that it names is the user's. A client could name any."""
        if answer.question_id is None:
            return False
        try:
            asked = await asyncio.to_thread(self._shared.journal.find, "asked", answer.question_id)
        except Exception:
            return False
        return bool(asked and asked.body and asked.body["by"] == "user")

    def _guards_tools(self) -> dict[str, Tool]:
        """For the guard's own reads, of which the client learns nothing."""
        if self._listed is not self._servers.tools:
            self._listed = self._servers.tools
            self._tools = {name: as_tool(tool) for name, tool in self._listed.items()}
        return self._tools


async def _reply_to(form: types.ElicitRequestFormParams, requester: Requester) -> object:
    try:
        return await requester.ask(form) if requester.can_ask() else None
    except (MCPError, ValidationError) as error:
        logger.warning("the client could not ask its user: %s", error)
        return None


def _answer(reply: object, question_id: str | None) -> Approve | Reject | None:
    if not isinstance(reply, types.ElicitResult):
        return None
    is_yes = reply.action == "accept" and (reply.content or {}).get("approve") is True
    return Approve(question_id=question_id) if is_yes else Reject(question_id=question_id)


def _as_result(outcome: Outcome) -> types.CallToolResult:
    result: types.CallToolResult | None = outcome.result
    answer = outcome.receipt and outcome.receipt.approval
    if outcome.receipt and answer and (answer.by, answer.decision) == ("user", "reject"):
        return error_result(_DECLINED.format(tool=outcome.receipt.tool))
    if result is None:
        return error_result(outcome.message)
    if not outcome._notice:
        return result
    content = [types.TextContent(text=outcome._notice), *result.content]
    return result.model_copy(update={"content": content})
