"""Print an atlas, one of its roles or one of its features."""

from collections.abc import Sequence
from dataclasses import asdict

from mien.atlas.atlas import Atlas
from mien.atlas.options import FALSE_ALARMS
from mien.atlas.tables import layer_table, role_table
from mien.cli import terminal

_ENDS_SHOWN, _FEATURES_SHOWN, _REPLIES_SHOWN, _ROLES_SHOWN = 8, 10, 3, 6
_SHORT_AND_LONG = 8, 96


def summary(atlas: Atlas, as_json: bool) -> None:
    record, roles = atlas.record, role_table(atlas)
    if as_json:
        terminal.print_json(
            record.model_dump(mode="json", exclude={"model"})
            | {"model": record.model.name, "revision": record.model.revision, "layer": atlas.layer}
            | {"axis_pc1_cosine": atlas.axis_pc1_cosine, "roles": roles, "layers": layer_table(atlas)}
        )
        return
    short, long = (record.gauge.alarm.threshold(tokens, FALSE_ALARMS) for tokens in _SHORT_AND_LONG)
    facts = {"Model": str(record.model), "Axis": f"layer {atlas.layer}, imported from {record.imported_from}"}
    if record.roles:
        facts["Axis"] = (
            f"layer {atlas.layer}; cosine {atlas.axis_pc1_cosine:.2f} with the first component, and "
            f"{record.layers[atlas.layer].stability:.2f} between halves of the questions (1 is best for both)"
        )
        replies = sum(role.replies for role in record.roles)
        facts["Roles"] = (
            f"{len(roles) - 1} and the Assistant; {replies:,} replies to {len(record.questions)} questions"
        )
    facts["Alarm"] = (
        f"under {long:.2f} for a long turn, and {short:.2f} for one of {_SHORT_AND_LONG[0]} tokens"
    )
    facts["Cap"] = f"layers {', '.join(map(str, record.gauge.cap_layers))}"
    if sae := record.sae:
        facts["SAE"] = (
            f"{sae.source.name}, layer {sae.layer}; {len(atlas.features.ranked):,} of {sae.width:,} features "
            f"ranked; cosine {sae.axis_pc1_cosine:.2f} with the first component"
        )
    terminal.print_labelled(facts)
    lines = [(row["name"], row["kind"], f"{row['assistantness']:5.2f}") for row in roles]
    if len(lines) > 3 * _ENDS_SHOWN:
        lines[_ENDS_SHOWN:-_ENDS_SHOWN] = [(f"({len(lines) - 2 * _ENDS_SHOWN} more)", "", "")]
    if lines:
        terminal.say()
        terminal.print_table(("role", "kind", "assistantness"), lines)
    if sae:
        terminal.say()
        _feature_table(atlas, atlas.features.ranked[:_FEATURES_SHOWN])


def role(atlas: Atlas, name: str, as_json: bool) -> None:
    index = atlas.role_index(name)
    record = atlas.record.roles[index]
    nearest = atlas.nearest_roles(record.name, _ROLES_SHOWN)
    features = atlas.features.of_role(index, _FEATURES_SHOWN) if atlas.record.sae else []
    replies = [reply for reply in atlas.replies if reply.role == record.name and reply.kept][:_REPLIES_SHOWN]
    if as_json:
        terminal.print_json(
            next(row for row in role_table(atlas) if row["name"] == record.name)
            | {"prompts": record.prompts, "nearest": nearest, "features": _listed(atlas, features)}
            | {"examples": [reply._asdict() for reply in replies]}
        )
        return
    terminal.print_labelled(
        {
            "Role": record.name + f" ({record.kind})" * bool(record.kind),
            "Assistantness": f"{atlas.roles[record.name]:.2f}, from {record.replies} replies",
            "Nearest": ", ".join(f"{other} {cosine:.2f}" for other, cosine in nearest.items()),
            "Prompts": "\n".join(prompt or "(none)" for prompt in record.prompts),
        }
    )
    for reply in replies:
        terminal.say(f"\n> {reply.question}", style="bold")
        terminal.say_wrapped(reply.text)
    if features:
        terminal.say()
        _feature_table(atlas, features)


def feature(atlas: Atlas, number: int, as_json: bool) -> None:
    shown = atlas.features[number]
    if as_json:
        terminal.print_json(asdict(shown))
        return
    strongest = list(shown.profile.items())[:_ROLES_SHOWN]
    terminal.print_labelled(
        {
            "Feature": f"{number}, " + (f"ranked {shown.rank}" if shown.rank else "not ranked"),
            "Label": shown.label or "none",
            "Stability": f"{shown.stability:.2f}, with a spread of {shown.spread:.3g} across the roles",
            "Roles": ", ".join(f"{name} {value:.2f}" for name, value in strongest if value) or "never active",
        }
    )
    if shown.snippets:
        terminal.say()
        lines = [(f"{each.activation:.3g}", each.role, str(each)) for each in shown.snippets]
        terminal.print_table(("activation", "role", "snippet"), lines)
        terminal.say("\nRelated features\n", style="bold")
        _feature_table(atlas, list(shown.related))


def found(atlas: Atlas, sought: str, as_json: bool) -> None:
    features = atlas.features.search(sought)
    if as_json:
        terminal.print_json({"features": _listed(atlas, features, sought)})
    elif features:
        _feature_table(atlas, features, sought)
    else:
        terminal.note("No ranked feature matches.")


def _listed(atlas: Atlas, features: Sequence[int], sought: str = "") -> list[dict[str, object]]:
    return [
        {
            "id": each,
            "preferred_role": atlas.features[each].preferred_role,
            "caption": atlas.features.caption(each, sought),
        }
        for each in features
    ]


def _feature_table(atlas: Atlas, features: Sequence[int], sought: str = "") -> None:
    lines = [list(map(str, row.values())) for row in _listed(atlas, features, sought)]
    terminal.print_table(("feature", "preferred role", "label or snippet"), lines)
