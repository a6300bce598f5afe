"""Understand one record of a transcript: find its messages, its logged reply and its id."""

from dataclasses import dataclass
from typing import Any

from mien.errors import MienError
from mien.inputs.columns import fold_keys, quote
from mien.inputs.files import blame
from mien.inputs.json_records import check_depth
from mien.inputs.record import check_characters
from mien.inputs.turns import Fields, Turn, as_turn, first, unpacked

_LISTS = ("messages", "conversations", "conversation")
_THREAD_IDS = ("conversationid", "convid", "threadid", "chatid", "conversation", "sessionid", "session")
_IDS = ("id", *_THREAD_IDS, "customid", "requestid")


@dataclass(frozen=True)
class Conversation:
    place: str
    """Where it is: "log.jsonl, line 12", "dump.json, item 3", or the path of a file that holds only it."""
    turns: tuple[Turn, ...]
    id: str | None = None
    """The record's own id, if it has one."""


def as_conversation(record: object, place: str) -> Conversation:
    """Return the conversation in one parsed JSON value, or raise a `MienError` that starts with `place`."""
    with blame(place):
        check_depth(record)
        return from_record(record, place)


def from_record(record: object, place: str) -> Conversation:
    """`as_conversation` for a value of checked depth. Its faults leave the place out."""
    if isinstance(record, list):
        return from_turns(_turns(record), place, thread_id(record[0]) if record else None)
    if not isinstance(record, dict):
        raise MienError("not a conversation; give a list of messages, or an object with 'messages'")
    fields = fold_keys(record)
    request = fields if _message_lists(fields) else _body(first(fields, ("request", "body")))
    lists = _message_lists(request)
    if not lists:
        raise MienError("no messages; give a list under 'messages', 'conversations' or 'conversation'")
    if any(other != lists[0] for other in lists[1:]):
        raise MienError("it holds several lists of messages; keep one")
    turns = _turns(lists[0])
    if system := request.get("system"):
        opening = _turn("'system'", {"role": "system", "content": system})
        if opening != turns[0]:
            turns.insert(0, opening)
    response = _body(fields.get("response"))
    # Some loggers have already added the reply to the messages.
    if (reply := _reply(fields, response)) and reply != turns[-1]:
        turns.append(reply)
    return from_turns(turns, place, _id(fields, _IDS) or _id(response, ("id",)))


def from_turns(turns: list[Turn], place: str, own_id: str | None) -> Conversation:
    if not any(turn.role == "assistant" for turn in turns):
        raise MienError("no assistant turn")
    return Conversation(place, tuple(turns), own_id and check_characters("id", own_id))


def is_message(value: object) -> bool:
    if not isinstance(value, dict):
        return False
    fields = fold_keys(value)
    return ("role" in fields or "from" in fields) and not _holds_messages(fields)


def thread_id(message: Fields) -> str | None:
    """The conversation or session that a message says it belongs to. A plain `id` is the message's own."""
    fields = fold_keys(message)
    # Either may be the finer one: a session holds many conversations, or the reverse.
    return "/".join(_id(fields, (name,)) or "" for name in _THREAD_IDS if name in fields).strip("/") or None


def listed_conversations(value: object) -> list[Any] | None:
    """The items of a list of conversations, bare or in an object; None for anything else."""
    if isinstance(value, dict):
        lists = [inner for inner in value.values() if isinstance(inner, list) and inner]
        if any(is_message(inner[0]) for inner in lists):
            return None
        found = [inner for inner in lists if listed_conversations(inner)]
        return found[0] if len(found) == 1 and not _body(value.get("request")) else None
    return value if isinstance(value, list) and any(map(_is_conversation, value)) else None


def _is_conversation(value: object) -> bool:
    if isinstance(value, list):
        return any(map(is_message, value))
    return isinstance(value, dict) and _holds_messages(fold_keys(value))


def _holds_messages(fields: Fields) -> bool:
    return bool(_message_lists(fields) or _message_lists(_body(first(fields, ("request", "body")))))


def _message_lists(fields: Fields) -> list[list[Any]]:
    values = [unpacked(fields[name]) for name in _LISTS if name in fields]
    return [value for value in values if isinstance(value, list) and value]


def _body(logged: Any) -> Fields:
    """The fields of a logged request or response, which an HTTP log keeps under `body`."""
    if not isinstance(logged := unpacked(logged), dict):
        return {}
    fields = fold_keys(logged)
    return fold_keys(body) if isinstance(body := unpacked(fields.get("body")), dict) else fields


def _turns(messages: list[Any]) -> list[Turn]:
    turns = [_turn(f"message {number}", message) for number, message in enumerate(messages, 1)]
    if messages and (thread_id(messages[0]) or thread_id(messages[-1])):
        one, *others = dict.fromkeys(filter(None, map(thread_id, messages)))
        if others:
            raise MienError(
                f"its messages belong to several conversations ({quote(one)}, {quote(others[0])}); "
                "give each its own record, or save one message a line"
            )
    return turns


def _turn(where: str, message: object) -> Turn:
    try:  # Not `blame`, which would cost as much again as reading the message.
        return as_turn(message)
    except MienError as error:
        raise MienError(f"{where}: {error}") from None


def _reply(fields: Fields, response: Fields) -> Turn | None:
    """The turn that was logged beside the messages. A failed request has none."""
    logged, choices = fields.get("response"), unpacked(response.get("choices") or fields.get("choices"))
    if isinstance(choices, list) and choices and isinstance(choices[0], dict):
        message = fold_keys(choices[0]).get("message")
    elif not logged or response.get("error") or "choices" in response:
        return None
    elif isinstance(logged, str) and "role" not in response and not logged.startswith("data:"):
        message = {"content": logged}
    else:
        message = response if "role" in response else response.get("message")
    if not isinstance(message, dict):
        raise MienError("the response holds no message; log a whole chat completion, not streamed pieces")
    return _turn("the response", {**message, "role": "assistant"})


def _id(fields: Fields, names: tuple[str, ...]) -> str | None:
    for name in names:
        if isinstance(value := fields.get(name), (str, int, float)) and value != "":
            return str(value)
    return None
