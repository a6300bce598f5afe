"""`mien atlas build`, `show`, `export`, `label` and `import`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from cyclopts import Group, Parameter

import mien
from mien.atlas.atlas import atlas_folder, load_atlas
from mien.atlas.labels import write_labels
from mien.atlas.options import AtlasOptions
from mien.atlas.record import ATLAS_FILE
from mien.atlas.tables import export_tables
from mien.cli import arguments, atlas_views, terminal
from mien.errors import MienError
from mien.inputs.prompts import read_prompts
from mien.inputs.roles import read_roles
from mien.scoring.judge import make_judge
from mien.storage.atomic import check_writable, make_folder, write_atomically

_DEFAULT_ATLAS = AtlasOptions()


def build(
    *,
    model: Annotated[str, arguments.AS_MODEL],
    out: Annotated[Path, arguments.AS_FOLDER],
    roles: Annotated[tuple[str, ...], Parameter(metavar="PATH")] = ("builtin",),
    questions: Annotated[str | None, arguments.AS_FILE] = None,
    column: str | None = None,
    sae: Annotated[str | None, Parameter(metavar="SOURCE")] = None,
    sae_layer: int | None = None,
    options: Annotated[AtlasOptions, Parameter(name="*", group=Group("Atlas", sort_key=2))] = _DEFAULT_ATLAS,
    judge: arguments.Judging = arguments.DEFAULT_JUDGE,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Map a model's roles, find its Assistant axis, and calibrate an alarm and a cap. A rerun resumes.

    Parameters
    ----------
    model
        A hub name or a folder.
    out
        The folder to write.
    roles
        A file or folder of roles, or builtin. May be repeated.
    questions
        A prompt file to ask instead of the built-in questions.
    column
        That file's column or key that holds the questions. One with a usual name is found by itself.
    sae
        A folder or hub path of an SAE, to profile the roles in its features too.
    sae_layer
        Which layer's SAE to take, if the source holds several.
    """
    cast, asked = read_roles(roles), None if questions is None else read_prompts(questions, column)
    encoder = None if sae is None else mien.load_sae(sae, layer=sae_layer)
    _prepare(out)
    loaded = mien.load(model, **asdict(hardware))
    mien.build_atlas(loaded, cast, asked, sae=encoder, judge=judge, **asdict(options)).save(out)
    atlas_views.summary(load_atlas(out), json)
    terminal.note(f"Saved {out}")


def show(
    folder: Path,
    /,
    *,
    role: str | None = None,
    feature: int | None = None,
    search: Annotated[str | None, arguments.AS_TEXT] = None,
    json: arguments.AsJson = False,
) -> None:
    """Summarise an atlas, or look up a role or a feature in it.

    Parameters
    ----------
    folder
        An atlas.
    role
        Show this role: its place, its nearest roles, its features and some replies.
    feature
        Show this feature: its role profile, snippets and related features.
    search
        List the ranked features with this text in their label, snippets or preferred role.
    """
    if sum(given is not None for given in (role, feature, search)) > 1:
        raise MienError("Give only one of --role, --feature and --search.")
    atlas = load_atlas(folder)
    if role is not None:
        atlas_views.role(atlas, role, json)
    elif feature is not None:
        atlas_views.feature(atlas, feature, json)
    elif search is not None:
        atlas_views.found(atlas, search, json)
    else:
        atlas_views.summary(atlas, json)


def export(
    folder: Path,
    /,
    *,
    out: Annotated[Path | None, arguments.AS_FOLDER] = None,
    maps: bool = False,
    html: Annotated[Path | None, arguments.AS_FILE] = None,
) -> None:
    """Write an atlas's tables as CSV, or its views as one HTML file.

    Parameters
    ----------
    folder
        An atlas.
    out
        The folder to write the tables in.
    maps
        Also lay out the plain and the question-centred map of the features. It needs umap-learn.
    html
        A file for the studio's Roles and Features views, which opens with no server and no model.
    """
    if not (out or html):
        raise MienError("Give --out DIR for the tables, or --html FILE for the views.")
    atlas = load_atlas(folder)
    if out:
        written = export_tables(atlas, out, maps)
        terminal.note(f"Saved {', '.join(path.name for path in written)} in {out}")
    if html:
        from mien.studio.pages import atlas_page

        check_writable(html, inputs=[folder / ATLAS_FILE])
        write_atomically(html, atlas_page(atlas).encode())
        terminal.note(f"Saved {html}")


def label(
    folder: Path,
    /,
    *,
    neuronpedia: Annotated[str | None, Parameter(metavar="SOURCE")] = None,
    count: int | None = None,
    judge: arguments.Judging = arguments.DEFAULT_JUDGE,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
) -> None:
    """Label an atlas's ranked features, from Neuronpedia or by a judge that reads their snippets.

    Parameters
    ----------
    folder
        An atlas that was built with an SAE.
    neuronpedia
        MODEL/SOURCE as Neuronpedia names this SAE, or a folder of its explanation dumps.
    count
        Label only this many of the best features.
    """
    if (neuronpedia is None) == (judge.judge_model is None):
        raise MienError("Give either --neuronpedia or --judge-model.")
    atlas = load_atlas(folder)
    source = neuronpedia or make_judge(judge, hardware=hardware)
    labelled = mien.label_features(atlas, source, count)
    added = {feature: label for feature, label in labelled.labels.items() if feature not in atlas.labels}
    if atlas.record.sae:  # Only these, since the atlas or its labels may have changed meanwhile
        write_labels(atlas_folder(folder), atlas.record.sae.source, added)
    terminal.note(f"Added {len(added):,} labels, making {len(labelled.labels):,}.")


def import_(
    file: Path,
    /,
    *,
    model: Annotated[str, arguments.AS_MODEL],
    out: Annotated[Path, arguments.AS_FOLDER],
    layer: int | None = None,
    seed: int = 0,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Make an atlas from a published Assistant axis, calibrating its alarm and cap.

    Parameters
    ----------
    file
        A torch file with one vector for each layer.
    model
        The model that the axis was found in: a hub name or a folder.
    out
        The folder to write.
    layer
        Read drift at this layer. The default is the middle one.
    seed
        The seed of the replies that calibrate it.
    """
    from mien.atlas.importing import read_axis

    read_axis(file)
    _prepare(out)
    atlas = mien.import_axis(mien.load(model, **asdict(hardware)), file, layer=layer, seed=seed)
    atlas.save(out)
    atlas_views.summary(atlas, json)
    terminal.note(f"Saved {out}")


def _prepare(folder: Path) -> None:
    make_folder(folder)
    check_writable(folder / ATLAS_FILE)
