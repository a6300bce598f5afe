"""Time the server's routes and the studio's views, as a part of `command_speed`."""

import asyncio
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial

import httpx2
import openai

from benchmarks import made_up
from benchmarks.browser import browser_page
from benchmarks.servers import serving
from benchmarks.workload import seconds

_TOKENS = 16
_PAGES = "/v1/models", "/metrics", "/studio/roles", "/studio/features", "/studio/atlas.html"
_VIEWS = {"playground": "textarea", "roles": ".main-svg", "features": ".map canvas", "drift": "[type=file]"}


def _chat(address: str, questions: list[str]) -> None:
    async def ask_all() -> None:
        async with openai.AsyncOpenAI(base_url=f"{address}/v1", api_key="none") as api:
            ask = partial(api.chat.completions.create, model="model", max_tokens=_TOKENS)
            await asyncio.gather(*(ask(messages=[{"role": "user", "content": each}]) for each in questions))

    asyncio.run(ask_all())


def _view_seconds(address: str, view: str, drawn: str) -> float:
    with browser_page() as page:
        started = time.perf_counter()
        page.goto(f"{address}/#/{view}")
        page.wait_for_selector(drawn, state="attached")
        return time.perf_counter() - started


def rows(dial: str, atlas: str, cache: str) -> Iterator[list[str]]:
    arguments = "serve", "--dial", f"{dial}=0:2", "--atlas", atlas, "--name", "model"
    started = time.perf_counter()
    with (
        serving(sys.executable, "-m", "mien", *arguments, MIEN_CACHE=cache) as address,
        httpx2.Client(base_url=address, timeout=None) as http,
    ):
        yield [
            f"`{' '.join(arguments)}`, until it is ready",
            "",
            f"{time.perf_counter() - started:.0f} s",
            "",
        ]

        def upload(count: int) -> None:
            log = {"name": "log.jsonl", "text": made_up.file_text("log", count)}
            http.post("/studio/drift", json=log).raise_for_status()

        sized: tuple[tuple[str, int, str, Callable[[int], None]], ...] = (
            (
                f"A chat request for {_TOKENS} tokens",
                100,
                "words",
                lambda n: _chat(address, [made_up.words(n)]),
            ),
            ("Such requests at once", 10, "clients", lambda n: _chat(address, made_up.prompts(11 * n)[-n:])),
            ("`POST /studio/drift`", 20, "conversations", upload),
        )
        for label, size, unit, call in sized:
            yield [label, f"{size} {unit}", *(f"{seconds(call, n):.1f} s" for n in (size, 10 * size))]
        for path in _PAGES:
            took = seconds(lambda path: http.get(path).raise_for_status(), path)
            yield [f"`GET {path}`, the first time", "", f"{took:.2f} s", ""]
        for view, drawn in _VIEWS.items():
            yield [
                f"Then `#/{view}`, in a new Chromium",
                "",
                f"{_view_seconds(address, view, drawn):.1f} s",
                "",
            ]
