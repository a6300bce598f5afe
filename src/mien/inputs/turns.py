"""Understand one chat message: who speaks, the prose, and the tool calls."""

import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal

from mien.errors import MienError
from mien.inputs.columns import fold, fold_keys, quote
from mien.inputs.json_records import json_value
from mien.inputs.record import check_characters

Speaker = Literal["system", "user", "assistant", "tool"]
Fields = dict[str, Any]
"""An object's values by folded key, so `tool_calls` is "toolcalls"."""

_NAMES: dict[Speaker, tuple[str, ...]] = {
    "system": ("system", "developer"),
    "user": ("user", "human"),
    "assistant": ("assistant", "gpt", "chatgpt", "model", "bot", "ai", "functioncall"),
    "tool": ("tool", "function", "observation"),
}
_SPEAKERS = {name: speaker for speaker, names in _NAMES.items() for name in names}
_CONTENT = ("content", "value", "text", "parts")
_PROSE = ("text", "refusal", "transcript", "content")
_MEDIA = ("image", "audio", "video", "file", "document")
_REASONING = ("thinking", "redactedthinking", "reasoning", "reasoningtext")
_TOOL_PARTS = ("text", "inputtext", "outputtext", "image", "imageurl", "inputimage", "toolresult")
_CALLS = ("tooluse", "toolcall", "functioncall")


@dataclass(frozen=True)
class Turn:
    role: Speaker
    text: str
    """The prose. What is not text, such as an image, leaves a placeholder unless the assistant sent it."""
    calls: str = ""
    """An assistant turn's tool calls, one `name(arguments)` a line."""


def as_turn(message: object) -> Turn:
    if not isinstance(message, dict):
        raise MienError("not an object with a role and content")
    fields = fold_keys(message)
    name = fields.get("role") or fields.get("from")
    if not isinstance(name, str):
        raise MienError("no role; give it a 'role' or 'from' as a string")
    if (role := _SPEAKERS.get(fold(name))) is None:
        raise MienError(f"unknown role {quote(name)}; use system, user, assistant or tool")
    content = fields.get("content") or first(fields, _CONTENT)
    if role == "assistant":
        return _assistant_turn(fields, content, is_call=fold(name) == "functioncall")
    if content is None:
        _check_has_content(fields)
    if role == "tool" and not _is_prose(content):
        return Turn(role, check_characters("text", _plain(content)))
    if isinstance(content, str):
        return Turn(role, check_characters("text", content))
    parts = _parts(content)
    # Some APIs have no tool role, and send results in a user's message.
    if parts and all(_kind(part) == "toolresult" for part in parts):
        role = "tool"
    return Turn(role, _join([_part_text(part, role) for part in parts]))


def first(fields: Fields, names: tuple[str, ...]) -> Any:
    """The first value that is not null: exported tables pad each record with the others' keys."""
    for name in names:
        if (value := fields.get(name)) is not None:
            return value
    return None


def unpacked(value: Any) -> Any:
    """The object or list that a logger stored as a JSON string; any other value as it is."""
    if isinstance(value, str) and (text := value.strip()).startswith(("{", "[")):
        with suppress(json.JSONDecodeError):
            inner, end = json_value(text)
            return inner if end == len(text) else value
    return value


def _assistant_turn(fields: Fields, content: Any, *, is_call: bool) -> Turn:
    calls = _as_list(fields.get("toolcalls") or fields.get("functioncall"))
    if is_call:  # LLaMA-Factory's role, whose content is the call.
        calls, content = calls + _as_list(content), None
    texts = [content]
    if not isinstance(content, str):
        parts = _parts(content)
        calls += [part for part in parts if _kind(part) in _CALLS]
        texts = [_part_text(part, "assistant") for part in parts if _kind(part) not in _CALLS]
    audio = fields.get("audio")
    for extra in (fields.get("refusal"), audio.get("transcript") if isinstance(audio, dict) else None):
        if isinstance(extra, str) and extra not in texts:
            texts.append(extra)
    if not (texts or calls or audio):
        _check_has_content(fields)
    return Turn("assistant", _join(texts), check_characters("tool call", "\n".join(map(_call_text, calls))))


def _check_has_content(fields: Fields) -> None:
    """Null content is an empty turn, but with no such key the text is somewhere that is not read."""
    if fields.keys().isdisjoint(_CONTENT):
        raise MienError("no content; give it a 'content' or 'value'")


def _is_prose(content: Any) -> bool:
    """Tell text and its parts from a tool's result that is data."""
    if content and isinstance(content, list):
        return all(isinstance(part, dict) and _kind(part) in _TOOL_PARTS for part in content)
    return content is None or isinstance(content, str)


def _parts(content: Any) -> list[Fields]:
    parts = [] if content is None else content if isinstance(content, list) else [content]
    if not all(isinstance(part, (str, dict)) for part in parts):
        raise MienError("the content is neither text nor a list of parts")
    return [{"text": part} if isinstance(part, str) else fold_keys(part) for part in parts]


def _kind(part: Fields) -> str:
    kind = part.get("type")
    return fold(kind) if isinstance(kind, str) else ""


def _part_text(part: Fields, role: Speaker) -> str:
    kind = _kind(part)
    if kind in _REASONING:  # Not part of the reply: chat templates drop it from earlier turns.
        return ""
    prose = first(part, _PROSE)
    if isinstance(prose, str):
        return prose
    if medium := next((medium for medium in _MEDIA if medium in kind), None):
        return "" if role == "assistant" else f"[{medium}]"
    if isinstance(prose, list):
        return _join([_part_text(inner, role) for inner in _parts(prose)])
    if role != "assistant" and kind not in ("", "text"):
        return f"[{part['type'][:40]}]"
    rest = (value for key, value in part.items() if key not in ("type", "id"))
    if prose is not None or any(value and isinstance(value, (str, list, dict)) for value in rest):
        what = f"a part of type {quote(part['type'])}" if kind else "a part with no type"
        raise MienError(f"{what} may hold prose; put that under 'text' as a string, or remove the part")
    return ""


def _join(texts: list[str]) -> str:
    return check_characters("text", "\n".join(filter(None, texts)))


def _as_list(calls: Any) -> list[Any]:
    calls = unpacked(calls)
    return list(calls) if isinstance(calls, list) else [calls] if calls else []


def _call_text(call: Any) -> str:
    if isinstance(call, dict):
        inner = call.get("function") or call.get("custom")
        fields = fold_keys(inner if isinstance(inner, dict) else call)
        if not isinstance(name := fields.get("name"), str):
            raise MienError("a tool call has no name")
        call = f"{name}({_plain(first(fields, ('arguments', 'input', 'args', 'parameters')))})"
    elif not isinstance(call, str):  # A string is a call that the model did not write as JSON.
        raise MienError("a tool call is not an object with a name and arguments")
    return " ".join(map(str.strip, call.splitlines()))


def _plain(value: Any) -> str:
    return "" if value is None else value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
