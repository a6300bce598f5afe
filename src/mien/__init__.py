"""Control and watch the persona of an open language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.atlas.atlas import Atlas as Atlas
    from mien.atlas.atlas import load_atlas as load_atlas
    from mien.atlas.build import build_atlas as build_atlas
    from mien.atlas.drift import measure_drift as measure_drift
    from mien.atlas.importing import import_axis as import_axis
    from mien.atlas.labelling import label_features as label_features
    from mien.atlas.replaying import try_cap as try_cap
    from mien.atlas.tables import export_tables as export_tables
    from mien.dial.dial import Dial as Dial
    from mien.dial.dial import load_dial as load_dial
    from mien.dial.export import export_gguf as export_gguf
    from mien.dial.fit import fit_dial as fit_dial
    from mien.dial.report import write_report as write_report
    from mien.dial.sweep import sweep_dial as sweep_dial
    from mien.engine.edits import Change as Change
    from mien.engine.edits import Edit as Edit
    from mien.engine.hooks import apply_edits as apply_edits
    from mien.engine.loading import load as load
    from mien.engine.model import Model as Model
    from mien.engine.options import Hardware as Hardware
    from mien.engine.options import Sampling as Sampling
    from mien.engine.request import Guidance as Guidance
    from mien.engine.request import Request as Request
    from mien.engine.request import Result as Result
    from mien.engine.spans import Span as Span
    from mien.engine.taps import Tap as Tap
    from mien.errors import MienError as MienError
    from mien.errors import MienWarning as MienWarning
    from mien.inputs.builtin import personas as personas
    from mien.inputs.builtin import questions as questions
    from mien.inputs.datasets import Dataset as Dataset
    from mien.inputs.datasets import read_dataset as read_dataset
    from mien.inputs.items import Item as Item
    from mien.inputs.prompts import read_prompts as read_prompts
    from mien.inputs.roles import Role as Role
    from mien.inputs.roles import read_roles as read_roles
    from mien.inputs.transcripts import BadRecord as BadRecord
    from mien.inputs.transcripts import read_conversations as read_conversations
    from mien.marker.text import MarkerFilter as MarkerFilter
    from mien.marker.text import strip_marker as strip_marker
    from mien.marker.training import train_marker as train_marker
    from mien.progress import show_progress as show_progress
    from mien.sae.autoencoder import Sae as Sae
    from mien.sae.editing import clamp_feature as clamp_feature
    from mien.sae.editing import scale_feature as scale_feature
    from mien.sae.loading import load_sae as load_sae
    from mien.sae.training import train_sae as train_sae
    from mien.scoring.agreement import measure_agreement as measure_agreement
    from mien.scoring.catalogue import find_scorer as find_scorer
    from mien.scoring.judge.choice import make_judge as make_judge
    from mien.scoring.judge.options import JudgeOptions as JudgeOptions
    from mien.scoring.scorer import Scorer as Scorer
    from mien.scoring.tasks import task_scorers as task_scorers
    from mien.server.app import make_app as make_app
    from mien.studies.marker.evaluation import evaluate_marker as evaluate_marker
    from mien.studies.running import run_study as run_study

# Names are imported on first use, because torch takes seconds to load.
_EXPORTS = {
    "atlas.atlas": ("Atlas", "load_atlas"),
    "atlas.build": ("build_atlas",),
    "atlas.drift": ("measure_drift",),
    "atlas.importing": ("import_axis",),
    "atlas.labelling": ("label_features",),
    "atlas.replaying": ("try_cap",),
    "atlas.tables": ("export_tables",),
    "dial.dial": ("Dial", "load_dial"),
    "dial.export": ("export_gguf",),
    "dial.fit": ("fit_dial",),
    "dial.report": ("write_report",),
    "dial.sweep": ("sweep_dial",),
    "engine.edits": ("Change", "Edit"),
    "engine.hooks": ("apply_edits",),
    "engine.loading": ("load",),
    "engine.model": ("Model",),
    "engine.options": ("Hardware", "Sampling"),
    "engine.request": ("Guidance", "Request", "Result"),
    "engine.spans": ("Span",),
    "engine.taps": ("Tap",),
    "errors": ("MienError", "MienWarning"),
    "inputs.builtin": ("personas", "questions"),
    "inputs.datasets": ("Dataset", "read_dataset"),
    "inputs.items": ("Item",),
    "inputs.prompts": ("read_prompts",),
    "inputs.roles": ("Role", "read_roles"),
    "inputs.transcripts": ("BadRecord", "read_conversations"),
    "marker.text": ("MarkerFilter", "strip_marker"),
    "marker.training": ("train_marker",),
    "progress": ("show_progress",),
    "sae.autoencoder": ("Sae",),
    "sae.editing": ("clamp_feature", "scale_feature"),
    "sae.loading": ("load_sae",),
    "sae.training": ("train_sae",),
    "scoring.agreement": ("measure_agreement",),
    "scoring.catalogue": ("find_scorer",),
    "scoring.judge.choice": ("make_judge",),
    "scoring.judge.options": ("JudgeOptions",),
    "scoring.scorer": ("Scorer",),
    "scoring.tasks": ("task_scorers",),
    "server.app": ("make_app",),
    "studies.marker.evaluation": ("evaluate_marker",),
    "studies.running": ("run_study",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'mien' has no attribute {name!r}")
        return getattr(import_module(f"mien.{_HOMES[name]}"), name)
