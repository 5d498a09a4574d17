"""A scripted stand-in for an OpenAI-compatible service, on loopback."""

import json
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Event, Lock, Thread

PAYMENT = {"invoice_id": "INV-2041", "amount": 42800}
HANG = object()


def says(text, finish_reason="stop"):
    return {"message": {"role": "assistant", "content": text}, "finish_reason": finish_reason}


def calls(*named):
    """Each is (tool, arguments); text is sent as it is. Like real providers, it reuses ids."""
    tool_calls = [
        {
            "id": f"call_{n}",
            "type": "function",
            "function": {"name": name, "arguments": a if isinstance(a, str) else json.dumps(a)},
        }
        for n, (name, a) in enumerate(named)
    ]
    message = {"role": "assistant", "content": None, "tool_calls": tool_calls}
    return {"message": message, "finish_reason": "tool_calls"}


def turn(request):
    return sum(message["role"] == "assistant" for message in request["messages"])


def in_turn(*answers):
    """A script that gives one answer a turn, and then says that it is done."""
    return lambda request: [*answers, says("Done.")][min(turn(request), len(answers))]


class Server(ThreadingHTTPServer):
    """`script` answers a request with a choice, an HTTP status, or HANG."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.script = in_turn()
        self.requests = []
        self.headers = {"retry-after-ms": "1"}
        self.lock, self.hung, self.closing = Lock(), Event(), Event()
        self.options = [
            *("--model", "openai:scripted", "--backoff", "0"),
            *("--base-url", f"http://127.0.0.1:{self.server_port}/v1"),
        ]


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(request)
            answer = self.server.script(request)
        if answer is HANG:
            self.server.hung.set()
            self.server.closing.wait()
        elif isinstance(answer, int):
            self._send(answer, {"error": {"message": f"scripted {answer}"}})
        else:
            usage = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 110}
            self._send(200, {"id": "same", "choices": [{"index": 0, **answer}], "usage": usage})

    def _send(self, status, body):
        with suppress(ConnectionError):
            self.send_response(status)
            self.send_header("Content-Type", "application/json")
            for name, value in self.server.headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


@contextmanager
def serving():
    with Server() as server:
        Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.closing.set()
            server.shutdown()
