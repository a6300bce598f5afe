"""Control and watch the persona of an open language model."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mien.dial.dial import Dial as Dial
    from mien.dial.dial import load_dial as load_dial
    from mien.dial.fit import fit_dial as fit_dial
    from mien.dial.report import write_report as write_report
    from mien.dial.sweep import sweep_dial as sweep_dial
    from mien.engine.edits import Change as Change
    from mien.engine.edits import Edit as Edit
    from mien.engine.hooks import apply_edits as apply_edits
    from mien.engine.loading import load as load
    from mien.engine.model import Model as Model
    from mien.engine.options import Sampling as Sampling
    from mien.engine.request import Request as Request
    from mien.engine.request import Result as Result
    from mien.engine.spans import Span as Span
    from mien.engine.taps import Tap as Tap
    from mien.errors import MienError as MienError
    from mien.errors import MienWarning as MienWarning
    from mien.inputs.builtin import personas as personas
    from mien.inputs.builtin import questions as questions
    from mien.inputs.prompts import read_prompts as read_prompts
    from mien.progress import show_progress as show_progress

# Names are imported on first use, because torch takes seconds to load.
_EXPORTS = {
    "dial.dial": ("Dial", "load_dial"),
    "dial.fit": ("fit_dial",),
    "dial.report": ("write_report",),
    "dial.sweep": ("sweep_dial",),
    "engine.edits": ("Change", "Edit"),
    "engine.hooks": ("apply_edits",),
    "engine.loading": ("load",),
    "engine.model": ("Model",),
    "engine.options": ("Sampling",),
    "engine.request": ("Request", "Result"),
    "engine.spans": ("Span",),
    "engine.taps": ("Tap",),
    "errors": ("MienError", "MienWarning"),
    "inputs.builtin": ("personas", "questions"),
    "inputs.prompts": ("read_prompts",),
    "progress": ("show_progress",),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}


def __dir__() -> list[str]:
    return sorted(_HOMES)


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module 'mien' has no attribute {name!r}")
        return getattr(import_module(f"mien.{_HOMES[name]}"), name)
