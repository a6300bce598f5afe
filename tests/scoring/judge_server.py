"""An OpenAI-compatible server on the loopback interface, whose answers a test scripts."""

import json
import re
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Call:
    headers: dict
    body: dict
    attempt: int
    """How often this message was sent before."""

    @property
    def message(self):
        return self.body["messages"][-1]["content"]

    @property
    def reply(self):
        return re.search(r"<reply>\n(.*)\n</reply>", self.message, re.DOTALL)[1]

    def verdict(self, number):
        return self.message.splitlines()[-1].replace(": N", f": {number}")


@dataclass
class Raw:
    status: int
    body: str = ""
    headers: dict = field(default_factory=dict)


def fault(status, message="fault", code=None):
    return Raw(status, json.dumps({"error": {"message": message, "code": code}}), {"retry-after-ms": "1"})


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        attempt = sum(call.body["messages"] == body["messages"] for call in self.server.calls)
        call = Call({name.lower(): value for name, value in self.headers.items()}, body, attempt)
        self.server.calls.append(call)
        answer = self.server.answer(call)
        if not isinstance(answer, Raw):
            answer = Raw(200, json.dumps({"choices": [{"message": {"content": answer}}]}))
        with suppress(ConnectionError):  # The client may have stopped waiting.
            self.send_response(answer.status)
            for name, value in {"content-type": "application/json", **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(answer.body.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving():
    """Until a test sets `answer`, each reply is a number, and is given as its own score."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        server.calls = []
        server.answer = lambda call: call.verdict(call.reply)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
