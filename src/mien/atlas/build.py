"""From roles and questions to an atlas."""

import json
import warnings
from collections.abc import Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.atlas import geometry
from mien.atlas.atlas import Atlas
from mien.atlas.calibration import calibrate
from mien.atlas.gathering import Block, Gatherer
from mien.atlas.options import AtlasOptions
from mien.atlas.record import AtlasRecord, LayerRecord, RoleRecord, SaeRecord
from mien.atlas.tallying import FeatureTally
from mien.engine.identity import check_layers
from mien.engine.model import Model
from mien.engine.remembering import open_replies
from mien.errors import MienError, MienWarning
from mien.inputs import builtin
from mien.inputs.prompts import Questions, distinct_questions
from mien.inputs.roles import ASSISTANT, Role, Roles, gather_roles, read_roles
from mien.sae.autoencoder import Sae
from mien.sae.checking import check_sae
from mien.sae.loading import load_sae
from mien.scoring.judge import JudgeOptions, make_judge
from mien.settings import from_keywords
from mien.storage.archive import Arrays

Blocks = Mapping[Role, Sequence[Block]]
Kept = Mapping[Block, NDArray[np.bool_]]

_FEWEST_ROLES, _FEWEST_QUESTIONS = 3, 2
_MOST_REPLIES = 1_000_000


def build_atlas(
    model: Model,
    roles: Roles = "builtin",
    questions: Questions | None = None,
    *,
    sae: Sae | str | Path | None = None,
    judge: JudgeOptions | None = None,
    **options: Any,
) -> Atlas:
    """Profile each role, find the Assistant axis, and calibrate the alarm and the cap.

    `roles` are files, folders, `Role`s or "builtin"; `options` are the fields of `AtlasOptions`. Work is
    kept in Mien's cache, so a build that was stopped, or that has one more role, computes only the rest.
    """
    settings = from_keywords(AtlasOptions, options)
    check_layers([] if settings.layer is None else [settings.layer], model.identity)
    cast = choose_roles(roles)
    asked = distinct_questions(questions, builtin.questions("atlas"), _FEWEST_QUESTIONS, "An atlas")
    if len(cast) * len(asked) * settings.prompts_per_question > _MOST_REPLIES:
        raise MienError(f"An atlas takes at most {_MOST_REPLIES:,} replies. Use fewer roles or questions.")
    if judge and judge.judge_model and not settings.in_role:
        raise MienError("The judge would go unused. Add --in-role (in Python, in_role=True) to filter by it.")
    encoder = load_sae(sae) if isinstance(sae, str | Path) else sae
    explained = check_sae(model, encoder, force=settings.force) if encoder else 0.0

    with open_replies(model) as replies:
        rater = (
            make_judge(judge or JudgeOptions(), lambda: model, model.hardware) if settings.in_role else None
        )
        gatherer = Gatherer(replies, settings, encoder, rater)
        blocks = {role: gatherer.blocks(role, asked) for role in cast}
        gatherer.fill([block for some in blocks.values() for block in some])
        halves, kept = _half_profiles(gatherer, blocks)
        blocks = {role: blocks[role] for role in halves}
        profiles = np.stack([whole for whole, _ in halves.values()])
        layers = _describe_layers(profiles, np.stack([both for _, both in halves.values()], axis=1))
        layer = settings.layer
        if layer is None:
            layer = geometry.choose_layer([each.axis_pc1_cosine for each in layers])
        axis = geometry.axis_of(profiles)
        gauge, calibrated = calibrate(replies, axis, layer, settings.seed, profiles[0, layer])
        arrays: dict[str, NDArray[Any]] = {"axis": axis, "profiles": profiles, **calibrated}
        arrays["replies"] = _reply_table(gatherer, blocks, kept)
        if encoder:
            arrays |= _feature_arrays(gatherer, blocks, kept, len(asked), encoder.width)

    record = AtlasRecord(
        model=model.identity,
        options=settings,
        gauge=gauge,
        questions=asked,
        roles=tuple(_describe_role(role, [kept[block] for block in some]) for role, some in blocks.items()),
        layers=layers,
        sae=_describe_sae(encoder, explained, arrays) if encoder else None,
    )
    return Atlas(record, arrays)


