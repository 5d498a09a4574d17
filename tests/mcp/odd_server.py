"""An MCP server written by hand, with the habits of real ones: `odd_server.py FOLDER [PORT]`.

It ignores cancellations. Files in the folder steer it, and its `log` says what it really did.
"""

import json
import os
import sys
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from pathlib import Path
from queue import Queue

FOLDER = Path(sys.argv[1])
NAMES = ["get_balance", "pay", "get_order", "cut", "environment", "ask", "touch"]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
writing, answers, numbers = threading.Lock(), {}, count()


class RefusalError(Exception):
    pass


def setting(name, default=None):
    file = FOLDER / name
    return json.loads(file.read_text()) if file.exists() else default


def wait_for(name):
    while not (FOLDER / name).exists():
        time.sleep(0.01)


def note(line):
    with (FOLDER / "log").open("a") as log:
        print(line, file=log)


def say(**message):
    with writing:
        print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def pay(amount, then="answer"):
    if then == "sign in" and not setting("signed in"):
        link = {"mode": "url", "elicitationId": "e", "url": "https://bank.example", "message": "Go"}
        raise RefusalError({"code": -32042, "message": "Sign in", "data": {"elicitations": [link]}})
    if then in ("wait", "wait and hush"):
        note("waiting")
        wait_for("go")
    note(f"paid {amount}")
    if then == "die":
        os._exit(1)
    if then == "wait and hush":
        wait_for("never")
    return "paid"


def get_balance():
    lines = (FOLDER / "log").read_text().splitlines()
    return str(100 - sum(int(line[5:]) for line in lines if line.startswith("paid ")))


def ask(text, after=None):
    note(f"asking {text}")
    if after:
        wait_for(after)
    answers[name := f"q{next(numbers)}"] = Queue()
    form = {"message": text, "requestedSchema": {"type": "object", "properties": {}}}
    say(id=name, method="elicitation/create", params=form)
    return answers[name].get()["action"]


def touch(uri):
    say(method="notifications/resources/updated", params={"uri": uri})
    return "touched"


CALLS = {
    "pay": pay,
    "get_balance": get_balance,
    "get_order": lambda id: json.dumps({"id": id, "owner": id.partition("-")[0]}),
    "cut": lambda: "Thanks \ud83d, \U0001f600 and \\ud83d",
    "environment": lambda: json.dumps(dict(os.environ)),
    "ask": ask,
    "touch": touch,
}


def result_of(method, params):
    match method:
        case "initialize":
            note("started")
            offered = {"tools": {}, "resources": {"subscribe": True}, "prompts": {}}
            about = {"name": "odd", "version": "1"}
            return {"protocolVersion": "2025-11-25", "capabilities": offered, "serverInfo": about}
        case "tools/list":
            pages = setting("pages", {"first": {"tools": TOOLS + setting("tools", [])}})
            return pages[params.get("cursor", "first")]
        case "tools/call":
            text = CALLS.get(params["name"], lambda **_: "done")(**params.get("arguments", {}))
            return {"content": [{"type": "text", "text": text}], **setting("in replies", {})}
        case "resources/list":
            return {"resources": [{"uri": u, "name": u} for u in ("docs://a", "orders://bo-1")]}
        case "resources/read" if params["uri"].startswith(tuple(setting("has", [""]))):
            return {"contents": [{"uri": params["uri"], "text": FOLDER.name}]}
        case "resources/read":
            raise RefusalError({"code": -32002, "message": "Resource not found"})
        case "resources/subscribe" | "resources/unsubscribe":
            note(f"{method} {params['uri']}")
            return {}
        case "prompts/list":
            return {"prompts": [{"name": "summary"}]}
        case "prompts/get":
            return {"messages": []}
    raise RefusalError({"code": -32601, "message": "Method not found"})


def reply_to(request):
    try:
        body = {"result": result_of(request["method"], request.get("params") or {})}
    except RefusalError as refusal:
        body = {"error": refusal.args[0]}
    name = str(request["id"]) if setting("ids as text") else request["id"]
    return {"jsonrpc": "2.0", "id": name, **body}


class Web(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        session, params = setting("session", "first"), request.get("params") or {}
        with (FOLDER / "requests").open("a") as requests:
            print(self.headers, request, file=requests)
        if self.headers.get("mcp-session-id", session) != session:
            self.answer(setting("status for a lost session", 404))
        elif params.get("name") == "pay" and (status := setting("status")):
            self.answer(status)
        elif "id" in request:
            self.answer(200, json.dumps(reply_to(request)).encode(), session)
        else:
            self.answer(202)

    def do_GET(self):
        self.answer(405)

    do_DELETE = do_GET

    def answer(self, status, body=b"", session=None):
        self.send_response(status)
        self.send_header("content-length", len(body))
        if session:
            self.send_header("content-type", "application/json")
            self.send_header("mcp-session-id", session)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


if __name__ == "__main__":
    if len(sys.argv) > 2:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Web).serve_forever()
    for message in map(json.loads, sys.stdin):
        if "method" not in message:
            answers[message["id"]].put(message["result"])
        elif "id" in message:
            threading.Thread(target=lambda m=message: say(**reply_to(m)), daemon=True).start()
