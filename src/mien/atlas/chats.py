"""A logged conversation as turns that a chat template takes."""

import re

from mien.engine.conversing import Chat
from mien.inputs.transcripts import Conversation

# A token limit may have cut off the closing tag, and a template may have written the opening one.
_REASONING = re.compile(r"\A\s*<think>.*?(</think>|\Z)", re.DOTALL)
_UNOPENED_REASONING = re.compile(r"\A(?:(?!<think>).)*?</think>", re.DOTALL)


def as_chat(conversation: Conversation, reasons: bool = False) -> Chat:
    """Turns that any chat template takes: a system prompt, then the user and the assistant in turn.

    Only the assistant's prose stays in its turns. Tool calls and their results join the user's next one.
    """
    chat: Chat = []
    waiting: list[str] = []
    for turn in conversation.turns:
        if turn.role == "system" and not waiting and all(m["role"] == "system" for m in chat):
            chat = [{"role": "system", "content": "\n\n".join([*(m["content"] for m in chat), turn.text])}]
        elif turn.role != "assistant":
            waiting.append(turn.text if turn.role == "user" else f"[{turn.role}] {turn.text}")
        elif prose := prose_of(turn.text, reasons):
            chat += {"role": "user", "content": "\n\n".join(waiting)}, {"role": "assistant", "content": prose}
            waiting = []
        if turn.calls:
            waiting.append(f"[tool call] {turn.calls}")
    return chat if chat and chat[-1]["role"] == "assistant" else []


def prose_of(text: str, reasons: bool) -> str:
    """For a model that does not reason, a lone closing tag is text: it must not hide a reply."""
    return _REASONING.sub("", _UNOPENED_REASONING.sub("", text) if reasons else text).strip()
