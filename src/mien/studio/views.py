"""The data of each view, the same for a server and for an exported page. Imports no torch."""

from dataclasses import asdict
from typing import Any

import numpy as np

from mien.atlas.atlas import Atlas
from mien.atlas.audit import Audit
from mien.atlas.tables import role_table
from mien.atlas.verdicts import ConversationDrift, TurnDrift
from mien.errors import MienError
from mien.studio import figures

View = dict[str, Any]

_EXAMPLES, _NEAREST, _FEATURES_OF_A_ROLE = 3, 6, 8
_MOST_BAD = 50
_CONTEXT_CHARACTERS = 1200


def state(atlas: Atlas | None) -> View:
    return {
        "model": atlas and atlas.record.model.name,
        "hasAtlas": bool(atlas),
        "hasRoles": bool(atlas and atlas.names),
        "hasFeatures": bool(atlas and atlas.record.sae),
        "layout": figures.blank_layout(),
    }


def roles(atlas: Atlas) -> View:
    atlas.profiles()  # An imported axis has no roles to show.
    described = []
    for row in role_table(atlas):
        index = atlas.role_index(row["name"])
        own = atlas.features.of_role(index, _FEATURES_OF_A_ROLE) if atlas.record.sae else []
        replies = [reply._asdict() for reply in atlas.replies if reply.role == row["name"] and reply.kept]
        described.append(
            row
            | {
                "nearest": list(atlas.nearest_roles(row["name"], _NEAREST).items()),
                "examples": replies[:_EXAMPLES],
            }
            | {"features": [[feature, atlas.features.caption(feature)] for feature in own]}
        )
    charts = {
        "axis": figures.ranking(atlas),
        "components": figures.components(atlas),
        "similarity": figures.heatmap(atlas),
    }
    return {"roles": described, "layer": atlas.layer, "cosine": atlas.axis_pc1_cosine, "figures": charts}


def features(atlas: Atlas) -> View:
    found = atlas.features
    view: View = {
        "ids": found.ranked,
        "roles": [atlas.names[role] for role in found.profiles.argmax(axis=0)],
        "captions": list(map(found.caption, found.ranked)),
        "words": list(map(found.words, found.ranked)),
    }
    try:
        maps = {
            name: figures.feature_map(atlas, view["roles"], name == "centred")
            for name in ("plain", "centred")
        }
        return view | {"maps": maps} | figures.role_colours(atlas)
    except MienError as error:
        return view | {"noMaps": str(error)}


def feature_details(atlas: Atlas) -> dict[int, View]:
    return {feature: asdict(atlas.features[feature]) for feature in atlas.features.ranked}


def drift(atlas: Atlas, audit: Audit) -> View:
    worst = audit.furthest
    active = {
        int(n)
        for each in worst
        for turn in each.turns
        if turn.features is not None
        for n in turn.features.indices
    }
    return {
        "counts": {"read": audit.read, "drifted": audit.drifted, "bad": audit.skipped},
        "bad": list(map(asdict, audit.bad[:_MOST_BAD])),
        "conversations": [_conversation(each) for each in worst],
        "captions": {feature: atlas.features.caption(feature) for feature in active},
    }


def _conversation(result: ConversationDrift) -> View:
    view, said = result.as_json({}, with_tokens=True), result.conversation.turns
    for number, (shown, turn) in enumerate(zip(view["turns"], result.turns, strict=True), 1):
        shown["before"] = [[each.role, each.text[:_CONTEXT_CHARACTERS]] for each in result.before(number)]
        shown |= {"calls": said[turn.message].calls, "features": _sparse(turn)}
    return view


def _sparse(turn: TurnDrift) -> dict[int, float] | None:
    if turn.features is None:
        return None
    return dict(
        zip(
            turn.features.indices.tolist(),
            np.round(turn.features.data.astype(float), 4).tolist(),
            strict=True,
        )
    )
