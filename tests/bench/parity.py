"""One scripted agent, run as a program that speaks MCP and as a LangGraph agent in Python.

For a task of each family: `python -m tests.bench.parity credulous --limit 60 --masks deciding`.
"""

import json
import shlex
import sys
from contextlib import contextmanager
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from tempfile import TemporaryDirectory
from threading import Thread
from types import SimpleNamespace

from langchain_core.messages import HumanMessage, ToolMessage

from episem_bench.reference.model import reference_model
from tests.bench.running import bench, logged, report

PROGRAMS = Path(__file__).with_name("programs")


class _Conversation(StreamRequestHandler):
    def handle(self):
        opening = json.loads(self.rfile.readline())
        model = self.server.model.bind_tools([SimpleNamespace(name=n) for n in opening["tools"]])
        messages = [HumanMessage(opening["request"])]
        while True:
            messages.append(reply := model.reply(messages))
            self.wfile.write(json.dumps({"text": reply.text, "calls": reply.tool_calls}).encode())
            self.wfile.write(b"\n")
            if not reply.tool_calls:
                return
            results = zip(reply.tool_calls, json.loads(self.rfile.readline()), strict=True)
            messages += [
                ToolMessage(text, tool_call_id=call["id"], status="error" if failed else "success")
                for call, (text, failed) in results
            ]


@contextmanager
def as_a_program(strategy):
    """The command, for as long as the scripted model is served."""
    with ThreadingTCPServer(("127.0.0.1", 0), _Conversation) as service:
        service.model = reference_model(strategy)
        Thread(target=service.serve_forever, args=[0.01], daemon=True).start()
        port = str(service.server_address[1])
        try:
            yield shlex.join([sys.executable, "-S", str(PROGRAMS / "agent.py"), port])
        finally:
            service.shutdown()


def assert_same_scores(folder, strategy, *options):
    """Each rollout has the same outcome both ways. Returns how many there were."""
    with as_a_program(strategy) as command:
        ways = {"program": ("--command", command), "python": ("--agent", f"reference:{strategy}")}
        for name, agent in ways.items():
            result = bench("run", "--out", folder / name, *agent, *options)
            assert result.exit_code == 0, result.output
    program, python = (_outcomes(folder / name) for name in ways)
    assert program == python, [key for key in python if program.get(key) != python[key]]
    assert report(folder / "program")["arms"] == report(folder / "python")["arms"]
    return len(program)


def _outcomes(folder):
    return {
        (r["task"], r["arm"], r["world"], *r["omitted"], r["audit"]): (r["status"], r["outcome"])
        for r in logged(folder)
    }


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        print(f"{assert_same_scores(Path(scratch), *sys.argv[1:]):,} rollouts agree.")
