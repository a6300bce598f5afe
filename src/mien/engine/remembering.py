"""Replies that are generated once and then found by content, so that long jobs resume and share them."""

import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace

from mien import progress
from mien.engine.model import Model
from mien.engine.request import Request, Result
from mien.storage.store import Store, cache_folder, content_key
from mien.storage.version import code_version

_REPLIES_IN_A_WRITE = 16

Keyed = Sequence[tuple[str, Request]]


def model_key(model: Model) -> str:
    """All that decides a model's answer to given tokens."""
    facts = model.identity.model_dump(), model.facts.fingerprint, str(model.dtype), sorted(model.stop_tokens)
    return content_key(code_version(), *facts)


class ReplyStore:
    """Every key holds all that decides its value, so nothing stale can answer."""

    def __init__(self, model: Model, store: Store) -> None:
        self.model, self.store = model, store
        self._model_key = model_key(model)

    def prompt_key(self, request: Request) -> object:
        """The rendered tokens stand for the template and the tokenizer."""
        messages = request.messages()
        self.model.check_length(request)
        return self._model_key, messages, self.model.template.render(messages, request.tools).tokens

    def keyed(self, request: Request, edits: Sequence[object] = ()) -> tuple[str, Request]:
        """`edits` says in JSON values what the request's edits are."""
        guidance = request.guidance and asdict(request.guidance)
        settings = (
            edits,
            asdict(request.sampling),
            guidance,
            request.reply,
            sorted(request.logit_bias.items()),
        )
        return content_key("reply", self.prompt_key(request), *settings), request

    def stored(self, keys: Sequence[str]) -> dict[str, list[int]]:
        """The tokens of those replies that are known."""
        return {key: json.loads(tokens) for key, tokens in self.store.get_many(keys).items()}

    def save(self, replies: Mapping[str, Sequence[int]]) -> None:
        self.store.put_many({key: json.dumps(tokens).encode() for key, tokens in replies.items()})

    def is_finished(self, request: Request, tokens: Sequence[int]) -> bool:
        """Whether the model ended this reply itself, before the token limit or the context's end."""
        template = self.model.template
        room = self.model.context_length - len(template.render(request.messages(), request.tools).tokens)
        return len(tokens) < min(room, len(template.encode(str(request.reply))) + request.sampling.max_tokens)

    def texts(self, requests: Keyed) -> list[str]:
        return list(map(self.model.template.decode, self.tokens(requests)))

    def tokens(self, requests: Keyed) -> list[Sequence[int]]:
        tokens: dict[str, Sequence[int]] = {**self.stored([key for key, _ in requests])}
        new = list({key: request for key, request in requests if key not in tokens}.items())
        progress.advance(len(requests) - len(new))
        tokens |= {new[index][0]: result.tokens for index, result in self._generated(new)}
        return [tokens[key] for key, _ in requests]

    def readings(self, requests: Keyed) -> Iterator[tuple[int, Result]]:
        """Each result with its index as it is ready. Taps read while generating, or reread a known reply."""
        stored = self.stored([key for key, _ in requests])
        new = [index for index, (key, _) in enumerate(requests) if key not in stored]
        for place, result in self._generated([requests[index] for index in new]):
            yield new[place], result
        known = {
            i: replace(request, reply=stored[key])
            for i, (key, request) in enumerate(requests)
            if key in stored
        }
        indices = list(known)
        for place, result in self.model.as_completed("read", known.values()):
            yield indices[place], result

    def _generated(self, requests: Keyed) -> Iterator[tuple[int, Result]]:
        unsaved: dict[str, Sequence[int]] = {}
        try:
            for index, result in self.model.as_completed("generate", [request for _, request in requests]):
                unsaved[requests[index][0]] = result.tokens
                if len(unsaved) == _REPLIES_IN_A_WRITE:
                    self.save(unsaved)
                    unsaved = {}
                yield index, result
        finally:
            self.save(unsaved)


@contextmanager
def open_replies(model: Model) -> Iterator[ReplyStore]:
    """The store in Mien's cache that all long jobs share."""
    with Store(cache_folder() / "work" / "store.sqlite") as store:
        yield ReplyStore(model, store)
