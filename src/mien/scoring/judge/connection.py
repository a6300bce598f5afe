"""One model on an OpenAI-compatible server: who is sent which key, and what each failure means."""

import json
import os
import re
from dataclasses import dataclass
from urllib.parse import urlsplit

import openai

from mien.errors import MienError

_NO_KEY = "none"  # The client insists on a key, and takes OPENAI_API_KEY if it is given none.
_CONNECT_SECONDS = 3
_SETUP_FAULTS = {
    401: "refuses the key. Set MIEN_JUDGE_KEY",
    402: "has no quota left",
    403: "denies access. Check MIEN_JUDGE_KEY and judge_model",
    404: "has no such model or path. Check judge_model, and that judge_url ends as it should, often in /v1",
    405: "takes no chat requests. Check judge_url",
}
# Some servers answer an unknown model with 400, which otherwise concerns one text alone.
_UNKNOWN_MODEL = re.compile(
    r"(invalid|unknown|not a valid) model|model.{0,80} not (found|exist)", re.IGNORECASE
)


@dataclass(frozen=True)
class Failure:
    """A request that got no answer, where others still might."""

    cause: str
    is_outage: bool
    """The server is down or busy, rather than unwilling to take this text."""


class Connection:
    def __init__(self, url: str, model: str, timeout: float, retries: int) -> None:
        self._url, self._model = url, model
        self._key = choose_key(url)
        self._headers = {} if is_openai(url) else _without_openai_account(self._key)
        self._temperature: float | openai.Omit = 0
        self._client = openai.OpenAI(
            base_url=url,
            api_key=self._key,
            timeout=openai.Timeout(timeout, connect=min(timeout, _CONNECT_SECONDS)),
            max_retries=retries,
            # A redirect would send the text to a place that the user never named.
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )

    def answer(self, system: str, message: str) -> str | Failure:
        """The model's text. The client has already retried 429s, server errors and time-outs."""
        temperature = self._temperature
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=self._model,
                messages=[{"role": "system", "content": system}, {"role": "user", "content": message}],
                temperature=temperature,
                extra_headers=self._headers,
            )
        except openai.APIStatusError as error:
            if error.status_code == 400 and "temperature" in error.message and temperature == 0:
                self._temperature = openai.omit  # Reasoning models take only their own.
                return self.answer(system, message)
            return self._status_failure(error)
        except openai.APIConnectionError as error:
            cause = error.__cause__ or error
            # The HTTP library's classes are named, not imported: client versions use different libraries.
            if type(cause).__name__ in ("ConnectError", "ConnectTimeout"):
                raise self.error("cannot be reached", str(cause)) from error
            return Failure(error.message, is_outage=True)
        try:
            text = json.loads(response.content)["choices"][0]["message"]["content"]
        except ValueError, LookupError, TypeError:
            return Failure(f"not a chat completion: {response.text}", is_outage=False)
        return text if isinstance(text, str) else ""

    def error(self, fault: str, detail: str) -> MienError:
        if self._key != _NO_KEY:
            detail = detail.replace(self._key, "***")
        return MienError(f"The judge {self._model} at {self._url} {fault} ({detail[:200]!r}).")

    def close(self) -> None:
        self._client.close()

    def _status_failure(self, error: openai.APIStatusError) -> Failure:
        if 300 <= error.status_code < 400:
            target = error.response.headers.get("location", "")
            raise self.error("redirects elsewhere. If you trust that place, name it", target) from None
        status = error.status_code
        if error.code == "insufficient_quota":
            status = 402
        elif status == 400 and _UNKNOWN_MODEL.search(error.message):
            status = 404
        if fault := _SETUP_FAULTS.get(status):
            raise self.error(fault, error.message) from None  # The server's words may repeat the key.
        return Failure(error.message, is_outage=status in (408, 429) or status >= 500)


def is_openai(url: str) -> bool:
    parts = urlsplit(url)
    return parts.scheme == "https" and f".{parts.hostname}".endswith(".api.openai.com")


def choose_key(url: str) -> str:
    for name in ("OPENAI_API_KEY", "MIEN_JUDGE_KEY") if is_openai(url) else ("MIEN_JUDGE_KEY",):
        if key := os.environ.get(name, "").strip():
            if not (key.isascii() and key.isprintable()):
                raise MienError(f"{name} holds a character that cannot be part of a key.")
            return key
    return _NO_KEY


def _without_openai_account(key: str) -> dict[str, str | openai.Omit]:
    """Headers that cancel those which the client fills in from the user's OPENAI_ variables."""
    custom = [
        line.partition(":")[0].strip() for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    ]
    names = ["OpenAI-Organization", "OpenAI-Project", *filter(None, custom)]
    omitted = {name: openai.omit for name in names if name.lower() != "authorization"}
    return {**omitted, "Authorization": f"Bearer {key}", "Content-Type": "application/json"}
