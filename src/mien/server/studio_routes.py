"""The studio's page, its data and its jobs."""

import asyncio
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache
from itertools import islice, takewhile
from typing import Any

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse
from plotly.offline import get_plotlyjs
from starlette.concurrency import run_in_threadpool

from mien.atlas.atlas import Atlas
from mien.atlas.audit import Audit
from mien.atlas.drift import measure_drift
from mien.errors import MienError
from mien.inputs.transcripts import parse_conversations
from mien.server.errors import ApiError
from mien.server.fitting import FitRequest, Fitter
from mien.server.offer import Offer
from mien.server.options import ADMIN_KEY
from mien.server.schema import Strict
from mien.studio import pages, views

_MOST_CONVERSATIONS, _MOST_CHARACTERS, _MOST_SHOWN = 200, 1_000_000, 50


class _Upload(Strict):
    name: str
    text: str


def studio_routes(offer: Offer) -> APIRouter:
    router, fitter, reading = APIRouter(), Fitter(offer), threading.Lock()
    roles, features, export = (_once(view, offer) for view in (views.roles, views.features, pages.atlas_page))
    plotly = cache(get_plotlyjs)

    @router.get("/")
    def page() -> Response:
        return HTMLResponse(pages.served_page())

    @router.get("/static/plotly.js")
    def library() -> Response:
        return Response(plotly(), media_type="text/javascript", headers={"Cache-Control": "max-age=86400"})

    @router.get("/studio/state")
    def state(http: Request) -> dict[str, Any]:
        dials = [
            {
                "name": name,
                "persona": each.dial.persona,
                "range": [each.low, each.high],
                "safe": each.dial.safe_range,
            }
            for name, each in offer.dials.items()
        ]
        served = {
            "model": offer.name,
            "dials": dials,
            "marker": offer.marker,
            "isOperator": http.state.is_operator,
        }
        return (
            views.state(offer.atlas)
            | served
            | {"requireCap": offer.options.require_cap, "tokenLimit": offer.options.token_limit}
        )

    @router.get("/studio/roles")
    def role_view() -> Response:
        return _json(roles())

    @router.get("/studio/features")
    def feature_view() -> Response:
        return _json(features())

    @router.get("/studio/features/{number}")
    def feature(number: int) -> dict[str, Any]:
        return asdict(offer.needed_atlas().features[number])

    @router.get("/studio/atlas.html")
    def atlas_page() -> Response:
        return HTMLResponse(export())

    @router.get("/studio/drift.html")
    def drift_page() -> Response:
        """With no data, which the browser has and fills in."""
        return HTMLResponse(pages.drift_page(offer.needed_atlas(), None))

    @router.post("/studio/drift")
    async def drift(upload: _Upload, http: Request) -> Response:
        if not reading.acquire(blocking=False):
            raise ApiError("Another transcript is being read. Try again shortly.", 429)
        gone = asyncio.ensure_future(http.receive())  # With the body read, only a disconnect can follow.
        try:
            return _json(await run_in_threadpool(_read_upload, offer, upload, gone.done))
        finally:
            gone.cancel()
            reading.release()

    @router.post("/studio/fit", status_code=202)
    async def start_fit(asked: FitRequest, http: Request) -> dict[str, Any]:
        _only_operator(http)
        fitter.start(asked)
        return fitter.status

    @router.get("/studio/fit")
    async def fit_status(http: Request) -> dict[str, Any]:
        _only_operator(http)
        return fitter.status

    return router


def _once(make: Callable[[Atlas], object], offer: Offer) -> Callable[[], object]:
    """A second request waits for the first, instead of starting the same work."""
    lock, made = threading.Lock(), cache(lambda: make(offer.needed_atlas()))

    def get() -> object:
        with lock:
            return made()

    return get


def _read_upload(offer: Offer, upload: _Upload, is_gone: Callable[[], bool]) -> views.View:
    atlas, audit = offer.needed_atlas(), Audit(keep=_MOST_SHOWN)
    records = list(islice(parse_conversations(upload.text, upload.name), _MOST_CONVERSATIONS + 1))
    if len(records) > _MOST_CONVERSATIONS or len(upload.text) > _MOST_CHARACTERS:
        raise ApiError(
            f"The studio reads at most {_MOST_CONVERSATIONS} conversations and {_MOST_CHARACTERS:,} "
            "characters. `mien drift` reads any amount.",
            413,
        )
    settings: dict[str, Any] = {"features": 0}
    with suppress(MienError):  # The alarm needs no SAE, and the atlas may have none or have lost it.
        settings = {"loaded_sae": offer.sae}
    wanted = takewhile(lambda _: not is_gone(), records)
    deque(audit.follow(measure_drift(offer.model, atlas, wanted, **settings)), maxlen=0)
    return views.drift(atlas, audit)


def _json(document: object) -> Response:
    """FastAPI's own encoder would walk every value of a large view in Python."""
    return Response(pages.as_json(document), media_type="application/json")


def _only_operator(http: Request) -> None:
    if not http.state.is_operator:
        raise ApiError(
            f"On a shared server only the operator can fit a dial, with the key in {ADMIN_KEY}.", 403
        )
