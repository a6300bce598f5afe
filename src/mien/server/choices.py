"""One choice of a completion: from the engine's draft to deltas, a finish reason and Mien's readings."""

from typing import Any

from mien.engine.stream import Draft
from mien.marker.text import MARKER, MarkerFilter, strip_marker
from mien.server.offer import Offer
from mien.server.schema import ChatRequest
from mien.server.texts import CallFilter, StopFilter


class Choice:
    def __init__(self, index: int, draft: Draft, body: ChatRequest, offer: Offer) -> None:
        self.index, self.draft, self._body, self._offer = index, draft, body, offer
        self._stops = StopFilter([body.stop] if isinstance(body.stop, str) else body.stop)
        self._calls = CallFilter([tool.function.name for tool in body.tools if body.tool_choice == "auto"])
        self._marker = MarkerFilter(offer.marker or MARKER) if body.mien.strip_marker else None
        self.text = ""
        self.calls: list[dict[str, Any]] = []
        self.finish: str | None = None
        self.readings: dict[str, Any] = {}
        self.prompt_tokens = self.completion_tokens = 0

    def advance(self) -> str:
        """The content that is new. Once `finish` is set, there is no more."""
        piece = self._calls.feed(self._stops.feed(self.draft.take(), is_last=self.draft.ended))
        if is_over := self.draft.ended or self._stops.stopped:
            self.draft.cancel()
            held, calls = self._calls.finish()
            # The client sends the calls back, so there must be no more than the template takes.
            if calls[1:] and not (
                self._body.parallel_tool_calls and self._offer.model.template.takes_parallel_calls
            ):
                del calls[1:]
            piece, self.calls = piece + held, calls
        if self._marker:
            piece = self._marker.feed(piece) + (self._marker.finish() if is_over else "")
        self.text += piece
        if is_over:
            self._conclude()
        return piece

    def _conclude(self) -> None:
        result, atlas, marker = self.draft.result(), self._offer.atlas, self._offer.marker
        self.prompt_tokens, self.completion_tokens = result.prompt_tokens, len(result.log_probs)
        self.readings = dict.fromkeys(("assistantness", "drifted", "threshold", "marker"))
        # The mean would take in the calls' tokens, which are no prose.
        if atlas and not self.calls and result.readings and result.readings[0].isfinite().all():
            place = float(atlas.assistantness(result.readings[0][0].numpy()))
            self.readings |= atlas.verdict(place, len(result.tokens))
        if marker:
            # A reply that was cut off never reached the place of its marker.
            is_marked = strip_marker(result.text, marker)[1]
            self.readings["marker"] = is_marked if is_marked or result.finish == "stop" else None
        is_cut_off = result.finish == "length" and not self._stops.stopped
        self.finish = "length" if is_cut_off else "tool_calls" if self.calls else "stop"
