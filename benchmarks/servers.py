"""Start a server on loopback for a benchmark, and end it afterwards."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import openai


@contextmanager
def serving(*command: object, **environment: str) -> Iterator[str]:
    """The address of a server that is ready."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    arguments = [*map(str, command), "--host", "127.0.0.1", "--port", str(port)]
    with (
        tempfile.NamedTemporaryFile() as log,
        subprocess.Popen(arguments, stdout=log, stderr=log, env=os.environ | environment) as process,
    ):
        try:
            address = f"http://127.0.0.1:{port}"
            while not _is_healthy(address):
                if process.poll() is not None:
                    sys.exit(
                        f"This ended before it served: {' '.join(arguments)}\n{Path(log.name).read_text()}"
                    )
                time.sleep(1)
            yield address
        finally:
            process.kill()


def _is_healthy(address: str) -> bool:
    try:
        openai.OpenAI(base_url=address, api_key="none", max_retries=0).get("/health", cast_to=object)
    except openai.APIError:
        return False
    return True
