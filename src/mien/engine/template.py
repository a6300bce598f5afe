"""The one place that knows chat templates: messages in, tokens and their spans out."""

import copy
import json
import re
import threading
from bisect import bisect_left, bisect_right
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property
from typing import Any

from tokenizers.decoders import DecodeStream
from transformers import PreTrainedTokenizerBase

from mien.engine.request import Message, RenderedPrompt
from mien.errors import MienError

Tools = Sequence[Mapping[str, Any]]

# A template that prints today's date would give another reply tomorrow. This is Llama 3's own default.
_FIXED_DATE = datetime(2024, 7, 26)
_DATE_CALL = re.compile(r"""strftime_now\(\s*(["'])(.*?)\1\s*\)""")
_DEFAULT_OPTIONS = {"enable_thinking": False}

# Stand-ins from Unicode's private use area, which no template gives a meaning.
_MARK, _ESCAPE = "\U000f6d69", "\U000f6d6a"


class ChatTemplate:
    def __init__(self, tokenizer: Any, options: Mapping[str, Any]) -> None:
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise MienError(f"A transformers tokenizer is expected, not a {type(tokenizer).__name__}.")
        if not isinstance(options, Mapping):
            raise MienError('Template options are a dictionary, such as {"enable_thinking": True}.')
        name = tokenizer.name_or_path or "This model"
        if not tokenizer.chat_template:
            raise MienError(f"{name} has no chat template. Use an instruct or chat model.")
        if not tokenizer.is_fast:
            raise MienError(f"{name} has no tokenizer.json, which Mien needs to locate the system prompt.")
        self.tokenizer: Any = tokenizer
        self._given = dict(options)
        # A tokenizer may keep another template for requests with tools.
        self._options, self._tool_options = (
            {**_DEFAULT_OPTIONS, **options, "chat_template": _fixed_template(tokenizer, options, for_tools)}
            for for_tools in (False, True)
        )
        self._lock = threading.Lock()  # Encoding sets options on the shared tokenizer.
        self._decoder, self._decoding = tokenizer.backend_tokenizer, self._lock
        controls = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        alternatives = [*sorted(controls, key=len, reverse=True), _ESCAPE, _MARK]
        self._control_text = re.compile("|".join(map(re.escape, alternatives)))
        self.has_reasoning = "think>" in self._options["chat_template"]
        self._has_system_role = self._shows_system_message("user")
        self._keeps_system_message = self._shows_system_message("user", "assistant")
        self._past_reasoning = "" if self._options["enable_thinking"] else self._answer_header()

    def __reduce__(self) -> tuple[Any, ...]:
        """Its locks cannot be pickled."""
        return type(self), (self.tokenizer, self._given)

    def render(self, messages: Sequence[Message], tools: Tools = ()) -> RenderedPrompt:
        """Render a whole conversation, ready for the reply. It is never assumed to extend a shorter one."""
        turns, typed = self._escaped(messages)
        text = self._text(turns, tools=tools)
        if tools and text == self._text(turns):
            raise MienError("This model's chat template has no place for tools.")
        self._check_none_dropped(turns, tools)
        beside = [*tools, *({**turn, "content": ""} for turn in turns if len(turn) > 2)]
        if beside and self._control_text.search(json.dumps(beside, ensure_ascii=False, default=str)):
            raise MienError("A tool or a tool call holds the text of one of the model's control tokens.")
        tokens, ends = self._encode_prompt(text, typed)
        system_start, cursor = self._system_place(turns, text, add_generation_prompt=True, tools=tools)
        system = _token_range(ends, system_start, cursor)
        turn_starts = []
        for turn in turns[turns[0]["role"] == "system" :]:
            content = turn["content"].strip()
            if (start := text.find(content, cursor)) >= 0:
                cursor = start + len(content)
                place = _token_range(ends, start, cursor)
                # An earlier reply is cut as it was when it was written, so that the cache has it.
                turn_starts += (
                    [place.start - 1, place.start, place.stop]
                    if turn["role"] == "assistant"
                    else [place.start]
                )
        return RenderedPrompt(tokens, system, turn_starts)

    def locate_replies(self, messages: Sequence[Message]) -> tuple[RenderedPrompt, list[range]]:
        """Render a finished conversation, and find the tokens of the text of each assistant's turn."""
        turns, typed = self._escaped(messages)
        text = self._text(turns, add_generation_prompt=False)
        tokens, ends = self._encode_prompt(text, typed)
        replies = [turn["content"].strip() for turn in turns if turn["role"] == "assistant"]
        marked = [{**turn, "content": _MARK} if turn["role"] == "assistant" else turn for turn in turns]
        first, *frames = self._text(marked, add_generation_prompt=False).split(_MARK)
        lost = MienError(
            "The model's chat template drops or moves the assistant's turns of this conversation."
        )
        if len(frames) != len(replies) or not text.startswith(first):
            raise lost
        start, ranges = len(first), []
        for reply, frame in zip(replies, frames, strict=True):
            # A template may shorten a reply, as by dropping its reasoning.
            end = text.find(frame, start + len(reply) * text.startswith(reply, start)) if frame else len(text)
            if end < 0:
                raise lost
            ranges.append(_token_range(ends, start, end))
            start = end + len(frame)
        system = _token_range(ends, *self._system_place(turns, text, add_generation_prompt=False))
        return RenderedPrompt(tokens, system, [place.start for place in ranges]), ranges

    def reply_opening(self) -> str:
        """The text between a question and an earlier reply to it."""
        turns = [{"role": role, "content": _MARK} for role in ("user", "assistant", "user")]
        return self._text(turns).split(_MARK)[1]

    def encode(self, text: str) -> list[int]:
        """Plain text as tokens, none of them a control token."""
        return list(self._tokenize(text, split_special_tokens=True)["input_ids"]) if text else []

    def decode(self, tokens: Sequence[int]) -> str:
        with self._decoding:
            return str(self._decoder.decode(tokens, skip_special_tokens=True))

    def decode_apart(self) -> None:
        """Give decoding a tokenizer of its own, so that it never waits for a long text to be encoded."""
        self._decoder, self._decoding = copy.deepcopy(self._decoder), threading.Lock()

    def pieces(self, tokens: Sequence[int]) -> list[str]:
        """The text of each token. A character that takes several tokens goes to the last of them."""
        stream = DecodeStream(skip_special_tokens=True)
        with self._decoding:
            return [stream.step(self._decoder, token) or "" for token in tokens]

    def end_of_turn_tokens(self) -> set[int]:
        """The tokenizer's end token, and the control token with which the template closes a reply."""
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        closing = self._text(turns, add_generation_prompt=False).partition(_MARK)[2].strip()
        control = self._control_text.match(closing)
        closer = self.tokenizer.convert_tokens_to_ids(control[0]) if control else None
        return {token for token in (self.tokenizer.eos_token_id, closer) if token is not None}

    @cached_property
    def takes_parallel_calls(self) -> bool:
        call = {"id": "0" * 9, "type": "function", "function": {"name": _MARK, "arguments": {}}}
        calling: Message = {"role": "assistant", "content": "", "tool_calls": [call] * 2}
        tool = {"type": "function", "function": {"name": "tool", "description": "", "parameters": {}}}
        with suppress(MienError):
            return self._text([{"role": "user", "content": "Hello"}, calling], False, [tool]).count(_MARK) > 1
        return False

    def _check_none_dropped(self, turns: list[Message], tools: Tools) -> None:
        """A template may pass over a role that it does not know."""
        for role in {turn["role"] for turn in turns[1:]} - {"user", "assistant"}:
            marked = [{**turn, "content": _MARK} if turn["role"] == role else turn for turn in turns[1:]]
            if _MARK not in self._text([turns[0], *marked], tools=tools):
                raise MienError(f"This model's chat template would drop the {role} message in this chat.")

    def _system_place(
        self, turns: list[Message], text: str, add_generation_prompt: bool, tools: Tools = ()
    ) -> tuple[int, int]:
        """Where the system prompt starts and ends in the rendered `text`."""
        if turns[0]["role"] != "system":
            return 0, 0
        marked = self._text([{**turns[0], "content": _MARK}, *turns[1:]], add_generation_prompt, tools)
        before, _, after = marked.partition(_MARK)
        return len(before), len(text) - len(after)

    def _escaped(self, messages: Sequence[Message]) -> tuple[list[Message], list[str]]:
        """Control tokens typed into a message are hidden from the template, then encoded as plain text."""
        typed = [found for turn in messages for found in self._control_text.findall(turn["content"])]
        return [{**t, "content": self._control_text.sub(_ESCAPE, t["content"])} for t in messages], typed

    def _encode_prompt(self, text: str, typed: list[str]) -> tuple[list[int], list[int]]:
        """The tokens of `text`, and the character at which each ends."""
        if text.count(_ESCAPE) != len(typed):
            raise MienError("The chat template drops or repeats a message that holds a control token's text.")
        tokens: list[int] = []
        ends: list[int] = []
        position = 0
        for piece, literal in zip(text.split(_ESCAPE), [*typed, ""], strict=True):
            encoded = self._tokenize(piece, return_offsets_mapping=True)
            tokens += encoded["input_ids"]
            ends += [position + end for _, end in encoded["offset_mapping"]]
            position += len(piece) + 1
            if literal:
                tokens += self.encode(literal)
                ends += [position] * (len(tokens) - len(ends))
        if not tokens:
            raise MienError("The model's chat template turns these messages into an empty prompt.")
        return tokens, ends

    def _tokenize(self, text: str, **options: bool) -> Any:
        try:
            text.encode()
        except UnicodeEncodeError as error:
            raise MienError("A prompt holds bytes that are not valid UTF-8 text.") from error
        with self._lock:
            # The template writes its own BOS; the tokenizer must not add a second.
            return self.tokenizer(text, add_special_tokens=False, verbose=False, **options)

    def _text(
        self, messages: Sequence[Message], add_generation_prompt: bool = True, tools: Tools = ()
    ) -> str:
        system, *turns = messages
        asked = [index for index, turn in enumerate(turns) if turn["role"] == "user"]
        # Mistral's templates put it in the last turn, and only if that is the user's.
        is_lost = turns and turns[-1]["role"] != "user" and not self._keeps_system_message
        if system["role"] == "system" and turns and (is_lost or not self._has_system_role):
            at = asked[-1 if self._has_system_role else 0] if asked else 0
            turns[at] = {**turns[at], "content": f"{system['content']}\n\n{turns[at]['content']}"}
            messages = turns
        return (
            self._apply(messages, add_generation_prompt, tools) + self._past_reasoning * add_generation_prompt
        )

    def _shows_system_message(self, *roles: str) -> bool:
        """Some templates raise an error for a system message, and some drop it without a word."""
        turns = [
            {"role": "system", "content": _MARK},
            *({"role": role, "content": "Hello"} for role in roles),
        ]
        try:
            return _MARK in self._apply(turns, add_generation_prompt=roles[-1] == "user")
        except MienError:
            return False

    def _answer_header(self) -> str:
        """Control tokens that a finished reply has beyond the prompt. gpt-oss reasons unless it gets them."""
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": _MARK}]
        prompt, before = self._apply(turns[:1], True), self._apply(turns, False).partition(_MARK)[0]
        header = before[len(prompt) :]
        return header if before.startswith(prompt) and self._control_text.search(header) else ""

    def _apply(self, messages: Sequence[Message], add_generation_prompt: bool, tools: Tools = ()) -> str:
        options = {**self._tool_options, "tools": list(tools)} if tools else self._options
        try:
            text = self.tokenizer.apply_chat_template(
                list(messages), tokenize=False, add_generation_prompt=add_generation_prompt, **options
            )
        except Exception as error:  # A template is a program, and can raise anything.
            raise MienError(f"The model's chat template refuses these messages: {error}") from error
        return str(text)


def _token_range(ends: Sequence[int], start: int, end: int) -> range:
    """Several tokens can end at one character, and one token can run on past `end`."""
    first = bisect_right(ends, start)
    return range(first, max(bisect_right(ends, end), bisect_left(ends, end) + 1) if end > start else first)


def _fixed_template(tokenizer: Any, options: Mapping[str, Any], for_tools: bool) -> str:
    """The template with its dates written in, as transformers passes no function to a template."""
    try:
        tools = options.get("tools", [] if for_tools else None)
        source = tokenizer.get_chat_template(options.get("chat_template"), tools)
    except ValueError as error:
        raise MienError(f"Cannot choose a chat template: {error}") from error
    return _DATE_CALL.sub(lambda call: f"{call[1]}{_FIXED_DATE.strftime(call[2])}{call[1]}", source)
