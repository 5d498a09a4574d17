"""The MCP proxy as a driver: its functions are a real server's tools, and a real client calls."""

import asyncio
from uuid import uuid4

from mcp import types
from mcp.server.mcpserver import MCPServer

from episem_guard.hosts.mcp.proxy import Proxy
from episem_guard.hosts.mcp.requester import CALL_ID
from episem_guard.hosts.mcp.users import User
from tests.hosts.drivers import CONTEXT, Python, Result
from tests.mcp.in_process import proxied

_STATES = {}
"""What a client sends back with its answer, to whichever proxy. It names the question."""


class ManyThreads(Proxy):
    def _user_of(self, context):
        return User(context.meta["thread"], CONTEXT)


class Proxied(Python):
    hears = edits = False
    is_remote = True

    def start(self):
        guard = super().start()
        self.client, self.over = asyncio.Future(), asyncio.Event()
        self.running = asyncio.create_task(self.run(guard._shared))
        return guard

    async def run(self, shared):
        server = MCPServer("functions", log_level="CRITICAL")
        for function in self.tools:
            server.add_tool(function)

        async def never(context, params):
            raise AssertionError("the driver answers questions itself")

        options = {"kind": ManyThreads, "elicitation_callback": never}
        async with proxied({"s": server}, shared, **options) as client:
            self.client.set_result(client)
            await self.over.wait()

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        await asyncio.wait([self.client, self.running], return_when=asyncio.FIRST_COMPLETED)
        client = (self.client if self.client.done() else self.running).result()
        options = {"meta": {"thread": thread, CALL_ID: call_id or uuid4().hex}}
        if answer is not None:
            content = {"approve": answer["type"] == "approve"}
            responses = {"approval-": types.ElicitResult(action="accept", content=content)}
            options |= {
                "input_responses": responses,
                "request_state": _STATES.get(call_id, call_id),
            }
        result = await client.session.call_tool(tool, args, allow_input_required=True, **options)
        if isinstance(result, types.InputRequiredResult):
            (question,) = result.input_requests.values()
            _STATES[call_id] = result.request_state
            return Result("paused", question.params.message)
        text = "".join(block.text for block in result.content)
        return Result("withheld" if result.is_error else "ran", text)

    async def restart(self):
        await self.close()
        self.guard = self.start()

    async def close(self):
        self.over.set()
        await self.running
        self.guard.close()
