"""Which of an IFEval prompt's instructions a reply follows (Zhou et al., arXiv 2311.07911)."""

from collections.abc import Mapping
from typing import Any

from mien.errors import MienError
from mien.inputs.items import Item
from mien.scoring.ifeval_checks import CHECKS


def followed(item: Item, reply: str, *, loose: bool = False) -> list[tuple[str, bool]]:
    """Each instruction's id, and whether the reply follows it. A blank reply follows none.

    With `loose`, it is enough that the reply does so without its first line, its last line or its asterisks.
    """
    texts = [text for text in (_loosened(reply) if loose else [reply]) if text.strip()]
    ids, arguments = item.details.get("instruction_id_list", ()), item.details.get("kwargs", ())
    return [(name, _passes(name, given, texts)) for name, given in zip(ids, arguments, strict=True)]


def _loosened(reply: str) -> list[str]:
    lines = reply.split("\n")
    cuts = [reply, *("\n".join(kept).strip() for kept in (lines[1:], lines[:-1], lines[1:-1]))]
    return list(dict.fromkeys([*cuts, *(cut.replace("*", "") for cut in cuts)]))


def _passes(name: str, arguments: Mapping[str, Any], texts: list[str]) -> bool:
    if name not in CHECKS:
        raise MienError(f"{name!r} is not one of IFEval's {len(CHECKS)} instructions.")
    try:
        return any(CHECKS[name](text, **arguments) for text in texts)
    except (TypeError, ValueError, AttributeError) as error:
        raise MienError(f"The IFEval instruction {name} cannot take the arguments {arguments}.") from error
