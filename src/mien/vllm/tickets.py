"""What the front of vLLM, having checked a request, tells the engine about it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

_KEY = "mien_ticket"


@dataclass(frozen=True)
class Ticket:
    request_id: str
    """As the client knows it."""
    choices: str
    has_replies: bool
    edits_reply_apart: bool

    @classmethod
    def of(cls, sampling: Any) -> Self | None:
        """vLLM's own warm-up requests have none."""
        fields = sampling and sampling.extra_args and sampling.extra_args.get(_KEY)
        return cls(**fields) if isinstance(fields, dict) else None

    def attach_to(self, sampling: Any) -> None:
        sampling.extra_args = {**(sampling.extra_args or {}), _KEY: asdict(self)}
