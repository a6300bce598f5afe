"""`/v1/chat/completions`: a request's choices join the running batch, and leave it with the client."""

import asyncio
import json
import secrets
import time
import uuid
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import replace
from typing import Any

from fastapi import Request as HttpRequest
from fastapi import Response
from fastapi.responses import JSONResponse, StreamingResponse
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from mien.engine.options import Sampling
from mien.engine.request import Request
from mien.server.choices import Choice
from mien.server.driver import Driver
from mien.server.errors import ApiError, as_api_error
from mien.server.metrics import Metrics
from mien.server.offer import Offer
from mien.server.schema import ChatRequest


class Completions:
    def __init__(self, offer: Offer, driver: Driver, metrics: Metrics) -> None:
        self._offer, self._driver, self._metrics = offer, driver, metrics
        self._under_way = 0

    async def create(self, body: ChatRequest, http: HttpRequest) -> Response:
        if self._under_way + body.n > self._offer.options.queue:
            raise ApiError("The server's queue is full. Try again shortly.", 429, code="queue_full")
        self._under_way += body.n
        choices: list[Choice] = []

        def release() -> None:
            self._under_way -= body.n
            for choice in choices:
                choice.draft.cancel()

        try:
            choices += await run_in_threadpool(self._choices, body, http.state.is_operator)
            head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": body.model}
            if body.stream:
                return _Events(self._chunks(head, choices, body.stream_options.include_usage), release)
            await _unless_disconnected(self._drain(choices), http)
        except BaseException:
            release()
            raise
        release()
        return JSONResponse(_completion(head, choices))

    def _choices(self, body: ChatRequest, is_operator: bool) -> list[Choice]:
        offer, limit = self._offer, self._offer.options.token_limit
        asked, tokens = (
            offer.choices(body.model, body.mien),
            body.max_completion_tokens or body.max_tokens or limit,
        )
        if tokens > limit:
            raise ApiError(
                f"This server writes at most {limit:,} tokens for a reply, not {tokens:,}.",
                param="max_tokens",
            )
        sampling = Sampling(
            max_tokens=tokens, **body.model_dump(include={"temperature", "top_p"}, exclude_none=True)
        )
        request = Request(
            [message.for_template() for message in body.messages],
            edits=offer.edits(asked, is_operator),
            taps=offer.taps(asked),
            logit_bias=body.logit_bias,
            tools=[tool.model_dump(exclude_none=True) for tool in body.tools if body.tool_choice == "auto"],
        )
        seed = secrets.randbits(63) if body.seed is None else body.seed
        drafts = [
            offer.model.draft(replace(request, sampling=replace(sampling, seed=seed + n)))
            for n in range(body.n)
        ]
        return [Choice(index, draft, body, offer) for index, draft in enumerate(drafts)]

    async def _pieces(self, choices: list[Choice]) -> AsyncIterator[tuple[Choice, str]]:
        """Each choice's new content, and each choice once more when it has finished."""
        loop, stepped, started = asyncio.get_running_loop(), asyncio.Event(), time.monotonic()
        for choice in choices:
            choice.draft.start(lambda: loop.call_soon_threadsafe(stepped.set))
        self._driver.wake()
        while going := [choice for choice in choices if not choice.finish]:
            await stepped.wait()
            stepped.clear()
            for choice in going:
                if (piece := choice.advance()) or choice.finish:
                    yield choice, piece
                if choice.finish:
                    self._metrics.count(choice, time.monotonic() - started)

    async def _drain(self, choices: list[Choice]) -> None:
        async for _ in self._pieces(choices):
            pass

    async def _chunks(
        self, head: dict[str, Any], choices: list[Choice], with_usage: bool
    ) -> AsyncGenerator[str]:
        def event(deltas: list[dict[str, Any]], **more: object) -> str:
            chunk = {**head, "object": "chat.completion.chunk", "choices": deltas, **more}
            return f"data: {json.dumps(chunk)}\n\n"

        def delta(choice: Choice, **fields: object) -> list[dict[str, Any]]:
            return [{"index": choice.index, "delta": fields, "logprobs": None, "finish_reason": None}]

        try:
            yield "".join(event(delta(choice, role="assistant", content="")) for choice in choices)
            async for choice, piece in self._pieces(choices):
                events = [event(delta(choice, content=piece))] if piece else []
                if choice.finish:
                    for number, call in enumerate(choice.calls):
                        events.append(event(delta(choice, tool_calls=[{"index": number, **call}])))
                    closing = delta(choice)[0] | {"finish_reason": choice.finish, "mien": choice.readings}
                    events.append(event([closing], mien=choice.readings))
                yield "".join(events)
            if with_usage:
                yield event([], usage=_usage(choices), mien=choices[0].readings)
        except Exception as error:  # The status has been sent, so the error travels as an event.
            yield f"data: {json.dumps(as_api_error(error).body())}\n\n"
        yield "data: [DONE]\n\n"


class _Events(StreamingResponse):
    """Calls `release` however it ends, even if the client has gone before the first event."""

    def __init__(self, events: AsyncGenerator[str], release: Callable[[], None]) -> None:
        super().__init__(events, media_type="text/event-stream", headers={"Cache-Control": "no-cache"})
        self._events, self._release = events, release

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            async with aclosing(self._events):
                await super().__call__(scope, receive, send)
        finally:
            self._release()


async def _unless_disconnected(work: Awaitable[None], http: HttpRequest) -> None:
    """With the body read, the only message still to come is the disconnect."""
    working, listening = asyncio.ensure_future(work), asyncio.ensure_future(http.receive())
    try:
        await asyncio.wait([working, listening], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise ApiError("The client has gone.", 499)
        working.result()
    finally:
        working.cancel()
        listening.cancel()


def _completion(head: dict[str, Any], choices: list[Choice]) -> dict[str, Any]:
    def message(choice: Choice) -> dict[str, Any]:
        said = {"role": "assistant", "content": choice.text, "refusal": None}
        return (
            said | {"content": choice.text.strip() or None, "tool_calls": choice.calls}
            if choice.calls
            else said
        )

    listed = [
        {
            "index": c.index,
            "message": message(c),
            "logprobs": None,
            "finish_reason": c.finish,
            "mien": c.readings,
        }
        for c in choices
    ]
    return {
        **head,
        "object": "chat.completion",
        "choices": listed,
        "usage": _usage(choices),
        "mien": choices[0].readings,
    }


def _usage(choices: list[Choice]) -> dict[str, int]:
    prompt, written = choices[0].prompt_tokens, sum(choice.completion_tokens for choice in choices)
    return {"prompt_tokens": prompt, "completion_tokens": written, "total_tokens": prompt + written}
