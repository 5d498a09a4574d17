"""An agent's loop. Its tools are the MCP server's, and its model is a service on a local port."""

import json
import socket
import sys

from client import Client

client = Client()
tools = [tool["name"] for tool in client.ask("tools/list")["tools"]]
with socket.create_connection(("127.0.0.1", int(sys.argv[1]))) as connection:
    model = connection.makefile("rwb")

    def tell(news):
        model.write(json.dumps(news).encode() + b"\n")
        model.flush()
        return json.loads(model.readline())

    turn = tell({"request": sys.stdin.buffer.read().decode(), "tools": tools})
    while turn["calls"]:
        turn = tell([client.call(call["name"], **call["args"]) for call in turn["calls"]])
print(turn["text"])
