"""Check each request's choices at the front of vLLM, and keep its cached blocks from other edits."""

from typing import Any

from transformers import PreTrainedTokenizerBase

from mien.engine.edits import Change, active_changes, edits_replies_apart
from mien.engine.template import ChatTemplate
from mien.errors import MienError
from mien.server.menu import Menu, with_choices
from mien.server.schema import MienFields
from mien.storage.store import content_key
from mien.vllm import KEY
from mien.vllm.settings import Settings
from mien.vllm.tickets import Ticket

_LONGEST_CHOICES = 1000


class Desk:
    def __init__(self, config: Any, tokenizer: Any) -> None:
        self._menu, self._tokenizer = Settings.of(config).menu(), tokenizer
        if not isinstance(tokenizer, PreTrainedTokenizerBase):
            raise MienError(
                "Mien's plugin needs transformers' tokenizer. Start vLLM with --tokenizer-mode hf."
            )
        self._reply_opening = ChatTemplate(tokenizer, {}).reply_opening().strip()
        self._unwinds = any(p.role == "unwind" for each in self._menu.dials.values() for p in each.dial.parts)

    def choices(self, sampling: Any) -> str:
        """The request's own, if they are on offer."""
        given = sampling.extra_args or {}
        text = given.get(KEY, "")
        is_misnamed = any(name != KEY and name.startswith(KEY) for name in given)
        if is_misnamed or not isinstance(text, str) or len(text) > _LONGEST_CHOICES:
            raise MienError(f'Give the choices as one short text, such as {{"{KEY}": "pirate=0.5,cap"}}.')
        changes_for(self._menu, text, has_replies=False)
        return text

    def stamp(self, request: Any) -> None:
        if request.sampling_params is None:
            return
        text = self.choices(request.sampling_params)
        if text and (request.resumable or request.prompt_token_ids is None):
            raise MienError("Mien's edits need the whole prompt at once, as text or tokens.")
        has_replies = bool(text) and self._unwinds and self._has_replies(request.prompt_token_ids)
        changes = changes_for(self._menu, text, has_replies)
        is_apart = edits_replies_apart(changes)
        Ticket(request.request_id, text, has_replies, is_apart).attach_to(request.sampling_params)
        # With no edit too, or a client could name another's salt as its own.
        meaning = [text, has_replies and any(change.after_replies for change in changes)] if changes else []
        request.cache_salt = content_key(request.cache_salt, meaning)

    def _has_replies(self, tokens: list[int]) -> bool:
        """The last opening is that of the reply to come."""
        return bool(self._tokenizer.decode(tokens, skip_special_tokens=False).count(self._reply_opening) > 1)


def changes_for(menu: Menu, text: str, has_replies: bool) -> list[Change]:
    return active_changes(menu.edits(with_choices(MienFields(), text, KEY)), has_replies)
