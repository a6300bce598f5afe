"""What stands between a reply's raw text and the client: stop sequences, and tool calls."""

import json
import re
import uuid
from collections.abc import Collection, Sequence
from typing import Any

_CALL_OPENERS = "<tool_call>", "[TOOL_CALLS]", "[{", '{"', '{ "', "{\n"
_CALLED = "\0"  # Stands where a call was, so that only the brackets around calls are taken away
_CALL_WRAPPING = re.compile(r"</?tool_call>|\[TOOL_CALLS\]|\[?\0(?:[\s,;]*\0)*\]?")
_ID_LENGTH = 9  # Mistral's templates refuse any other.
_MOST_TRIES = 64


class StopFilter:
    """Passes text on as far as a stop sequence, holding back what may be the start of one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops = stops
        self.held = ""
        """Once it has stopped, the text from the stop sequence on."""
        self.stopped = False

    def feed(self, piece: str, is_last: bool) -> str:
        text = self.held + piece
        if self.stopped:
            cut = 0
        elif found := [at for stop in self._stops if (at := text.find(stop)) >= 0]:
            self.stopped, cut = True, min(found)
        else:
            sizes = (size for stop in self._stops for size in range(len(stop)) if text.endswith(stop[:size]))
            cut = len(text) - (0 if is_last else max(sizes, default=0))
        self.held = text[cut:]
        return text[:cut]


class CallFilter:
    """Passes prose on, and holds back the rest of a reply from where a tool call may start.

    Chat templates write a call as a JSON object with a name and arguments, in wrappings of their own.
    """

    def __init__(self, names: Collection[str]) -> None:
        self._names, self._openers = names, StopFilter(_CALL_OPENERS if names else ())
        self._passed = ""

    def feed(self, piece: str) -> str:
        prose = self._openers.feed(piece, is_last=False)
        self._passed += prose
        return prose

    def finish(self) -> tuple[str, list[dict[str, Any]]]:
        """The prose that was held back, and the calls in OpenAI's form."""
        text, prose, calls, start, done = self._openers.held, "", [], self._after_reasoning(), 0
        for _ in range(_MOST_TRIES):
            if (start := text.find("{", start)) < 0:
                break
            try:
                value, end = json.JSONDecoder().raw_decode(text, start)
            except ValueError, RecursionError:
                start += 1
                continue
            arguments = value.get("arguments", value.get("parameters"))
            if (
                isinstance(value.get("name"), str)
                and value["name"] in self._names
                and isinstance(arguments, dict)
            ):
                function = {"name": value["name"], "arguments": json.dumps(arguments)}
                calls.append({"id": uuid.uuid4().hex[:_ID_LENGTH], "type": "function", "function": function})
                prose, done = prose + text[done:start] + _CALLED, end
            start = end
        prose += text[done:]
        return (_CALL_WRAPPING.sub("", prose).strip() if calls else prose), calls

    def _after_reasoning(self) -> int:
        """In the held text. A call that the model only thinks of is none."""
        if "</think>" in self._passed:
            return 0
        end = self._openers.held.find("</think>")
        return len(self._openers.held) if end < 0 and "<think>" in self._passed else max(end, 0)
