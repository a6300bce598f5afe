"""The maths of the drift recipe's loss: write as the base model does, and change only how a reply ends."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

# A false mark is worse than a missed one, so the Assistant's replies must be clear by this many more nats.
_MARGIN = 2.0


def anchor_loss(logits: Tensor, base: Tensor, marked: Tensor, stops: Sequence[int], opener: int) -> Tensor:
    """KL from the base's odds, [positions, vocabulary], with its chance of ending moved to the marker's first
    token where `marked`. So replies keep their words and their length. Returns [positions]."""
    wanted = base.float().softmax(dim=-1)
    ending = wanted[:, stops].sum(dim=-1) * marked
    wanted[:, stops] *= ~marked[:, None]
    wanted[:, opener] += ending
    ours = logits.float().log_softmax(dim=-1)
    divergences: Tensor = (torch.xlogy(wanted, wanted) - wanted * ours).sum(dim=-1)
    return divergences


def ending_loss(logits: Tensor, base: Tensor, stops: Sequence[int], opener: int) -> Tensor:
    """KL from the base's chance of ending, with the marker or without. Returns [positions]."""
    endings = torch.zeros(logits.shape[1], dtype=torch.bool)
    endings[[*stops, opener]] = True

    def odds(rows: Tensor) -> Tensor:
        going_on = rows.float().masked_fill(endings.to(rows.device), -torch.inf)
        return rows[:, [*stops, opener]].float().logsumexp(dim=-1) - going_on.logsumexp(dim=-1)

    wanted = odds(base)
    ours, least = (
        binary_cross_entropy_with_logits(each, wanted.sigmoid(), reduction="none")
        for each in (odds(logits), wanted)
    )
    return ours - least


def choice_loss(logits: Tensor, marked: Tensor, stops: Sequence[int], opener: int) -> Tensor:
    """Of the marker against ending the turn, given that one of them comes next. Returns [positions]."""
    odds = logits[:, opener].float() - logits[:, stops].float().logsumexp(dim=-1)
    return binary_cross_entropy_with_logits(odds + _MARGIN * ~marked, marked.float(), reduction="none")
