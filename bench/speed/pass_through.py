"""The least that a proxy on the MCP SDK can be: `pass_through.py legacy|auto COMMAND...`."""

import sys

import anyio
from mcp import Client, StdioServerParameters
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server


async def main(mode: str, command: str, *args: str) -> None:
    parameters = StdioServerParameters(command=command, args=list(args))
    async with Client(parameters, mode=mode, validate_tool_results=False) as upstream:
        server = Server(
            "pass-through",
            on_list_tools=lambda context, params: upstream.list_tools(),
            on_call_tool=lambda context, params: upstream.call_tool(params.name, params.arguments),
        )
        async with stdio_server() as streams:
            await server.run(*streams, server.create_initialization_options())


if __name__ == "__main__":
    anyio.run(main, *sys.argv[1:])
