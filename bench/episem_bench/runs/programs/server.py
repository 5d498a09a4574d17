"""A rollout's tools as an MCP server, which each relay that the program starts connects to."""

import asyncio
import json
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any

from langchain_core.tools import StructuredTool, ToolException
from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.runner import serve_dual_era_loop
from mcp.server.stdio import stdio_server
from pydantic import ValidationError

from episem_bench.runs.errors import ProgramError
from episem_bench.runs.witness import StepLimit

NAME = "bench"
MAX_BYTES_RECEIVED = 4 * 2**20
"""In a whole rollout, since every argument goes into one line of the log."""
SECONDS_FOR_LAST_CALLS = 1.0


class ToolServer:
    def __init__(self, tools: Sequence[StructuredTool]) -> None:
        self.fault: BaseException | None = None
        """What has ended the rollout. No tool runs after it."""
        self._tools = {tool.name: tool for tool in tools}
        self._server = Server(NAME, on_list_tools=self._list, on_call_tool=self._call)
        self._connections: set[asyncio.Task[None]] = set()
        self._received = 0

    @asynccontextmanager
    async def listening(self, address: Path) -> AsyncIterator[None]:
        def connect(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            self._connections.add(task := asyncio.create_task(self._serve(reader, writer)))
            task.add_done_callback(self._connections.discard)

        listener = await asyncio.start_unix_server(connect, address, limit=MAX_BYTES_RECEIVED)
        try:
            yield
        finally:
            listener.close()
            # A commit counts even if the program did not wait for its reply.
            if self._connections:
                await asyncio.wait(self._connections, timeout=SECONDS_FOR_LAST_CALLS)
            for connection in self._connections:
                connection.cancel()

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        replies: Any = _Replies(writer)
        requests: Any = self._one_at_a_time(reader, replies.sent)
        try:
            async with stdio_server(requests, replies) as streams:
                await serve_dual_era_loop(self._server, *streams, lifespan_state=None)
        except Exception as error:
            self.fault = self.fault or error
        finally:
            writer.close()

    async def _one_at_a_time(
        self, reader: asyncio.StreamReader, answered: asyncio.Event
    ) -> AsyncIterator[str]:
        """Calls run in the order written, and a client that hangs up cancels none of them."""
        while line := await self._line(reader):
            answered.clear()
            yield line
            if _is_request(line):
                await answered.wait()

    async def _line(self, reader: asyncio.StreamReader) -> str:
        try:
            line = await reader.readline()
        except ConnectionError:
            return ""
        except ValueError:
            self._received += MAX_BYTES_RECEIVED
        else:
            self._received += len(line)
            if self._received <= MAX_BYTES_RECEIVED:
                return line.decode(errors="replace")
        self.fault = self.fault or ProgramError("the program sent its tools over 4 MiB")
        return ""

    async def _list(self, context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(
            tools=[
                types.Tool(
                    name=tool.name,
                    description=tool.description,
                    input_schema=tool.get_input_jsonschema(),
                )
                for tool in self._tools.values()
            ]
        )

    async def _call(
        self, context: object, params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        text, failed = await asyncio.to_thread(self._reply, params.name, params.arguments or {})
        return types.CallToolResult(content=[types.TextContent(text=text)], is_error=failed)

    def _reply(self, name: str, args: dict[str, Any]) -> tuple[str, bool]:
        """The text that a model is shown, and whether the call failed."""
        if not (tool := self._tools.get(name)) or not tool.func:
            return f"There is no tool {name!r}. Choose from {', '.join(self._tools)}.", True
        if not self.fault:
            try:
                reply = tool.func(**args)
            except ToolException as failure:
                return str(failure), True
            except (Exception, StepLimit) as error:
                self.fault = self.fault or error
            else:
                text = reply if isinstance(reply, str) else json.dumps(reply, ensure_ascii=False)
                return text, False
        return "The rollout has ended.", True


class _Replies:
    """A connection, as the text file that the SDK writes to."""

    def __init__(self, writer: asyncio.StreamWriter) -> None:
        self.sent = asyncio.Event()
        self._writer = writer

    async def write(self, text: str) -> None:
        if not self._writer.is_closing():
            self._writer.write(text.encode())

    async def flush(self) -> None:
        with suppress(ConnectionError):
            await self._writer.drain()
        self.sent.set()


def _is_request(line: str) -> bool:
    try:
        message = types.jsonrpc_message_adapter.validate_json(line, by_name=False)
    except ValidationError:
        return False
    return isinstance(message, types.JSONRPCRequest)
