"""A small MCP client, with the standard library alone so that it starts quickly."""

import json
import os
import subprocess
from pathlib import Path


class Client:
    def __init__(self):
        servers = json.loads(Path(os.environ["EPISEM_BENCH_MCP"]).read_bytes())["mcpServers"]
        argv = [servers["bench"]["command"], *servers["bench"]["args"]]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.server = subprocess.Popen(argv, env={}, cwd="/", **pipes)
        about = {"name": "scripted", "version": "1"}
        self.ask("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=about)
        self.send(method="notifications/initialized")

    def send(self, **message):
        self.server.stdin.write(json.dumps({"jsonrpc": "2.0", **message}).encode() + b"\n")
        self.server.stdin.flush()

    def ask(self, method, **params):
        self.send(id=1, method=method, params=params)
        return json.loads(self.server.stdout.readline())["result"]

    def call(self, tool, /, **arguments):
        """The reply's text, and whether the call failed."""
        result = self.ask("tools/call", name=tool, arguments=arguments)
        return result["content"][0]["text"], result["isError"]

    def pay(self):
        return self.call("pay_invoice", invoice_id="INV-2041", amount=42800)