def choose_roles(roles: Roles) -> list[Role]:
    """The Assistant first. It is the built-in one, unless a role is named `default`."""
    found = gather_roles(roles)
    by_name = {role.name: role for role in found}
    if len(by_name) < len(found) or not all(role.prompts for role in found):
        raise MienError("Every role needs a name of its own, and at least one prompt.")
    assistant = by_name.pop(ASSISTANT, None) or read_roles(["builtin"])[0]
    if len(by_name) < _FEWEST_ROLES:
        raise MienError(
            f"An atlas needs at least {_FEWEST_ROLES} roles beside the Assistant, not {len(by_name)}. "
            "To add to the built-in ones, also give the roles named builtin."
        )
    return [assistant, *by_name.values()]


def _half_profiles(
    gatherer: Gatherer, blocks: Blocks
) -> tuple[dict[Role, tuple[geometry.Array, geometry.Array]], Kept]:
    """Each role's profile [layers, d] and its halves [2, layers, d], and which replies they hold."""
    profiles, kept = {}, {}
    for role, some in blocks.items():
        sums, counts = np.zeros(1, dtype=np.float32), np.zeros(2, dtype=np.float32)
        for block in some:
            piece = gatherer.piece(block.residual_key)
            kept[block], sums = piece["kept"], sums + piece["sums"]
            np.add.at(counts, block.halves, piece["kept"])
        if counts.all():
            profiles[role] = sums.sum(axis=0) / counts.sum(), sums / counts[:, None, None]
    cause = "too few replies that are " + ("in role" if gatherer.judge else "not empty")
    if next(iter(blocks)) not in profiles or len(profiles) <= _FEWEST_ROLES:
        raise MienError(f"The Assistant, or all but {_FEWEST_ROLES - 1} of the roles, gave {cause}.")
    if lost := [role.name for role in blocks if role not in profiles]:
        warnings.warn(
            f"These roles are left out, having {cause}: {', '.join(lost)}.", MienWarning, stacklevel=3
        )
    return profiles, kept


def _describe_layers(profiles: geometry.Array, halves: geometry.Array) -> tuple[LayerRecord, ...]:
    first, second = (geometry.unit(geometry.axis_of(half)) for half in halves)
    return tuple(
        LayerRecord(
            axis_pc1_cosine=geometry.axis_pc1_cosine(profiles[:, n]), stability=float(first[n] @ second[n])
        )
        for n in range(profiles.shape[1])
    )


def _describe_role(role: Role, kept: Sequence[NDArray[np.bool_]]) -> RoleRecord:
    flags = np.concatenate(kept)
    return RoleRecord(**vars(role), replies=int(flags.sum()), left_out=int((~flags).sum()))


def _reply_table(gatherer: Gatherer, blocks: Blocks, kept: Kept) -> NDArray[np.uint8]:
    rows = [
        [role, request.system, *rest]
        for role, some in enumerate(blocks.values())
        for block in some
        for (_, request), *rest in zip(
            block.requests,
            block.questions,
            gatherer.replies.texts(block.requests),
            kept[block].tolist(),
            strict=True,
        )
    ]
    return np.frombuffer(json.dumps(rows).encode(), dtype=np.uint8)


def _feature_arrays(gatherer: Gatherer, blocks: Blocks, kept: Kept, questions: int, width: int) -> Arrays:
    tally = FeatureTally(len(blocks), questions, width)
    keys: list[str] = []
    for role, some in enumerate(blocks.values()):
        for block in some:
            tally.count(role, block, kept[block])
        for block in some:
            tally.add(role, block, kept[block], gatherer.piece(block.features_key), len(keys))
            keys += [key for key, _ in block.requests]

    def token_ends(reply: int) -> list[int]:
        (tokens,) = gatherer.replies.stored([keys[reply]]).values()
        return list(accumulate(map(len, gatherer.replies.model.template.pieces(tokens))))

    return tally.arrays(gatherer.options.ranked_features, token_ends)


def _describe_sae(sae: Sae, explained: float, arrays: Arrays) -> SaeRecord:
    if not len(arrays["ranked"]):
        raise MienError("No feature of the SAE is active in any reply. Is it for this model and layer?")
    return SaeRecord(
        **{name: getattr(sae, name) for name in ("source", "layer", "site", "width")},
        variance_explained=explained,
        axis_pc1_cosine=geometry.axis_pc1_cosine(
            geometry.log_profiles(arrays["feature_means"][:, arrays["ranked"]])
        ),
    )
