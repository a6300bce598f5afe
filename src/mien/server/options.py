"""The operator's settings, declared once for Python and the command line. Imports no torch."""

import os
from dataclasses import dataclass
from ipaddress import ip_address

from mien.atlas.options import CAP_PERCENTILE
from mien.errors import MienError
from mien.settings import check_whole, make_tuples

API_KEY, ADMIN_KEY = "MIEN_API_KEY", "MIEN_ADMIN_KEY"


@dataclass(frozen=True, kw_only=True)
class ServerOptions:
    """Where a server listens, and what it allows."""

    host: str = "127.0.0.1"
    """Any address but loopback needs a key for clients in MIEN_API_KEY."""
    port: int = 8000
    """0 takes any free one."""
    name: str | None = None
    """What clients call the model. The default is its hub name, or its folder's name."""
    require_cap: bool = False
    """Cap every reply, whatever the client asks."""
    cap_percentile: float = CAP_PERCENTILE
    """The cap's floor, as a percentile of the Assistant's own tokens. Higher holds it tighter."""
    token_limit: int = 2048
    """The longest reply, and the default for a request that sets no limit."""
    queue: int = 256
    """The most replies under way or waiting. Further requests get a 429."""
    allow_host: tuple[str, ...] = ()
    """A further name in the Host header, such as a reverse proxy's. May be repeated."""
    allow_origin: tuple[str, ...] = ()
    """A web page's origin that may call the API, such as https://app.example.com. May be repeated."""

    def __post_init__(self) -> None:
        if self.port not in range(65536):
            raise MienError(f"The port must be from 0 to 65535, not {self.port}.")
        check_whole(self, token_limit=1, queue=1)
        make_tuples(self, "allow_host", "allow_origin")
        if not is_loopback(self.host) and not read_key(API_KEY):
            raise MienError(
                f"Listening on {self.host!r} opens the server to others, so set a key in {API_KEY}."
            )
        if read_key(ADMIN_KEY) and read_key(ADMIN_KEY) == read_key(API_KEY):
            raise MienError(f"{ADMIN_KEY} must differ from {API_KEY}, or every client could start a fit.")


def read_key(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def is_loopback(host: str) -> bool:
    try:
        return host.lower() == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False
