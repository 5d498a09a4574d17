"""The least that a proxy on the MCP SDK can be: `pass_through.py legacy|auto|PORT COMMAND...`."""

import sys

import anyio
import uvicorn
from mcp import Client, StdioServerParameters
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def main(how: str, command: str, *args: str) -> None:
    parameters = StdioServerParameters(command=command, args=list(args))
    mode = "auto" if how.isdigit() else how
    async with Client(parameters, mode=mode, validate_tool_results=False) as upstream:
        server = Server(
            "pass-through",
            # Or the SDK would list the tools for each call over HTTP.
            get_tool_input_schema=lambda name: None,
            on_list_tools=lambda context, params: upstream.list_tools(),
            on_call_tool=lambda context, params: upstream.call_tool(params.name, params.arguments),
        )
        if how.isdigit():
            web = uvicorn.Config(server.streamable_http_app(), port=int(how), log_level="error")
            await uvicorn.Server(web).serve()
            return
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
