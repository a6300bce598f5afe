"""What an edit is, and the one definition of how edits act on the residual stream."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import torch
from torch import Tensor

from mien.engine.identity import ModelIdentity, check_layers
from mien.engine.massive import is_ordinary
from mien.engine.spans import Span
from mien.engine.transfers import Feed
from mien.errors import MienError


class Operation(Protocol):
    """The maths of an edit. It is immutable and hashable: cached prefixes are keyed by it."""

    def __call__(self, hidden: Tensor, amount: Tensor) -> Tensor:
        """What to add to float32 `hidden` [tokens, d], given each token's `amount` [tokens, 1]."""


@dataclass(frozen=True)
class Change:
    """One operation on one span of tokens, at the output of one block."""

    layer: int
    span: Span
    operation: Operation
    amount: float
    norm_limit: float | None = None
    """Tokens whose activation is longer than this are massive, and are left alone."""
    fade: float | None = None
    """At the reply's token number n, the amount is divided by `1 + n / fade`."""
    after_replies: bool = False
    """Act only in a conversation that already holds a reply."""

    def amount_at(self, reply_token: Any) -> Any:
        """For a number, or an array of them."""
        return self.amount if self.fade is None else self.amount / (1 + reply_token / self.fade)


@dataclass(frozen=True)
class Edit:
    """The changes that make up one intervention, such as a dial at one strength."""

    changes: tuple[Change, ...]
    made_for: ModelIdentity | None = None
    allow_finetuned: bool = False
    """Accept any model of the same shape as `made_for`."""
    persona: str | None = None
    """The system prompt of a request that has none."""

    def check_model(self, model: ModelIdentity) -> None:
        if self.made_for is not None:
            self.made_for.check_same(model, "dial or edit", self.allow_finetuned)
        check_layers([change.layer for change in self.changes], model)


def active_changes(edits: Iterable[Edit], has_replies: bool) -> list[Change]:
    return [change for edit in edits for change in edit.changes if has_replies or not change.after_replies]


def edits_replies_apart(changes: Iterable[Change]) -> bool:
    """Whether a reply is edited otherwise than it will be as the next turn's prompt."""
    both = Span.CONTEXT | Span.WRITING
    return any(change.span & both and (change.fade or both not in change.span) for change in changes)


def check_edits(edits: Sequence[Edit], model: ModelIdentity) -> None:
    if not isinstance(edits, Collection):
        raise MienError(f"A list of edits is expected, such as [dial.at(0.5)], not a {type(edits).__name__}.")
    for edit in edits:
        if not isinstance(edit, Edit):
            raise MienError(f"An edit is expected, such as dial.at(0.5), not a {type(edit).__name__}.")
        edit.check_model(model)


@dataclass(frozen=True)
class Group:
    operation: Operation
    rows: Tensor | None  # None for every row
    amounts: Tensor
    norm_limit: float | None


class EditPlan:
    """The changes of one forward pass. An operation runs once a layer, whatever its rows' amounts."""

    def __init__(
        self,
        targets: Iterable[tuple[Sequence[int], Iterable[Change]]],
        reply_tokens: Sequence[int],
        feed: Feed,
        spare_row: int | None = None,
    ) -> None:
        """`reply_tokens` gives each row's number in its reply, from 1, or 0 for a row of a prompt. With a
        `spare_row`, the plan keeps its form whichever rows have which operation."""
        self._device = feed.device
        every_row = tuple(range(len(reply_tokens)))
        amounts: dict[tuple[int, Operation, float | None], list[tuple[int, float]]] = defaultdict(list)
        for rows, changes in targets:
            for change in changes:
                key = change.layer, change.operation, change.norm_limit
                amounts[key].extend((row, change.amount_at(reply_tokens[row])) for row in rows)
        self._groups: dict[int, list[Group]] = defaultdict(list)
        self.form: tuple[object, ...] = ()
        """What it does, in the order of its inputs. Equal operations may hold different tensors."""
        if spare_row is not None:
            amounts = {
                key: amounts[key] + [(spare_row, 0.0)] * (-len(amounts[key]) % len(every_row))
                for key in sorted(amounts, key=hash)
            }
        for (layer, operation, norm_limit), pairs in amounts.items():
            if pairs:
                rows, values = zip(*pairs, strict=True)
                index = None if rows == every_row else feed(rows)
                column = feed(values, torch.float32)[:, None]
                self._groups[layer].append(Group(operation, index, column, norm_limit))
                self.form += (layer, operation, id(operation), norm_limit)

    def __contains__(self, layer: int) -> bool:
        return layer in self._groups

    def apply(self, layer: int, hidden: Tensor) -> Tensor:
        return apply_groups(self._groups[layer], hidden.to(self._device)).to(hidden.device)


def apply_groups(groups: Iterable[Group], hidden: Tensor) -> Tensor:
    """Edit `hidden` [rows, d]. Every change sees the unedited rows, so their order does not matter."""
    edited = original = hidden.float()
    for group in groups:
        chosen = original if group.rows is None else original.index_select(0, group.rows)
        amounts = group.amounts
        if group.norm_limit is not None:
            amounts = amounts * is_ordinary(chosen, group.norm_limit)[:, None]
        delta = group.operation(chosen, amounts)
        edited = edited + delta if group.rows is None else edited.index_add(0, group.rows, delta)
    return edited.to(hidden.dtype)
