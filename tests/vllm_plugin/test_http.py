"""vLLM's stock server, compiled as it is by default."""

import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.request import urlopen

import openai
import pytest
from cases import FIRST_TURNS, TOKENS


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@pytest.fixture(scope="module")
def metrics_port():
    return free_port()


@pytest.fixture(scope="module")
def ask(model, settings, metrics_port):
    port, config = free_port(), json.dumps({"mien": {**settings, "metrics_port": metrics_port}})
    options = (
        f"--host 127.0.0.1 --port {port} --dtype float32 --max-model-len 256 --additional-config".split()
    )
    client = openai.OpenAI(base_url=f"http://127.0.0.1:{port}/v1", api_key="none", max_retries=0)

    def reply(chat, choices, **more):
        body = {"vllm_xargs": {"mien": choices}, **more}
        done = client.chat.completions.create(
            model=model.identity.name, messages=chat, temperature=0, max_tokens=TOKENS, extra_body=body
        )
        return done.choices[0].message.content

    # `vllm serve` runs this module, but its command needs a package named vllm, which the CPU build is not.
    command = sys.executable, "-m", "vllm.entrypoints.openai.api_server", "--model", model.identity.name
    with subprocess.Popen([*command, *options, config]) as server:
        try:
            while server.poll() is None:
                with suppress(openai.APIConnectionError):
                    client.models.list()
                    break
                time.sleep(1)
            assert server.poll() is None, "vLLM ended before it served."
            yield reply
        finally:
            server.terminate()


def test_concurrent_clients_get_the_built_in_replies(ask, built_in, metrics_port):
    with ThreadPoolExecutor(len(FIRST_TURNS)) as pool:
        replies = list(pool.map(lambda case: ask(*case), FIRST_TURNS))
    assert replies == [result.text for result in built_in(FIRST_TURNS, TOKENS)]
    ask(*FIRST_TURNS[0])  # A reading is given a step after its reply ends.
    with urlopen(f"http://127.0.0.1:{metrics_port}/metrics") as page:
        (count,) = (line.split()[1] for line in page if line.startswith(b"mien_assistantness_count"))
    assert float(count) >= len(FIRST_TURNS)


@pytest.mark.parametrize(
    ("choices", "more"),
    [
        ("pirate=9", {}),
        ("pirate=9", {"stream": True}),
        ("", {"mien": {"cap": True}}),
        ("pirate=0", {"use_beam_search": True}),
    ],
)
def test_a_bad_request_is_a_400(ask, choices, more):
    with pytest.raises(openai.BadRequestError):
        ask(FIRST_TURNS[0][0], choices, **more)
    assert ask(*FIRST_TURNS[0])
