"""Errors in the shape of OpenAI's."""

from typing import Any

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse
from starlette.exceptions import HTTPException

from mien.errors import MienError

_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error", 500: "server_error"}
_LONGEST_MESSAGE = 400


class ApiError(MienError):
    def __init__(
        self, message: str, status: int = 400, param: str | None = None, code: str | None = None
    ) -> None:
        super().__init__(message)
        self.status, self.param, self.code = status, param, code

    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error")
        message, param = (
            text and text[:_LONGEST_MESSAGE].encode(errors="replace").decode()
            for text in (str(self), self.param)
        )
        return {"error": {"message": message, "type": kind, "param": param, "code": self.code}}

    def response(self) -> JSONResponse:
        return JSONResponse(self.body(), self.status, {"Retry-After": "1"} if self.status == 429 else None)


def as_api_error(error: Exception) -> ApiError:
    """An unforeseen error's own words may hold conversation text, so only its kind is told."""
    match error:
        case ApiError():
            return error
        case MienError():
            return ApiError(str(error))
        case HTTPException():
            return ApiError(str(error.detail), error.status_code)
        case RequestValidationError():
            # Of a union's faults, the deepest is the one that was meant.
            fault = max(error.errors(), key=lambda each: len(each["loc"]))
            if fault["type"] == "json_invalid":
                return ApiError("The body is not valid JSON.")
            place = ".".join(str(part) for part in fault["loc"][1:] if part != "str" and "[" not in str(part))
            cause = (
                "Mien cannot honour this parameter" if fault["type"] == "extra_forbidden" else fault["msg"]
            )
            return ApiError(
                f"{place or 'The body'}: {cause.removeprefix('Value error, ')}.", param=place or None
            )
    return ApiError(f"The server failed with a {type(error).__name__}.", 500)


def handle_errors(app: FastAPI) -> None:
    async def respond(_request: Request, error: Exception) -> JSONResponse:
        return as_api_error(error).response()

    for kind in MienError, HTTPException, RequestValidationError:
        app.add_exception_handler(kind, respond)
