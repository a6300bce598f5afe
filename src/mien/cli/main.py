"""The `mien` command: its sub-commands, and how a fault becomes one line and an exit code."""

import io
import os
import sys
import warnings
from collections.abc import Callable, Sequence

from cyclopts import App, CycloptsError, Parameter

from mien.cli import agreement, atlas, chat, demo, dial, drift, generate, marker, sae, serve, study
from mien.cli.arguments import MAIN_OPTIONS
from mien.cli.terminal import note
from mien.errors import MienError, MienWarning, first_line
from mien.progress import show_progress

app = App(
    name="mien",
    help="Control and watch the persona of an open language model.",
    default_parameter=Parameter(negative=()),
    group_parameters=MAIN_OPTIONS,
    suppress_keyboard_interrupt=False,
    result_action="return_value",
)
_GROUPS: dict[str, tuple[str, Sequence[Callable[..., None]]]] = {
    "dial": ("Fit, inspect and try a dial for one persona.", (dial.fit, dial.show, dial.sweep, dial.export)),
    "atlas": (
        "Map a model's roles and find its Assistant axis.",
        (atlas.build, atlas.show, atlas.export, atlas.label, atlas.import_),
    ),
    "marker": ("Make a model show when it is not the Assistant.", (marker.train, marker.evaluate)),
    "sae": ("Train a sparse autoencoder.", (sae.train,)),
}
for group_name, (summary, commands) in _GROUPS.items():
    group = App(name=group_name, help=summary, group_parameters=MAIN_OPTIONS, sort_key=1)
    app.command(group)
    for command in commands:
        group.command(command)
app.command(demo.demo, sort_key=0)
app.command(drift.drift, sort_key=2)
app.command(generate.generate, sort_key=3)
app.command(chat.chat, sort_key=4)
app.command(serve.serve, sort_key=4)
app.command(study.study, sort_key=5)
app.command(agreement.agreement, sort_key=6)


def main(arguments: Sequence[str] | None = None) -> int:
    os.environ.setdefault("TRANSFORMERS_VERBOSITY", "error")
    if not sys.stderr.isatty():
        os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # Not every encoding has a reply's emoji.
    try:
        with show_progress(), warnings.catch_warnings():
            warnings.simplefilter("always", MienWarning)
            warnings.showwarning = lambda message, *_, **__: note(f"Note: {message}")
            app(arguments, exit_on_error=False, print_error=False)
            sys.stdout.flush()
    except (MienError, CycloptsError) as error:
        note("Error: " + " ".join(str(error).split("\n")))
        return 1 if isinstance(error, MienError) else 2
    except KeyboardInterrupt:
        return 130
    except BrokenPipeError:
        # The reader has gone, as after `| head`. Python would complain again when it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (OSError, MemoryError) as error:  # Such as standard output on a full disk
        note(f"Error: {getattr(error, 'strerror', None) or first_line(error) or 'Out of memory'}.")
        return 1
    return 0
