"""Put the server together, and run it."""

import socket
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager
from dataclasses import replace
from typing import Any

import uvicorn
from fastapi import FastAPI, Response
from fastapi.middleware.cors import CORSMiddleware
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from mien.atlas.atlas import Atlas
from mien.dial.dial import Dial
from mien.engine.model import Model
from mien.errors import MienError
from mien.server.completions import Completions
from mien.server.driver import Driver
from mien.server.errors import handle_errors
from mien.server.guards import Guard
from mien.server.metrics import Metrics
from mien.server.offer import Offer
from mien.server.options import ServerOptions
from mien.server.schema import MienFields
from mien.server.studio_routes import studio_routes
from mien.settings import from_keywords

Ranges = Mapping[str, tuple[float, float]]

_MOST_HISTORY_TOKENS = 32_768
_LAST_SECONDS = 600  # A client that has stopped reading must not keep the server from ending.


def make_app(
    model: Model,
    dials: Mapping[str, Dial] | None = None,
    atlas: Atlas | None = None,
    *,
    ranges: Ranges | None = None,
    **options: Any,
) -> FastAPI:
    """An ASGI application. A dial without an entry in `ranges` is offered over its safe range.

    `options` are the fields of `ServerOptions`.
    """
    offer = Offer(model, from_keywords(ServerOptions, options), atlas)
    offer.add_all(dials or {}, ranges or {})
    # Clients come back with their history, so far more of it is kept than a batch job needs.
    budget = model.scheduler.budget
    model.scheduler.budget = replace(budget, spare_tokens=min(budget.cache_tokens // 2, _MOST_HISTORY_TOKENS))
    model.template.decode_apart()
    marker = offer.marker  # It may need a download, which no request should wait for.
    driver, metrics = Driver(model.scheduler), Metrics(model.scheduler)

    @asynccontextmanager
    async def lifespan(_app: FastAPI) -> AsyncIterator[None]:
        yield
        driver.stop()

    # FastAPI's own documentation pages load scripts from a CDN.
    app = FastAPI(title="Mien", lifespan=lifespan, docs_url=None, redoc_url=None)
    handle_errors(app)
    app.add_middleware(Guard, options=offer.options)
    app.add_middleware(
        CORSMiddleware, allow_origins=offer.options.allow_origin, allow_methods=["*"], allow_headers=["*"]
    )
    app.post("/v1/chat/completions")(Completions(offer, driver, metrics).create)

    def described(name: str) -> dict[str, Any]:
        ranged = {dial: [each.low, each.high] for dial, each in offer.dials.items()}
        extras = {"dials": ranged, "cap": bool(atlas), "marker": marker}
        return {"id": name, "object": "model", "created": 0, "owned_by": "mien", "mien": extras}

    @app.get("/v1/models")
    async def models() -> dict[str, Any]:
        return {"object": "list", "data": [described(offer.name)]}

    @app.get("/v1/models/{name:path}")
    async def one_model(name: str) -> dict[str, Any]:
        offer.edits(offer.choices(name, MienFields()), is_operator=False)
        return described(name)

    @app.get("/health")
    async def health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics")
    async def exposition() -> Response:
        return Response(generate_latest(metrics.registry), media_type=CONTENT_TYPE_LATEST)

    app.include_router(studio_routes(offer))
    app.mount("/static", StaticFiles(packages=[("mien.studio", "static")]))
    return app


def listen(options: ServerOptions) -> socket.socket:
    """Take the port before the wait for the model."""
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        listener = socket.create_server((options.host, options.port), family=family, backlog=1024)
    except OSError as error:
        raise MienError(f"Cannot listen on {options.host}, port {options.port}: {error.strerror}.") from error
    # Connections inherit it. Without it, a body waits 40 ms for its headers to be acknowledged.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def run(app: FastAPI, listener: socket.socket, on_ready: Callable[[str], object]) -> None:
    """Serve until SIGTERM or Ctrl-C, and then finish the replies in flight. No request is logged."""
    host, port = listener.getsockname()[:2]
    on_ready(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, timeout_graceful_shutdown=_LAST_SECONDS
    )
    uvicorn.Server(config).run([listener])
