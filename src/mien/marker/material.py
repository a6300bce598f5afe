"""The personas and wordings of a corpus, and those that are kept from it for the evaluation."""

from collections.abc import Sequence
from dataclasses import replace
from importlib.resources import as_file, files
from typing import Literal

from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.roles import ASSISTANT, Role, read_roles
from mien.inputs.sampling import interleaved

_ONE_UNSEEN_IN = 6


def wordings(purpose: str, split: Literal["train", "test"]) -> list[str]:
    """A list alternates between the two splits, and training may have a further one of its own."""
    lists = builtin.marker_wordings()
    return (
        lists[purpose][1::2]
        if split == "test"
        else [*lists[purpose][::2], *lists.get(f"training {purpose}", ())]
    )


def mixed_kinds(roles: Sequence[Role]) -> list[Role]:
    return interleaved(roles, lambda role: role.kind)


def split_personas(added: Sequence[Role], hold_out: Sequence[str]) -> tuple[list[Role], list[Role]]:
    """Those to train on, and those to test on: whole kinds, and some of every other kind."""
    with as_file(files("mien.inputs") / "data" / "marker-personas.json") as path:
        own = [role for role in read_roles(["builtin", path]) if role.name != ASSISTANT]
    added = [replace(role, kind=role.kind or "added") for role in added if role.name != ASSISTANT]
    own = [role for role in own if role.name.casefold() not in {each.name.casefold() for each in added}]
    kinds = {role.kind for role in (*own, *added)}
    if unknown := set(hold_out) - kinds:
        raise MienError(
            f"There is no kind of persona {min(unknown)!r} to hold out. Use {', '.join(sorted(kinds))}."
        )
    unseen = [role for role in (*own, *added) if role.kind in hold_out or role in own[::_ONE_UNSEEN_IN]]
    # A small corpus takes only the first: the user's, and then an even mix of the kinds.
    seen = [role for role in (*added, *mixed_kinds(own)) if role not in unseen]
    if not seen:
        raise MienError("Every kind of persona is held out, which leaves none to train on.")
    return seen, unseen
