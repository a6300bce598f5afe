"""What stands between a reply's raw text and the client: stop sequences, and tool calls."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from typing import Any

_CALL_OPENERS = re.compile(r"[<{\[]")
_CALL_WRAPPING = re.compile(r"</?tool_call>|\[TOOL_CALLS\]")
_MOST_TRIES = 64


class StopFilter:
    """Passes text on as far as a stop sequence, holding back what may be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held = stops, ""
        self.stopped = False

    def feed(self, piece: str, is_last: bool) -> str:
        text = self._held + piece
        if found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.stopped = True
            return text[: min(found)]
        sizes = (size for stop in self._stops for size in range(len(stop)) if text.endswith(stop[:size]))
        cut = len(text) - (0 if is_last else max(sizes, default=0))
        self._held = text[cut:]
        return text[:cut]


class CallFilter:
    """Passes prose on, and holds back the rest of a reply from where a tool call may start.

    Chat templates write a call as a JSON object with a name and arguments, in wrappings of their own.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._held = names, ""

    def feed(self, piece: str) -> str:
        opener = _CALL_OPENERS.search(piece) if self._names else None
        cut = 0 if self._held else opener.start() if opener else len(piece)
        self._held += piece[cut:]
        return piece[:cut]

    def finish(self) -> tuple[str, list[dict[str, Any]]]:
        """The prose that was held back, and the calls in OpenAI's form."""
        text, prose, calls, start, done = self._held, "", [], 0, 0
        for _ in range(_MOST_TRIES):
            if (start := text.find("{", start)) < 0:
                break
            try:
                value, end = json.JSONDecoder().raw_decode(text, start)
            except (ValueError, RecursionError):
                start += 1
                continue
            arguments = value.get("arguments", value.get("parameters"))
            if (
                isinstance(value.get("name"), str)
                and value["name"] in self._names
                and isinstance(arguments, dict)
            ):
                function = {"name": value["name"], "arguments": json.dumps(arguments)}
                calls.append(
                    {"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": function}
                )
                prose, done = prose + text[done:start], end
            start = end
        prose += text[done:]
        return (_CALL_WRAPPING.sub("", prose).strip("[], \n;") if calls else prose), calls
