"""Fit one dial at a time beside the chats, for the studio."""

import threading
import uuid
from typing import Annotated, Any

from pydantic import Field

from mien import progress
from mien.dial.fit import fit_dial
from mien.server.errors import ApiError, as_api_error
from mien.server.offer import Offer
from mien.server.schema import Strict
from mien.storage.atomic import make_folder
from mien.storage.store import cache_folder


class FitRequest(Strict):
    name: Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9_-]{0,39}$")]
    persona: Annotated[str, Field(min_length=1, max_length=20_000)]
    force: bool = False


class Fitter:
    def __init__(self, offer: Offer) -> None:
        self._offer = offer
        self.status: dict[str, Any] = {"state": "idle"}

    def start(self, asked: FitRequest) -> None:
        if self.status["state"] == "running":
            raise ApiError("Another dial is being fitted. Wait for it.", 409)
        if asked.name in self._offer.dials:
            raise ApiError(f"There is a dial named {asked.name!r} already.", 409, "name")
        self.status = {"state": "running", "name": asked.name, "stage": "Starting", "share": 0}
        threading.Thread(target=self._fit, args=[asked], name="mien-fit", daemon=True).start()

    def _fit(self, asked: FitRequest) -> None:
        try:
            with progress.reported_to(lambda stage, share: self.status.update(stage=stage, share=share)):
                dial = fit_dial(self._offer.model, asked.persona, force=asked.force)
            # A folder of its own keeps the file's stem as the dial's name, and overwrites no earlier fit.
            folder = cache_folder() / "dials" / uuid.uuid4().hex[:8]
            make_folder(folder)
            dial.save(path := folder / f"{asked.name}.dial")
            self._offer.add(asked.name, dial)
            self.status = {"state": "done", "name": asked.name, "file": str(path)}
        except Exception as error:  # Whatever it is, the studio must hear of it.
            self.status = {"state": "failed", "name": asked.name, "error": str(as_api_error(error))}
