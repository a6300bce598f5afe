"""Send a server 2,000 requests, with disconnects and malformed bodies among them. Writes docs/server.md."""

import asyncio
import random
import re
import sys
import time
from collections import Counter
from contextlib import suppress

import httpx2
import psutil

import mien
from benchmarks import pages
from benchmarks.toy_server import DIAL, NAME, serving_a_toy

_PATH = "/v1/chat/completions"
_ROUNDS, _IN_A_ROUND, _CLIENTS = 4, 500, 16
_SETTLING_SECONDS = 0.5
_KINDS = {"whole": 4, "streamed": 3, "dropped stream": 1, "dropped wait": 1, "malformed": 1}
_MALFORMED = b"", b"{", b"[]", b"\xff\xfe", b'{"model": "toy", "messages": 3}', b"[" * 100_000


async def _ask(http: httpx2.AsyncClient, kind: str, chance: random.Random) -> bool:
    """Whether the server did what it should."""
    text = " ".join(chance.sample(mien.questions("fit"), 6))
    body = {
        "model": f"{NAME}:{DIAL}={chance.uniform(0, 2)},cap",
        "messages": [{"role": "user", "content": text}],
        "stream": "stream" in kind,
        "max_tokens": 300 if "dropped" in kind else 8,
    }
    if kind == "malformed":
        headers = {"Content-Type": "application/json"}
        return (await http.post(_PATH, content=chance.choice(_MALFORMED), headers=headers)).status_code == 400
    if kind == "dropped wait":
        with suppress(httpx2.ReadTimeout):
            await http.post(_PATH, json=body, timeout=httpx2.Timeout(60, read=0.1))
        return True
    if kind == "dropped stream":
        async with http.stream("POST", _PATH, json=body) as response:
            async for line in response.aiter_lines():
                if '"delta": {"content"' in line:
                    break
            return response.status_code == 200
    response = await http.post(_PATH, json=body)
    return response.status_code == 200 and any(f'"{end}"' in response.text for end in ("stop", "length"))


async def _round(address: str, seed: int) -> Counter[tuple[str, bool]]:
    chance, outcomes = random.Random(seed), Counter[tuple[str, bool]]()
    kinds = iter(chance.choices(list(_KINDS), list(_KINDS.values()), k=_IN_A_ROUND))

    async def client() -> None:
        async with httpx2.AsyncClient(base_url=address, trust_env=False, timeout=60) as http:
            for kind in kinds:
                went_well = False
                with suppress(httpx2.TransportError):
                    went_well = await _ask(http, kind, chance)
                outcomes[kind, went_well] += 1

    await asyncio.gather(*(client() for _ in range(_CLIENTS)))
    return outcomes


def main() -> None:
    outcomes, sizes = Counter[tuple[str, bool]](), []
    with serving_a_toy(features=100) as address:
        (server,) = (child for child in psutil.Process().children() if "serve" in child.cmdline())
        for number in range(_ROUNDS):
            outcomes += asyncio.run(_round(address, number))
            sizes.append(f"{server.memory_info().rss / 1e6:.0f}")
        time.sleep(_SETTLING_SECONDS)
        metrics = httpx2.get(f"{address}/metrics", trust_env=False).text
    left = sum(map(float, re.findall(r"^mien_(?:running|waiting) (.*)", metrics, re.MULTILINE)))
    sent = ", ".join(f"{outcomes[kind, True] + outcomes[kind, False]:,} {kind}" for kind in _KINDS)
    failed = sum(outcomes[kind, False] for kind in _KINDS)
    text = (
        f"Of {outcomes.total():,} requests from {_CLIENTS} clients ({sent}), {failed} went wrong, and "
        f"{left:.0f} stayed in the batch. After each {_IN_A_ROUND}, the server held {', '.join(sizes)} MB."
    )
    pages.publish("server.md", "soak", text)
    sys.exit(bool(failed or left))


if __name__ == "__main__":
    main()
