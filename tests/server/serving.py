"""A real server on loopback, in a thread."""

import threading
import time
from contextlib import contextmanager

import uvicorn

from mien.server.app import listen
from mien.server.options import ServerOptions

MARKUP = '<img src=x onerror="window.hacked=1"></script><b>'


@contextmanager
def serving(app):
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with listen(ServerOptions(port=0)) as listener:
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield f"http://127.0.0.1:{listener.getsockname()[1]}"
        finally:
            server.should_exit = True
            thread.join(20)


def wait_until(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
