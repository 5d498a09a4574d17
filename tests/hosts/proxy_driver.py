"""The MCP proxy as a driver: its functions are a real server's tools, and a real client calls."""

import asyncio
from unittest.mock import patch
from uuid import uuid4

from mcp import types
from mcp.server.mcpserver import MCPServer

from episem_guard.hosts.mcp import host
from episem_guard.hosts.mcp.caller import CALL_ID
from tests.hosts.drivers import CONTEXT, Python, Result
from tests.mcp.in_process import proxied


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

        def tool_caller(servers):
            # One proxy is one conversation, so each of the suite's threads has its own calls.
            def call(tool, arguments, caller):
                calls = host.GuardedCalls(shared, caller.context.meta["thread"], CONTEXT, servers)
                return calls(tool, arguments, caller)

            return call

        async def never(context, params):
            raise AssertionError("the driver answers questions itself")

        with patch.object(host, "WIND_DOWN", 0):
            async with proxied({"s": server}, tool_caller, elicitation_callback=never) as client:
                self.client.set_result(client)
                await self.over.wait()

    async def call(self, tool, args, *, thread="t", call_id=None, answer=None):
        await asyncio.wait([self.client, self.running], return_when=asyncio.FIRST_COMPLETED)
        client = (self.client if self.client.done() else self.running).result()
        options = {"meta": {"thread": thread, CALL_ID: call_id or uuid4().hex}}
        if answer is not None:
            action = "accept" if answer["type"] == "approve" else "decline"
            responses = {"approval": types.ElicitResult(action=action)}
            options |= {"input_responses": responses, "request_state": call_id}
        result = await client.session.call_tool(tool, args, allow_input_required=True, **options)
        if isinstance(result, types.InputRequiredResult):
            return Result("paused", result.input_requests["approval"].params.message)
        text = "".join(block.text for block in result.content)
        return Result("withheld" if result.is_error else "ran", text)

    async def restart(self):
        await self.close()
        self.guard = self.start()

    async def close(self):
        self.over.set()
        await self.running
        self.guard.close()
