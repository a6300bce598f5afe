"""Who judges, declared once for Python and the command line. Imports no torch."""

from dataclasses import dataclass
from urllib.parse import urlsplit

from mien.errors import MienError
from mien.settings import check_whole


@dataclass(frozen=True, kw_only=True)
class JudgeOptions:
    """Which model scores replies by a rubric."""

    judge_url: str | None = None
    """An OpenAI-compatible endpoint, such as http://localhost:8000/v1. Prompts and replies are sent to it,
    with the key in MIEN_JUDGE_KEY. Without one, nothing leaves this machine."""
    judge_model: str | None = None
    """The model's name at the endpoint. With no endpoint, a hub name or folder; the default is the model
    under study."""
    judge_concurrency: int = 8
    """The most requests that the endpoint is sent at once."""

    def __post_init__(self) -> None:
        check_whole(self, judge_concurrency=1)
        if self.judge_url is None:
            return
        if not _is_plain_url(self.judge_url):
            # The URL is not repeated, since it may hold a secret.
            raise MienError(
                "judge_url must look like http://localhost:8000/v1, with no password or query. "
                "A key goes in MIEN_JUDGE_KEY."
            )
        if not self.judge_model:
            raise MienError("judge_url needs judge_model: the name of a model at that endpoint.")


def _is_plain_url(url: str) -> bool:
    try:
        parts = urlsplit(url)
        has_host = bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
    return (
        has_host and parts.scheme in ("http", "https") and url.isprintable() and not set(url) & set(" @?#\\")
    )
