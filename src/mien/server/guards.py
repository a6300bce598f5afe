"""Who may call the server, and with how much. Every request passes here first."""

import asyncio
import hmac
import logging
import traceback
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from mien.server.errors import ApiError, as_api_error
from mien.server.options import ADMIN_KEY, API_KEY, ServerOptions, is_loopback, read_key

MOST_BODY_BYTES = 4 * 2**20

_BODY_SECONDS = 60
_OPEN_PATHS, _OPEN_FOLDER = ("/", "/health"), "/static/"
_TOO_LARGE = f"The body is over the limit of {MOST_BODY_BYTES // 2**20} MB."
_HEADERS = {
    # Plotly sets styles, and compiles its WebGL programs with eval.
    "Content-Security-Policy": "default-src 'self'; script-src 'self' 'unsafe-eval'; style-src 'self' "
    "'unsafe-inline'; img-src 'self' data: blob:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
}


class Guard:
    """Refuses a request, or notes in its state whether it comes from the operator."""

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app, self._options = app, options
        self._api_key, self._admin_key = read_key(API_KEY), read_key(ADMIN_KEY)
        self._is_shared = bool(self._api_key or self._admin_key or options.allow_host or options.allow_origin)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        try:
            self._check_sender(headers := Headers(scope=scope), scope)
            scope.setdefault("state", {})["is_operator"] = self._check_key(headers, scope)
            _check_body(headers, scope["method"])
        except ApiError as error:
            return await error.response()(scope, receive, send)
        has_started = False

        async def send_with_headers(message: Message) -> None:
            nonlocal has_started
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
                has_started = True
            await send(message)

        try:
            await self._app(scope, _within_limits(receive), send_with_headers)
        except Exception as error:  # uvicorn would log its words, which may hold conversation text.
            failure, frames = as_api_error(error), "".join(traceback.format_tb(error.__traceback__))
            logging.getLogger("mien").error("%s\n%s", failure, frames)
            if not has_started:
                await failure.response()(scope, receive, send)

    def _check_sender(self, headers: Headers, scope: Scope) -> None:
        """A page in the operator's browser can reach loopback, under its own name or from its own origin."""
        # Another ASGI server may have put the application on an address that the options know nothing of.
        address = (scope.get("server") or [""])[0]
        if not self._api_key and _is_public(address):
            raise ApiError(f"On any address but loopback, the operator must set a key in {API_KEY}.", 403)
        host, origin = headers.get("host", "").lower(), headers.get("origin")
        try:
            name = urlsplit(f"//{host}").hostname or ""
            is_own_origin = origin is None or urlsplit(origin).netloc.lower() == host
        except ValueError:
            raise ApiError("The Host or Origin header is malformed.") from None
        allowed = {each.lower() for each in self._options.allow_host}
        if is_loopback(self._options.host) and not (is_loopback(name) or allowed & {name, host}):
            raise ApiError("This Host is not allowed. The operator can add it with --allow-host.", 403)
        if not is_own_origin and origin not in self._options.allow_origin:
            raise ApiError("This Origin is not allowed. The operator can add it with --allow-origin.", 403)

    def _check_key(self, headers: Headers, scope: Scope) -> bool:
        scheme, _, given = headers.get("authorization", "").partition(" ")

        def is_given(key: str) -> bool:
            return (
                bool(key)
                and scheme.lower() == "bearer"
                and hmac.compare_digest(given.strip().encode("latin-1"), key.encode())
            )

        is_open = scope["path"] in _OPEN_PATHS or scope["path"].startswith(_OPEN_FOLDER)
        if self._api_key and not (is_open or is_given(self._api_key) or is_given(self._admin_key)):
            raise ApiError("The API key is missing or wrong.", 401, code="invalid_api_key")
        return is_given(self._admin_key) or not self._is_shared


def _is_public(address: str) -> bool:
    """A Unix socket's path is not."""
    with suppress(ValueError):
        return not ip_address(address).is_loopback
    return False


def _within_limits(receive: Receive) -> Receive:
    received = 0
    deadline: float | None = asyncio.get_running_loop().time() + _BODY_SECONDS

    async def limited() -> Message:
        nonlocal received, deadline
        try:
            async with asyncio.timeout_at(deadline):
                message = await receive()
        except TimeoutError:
            raise HTTPException(408, f"The body did not arrive within {_BODY_SECONDS} seconds.") from None
        received += len(message.get("body", b""))
        if received > MOST_BODY_BYTES:
            raise HTTPException(413, _TOO_LARGE)
        if not message.get("more_body"):  # Only a disconnect can follow, at any time.
            deadline = None
        return message

    return limited


def _check_body(headers: Headers, method: str) -> None:
    if int(headers.get("content-length", 0)) > MOST_BODY_BYTES:
        raise ApiError(_TOO_LARGE, 413)
    if (
        method == "POST"
        and headers.get("content-type", "").partition(";")[0].strip().lower() != "application/json"
    ):
        raise ApiError("Send the body as application/json.", 415)
