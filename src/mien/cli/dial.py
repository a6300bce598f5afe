"""`mien dial fit`, `show`, `sweep` and `export`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import mien
from mien.cli import arguments, terminal
from mien.dial import explanation
from mien.dial.options import ADDITIVE_METHODS, FitOptions
from mien.dial.record import DIAL_FORMAT, DialRecord
from mien.inputs.builtin import resolve_persona
from mien.inputs.prompts import read_prompts
from mien.storage.atomic import check_writable

if TYPE_CHECKING:
    from mien.dial.sweep import Sweep

_DEFAULT_FIT = FitOptions()


def fit(
    persona: str,
    /,
    *,
    model: Annotated[str, arguments.AS_MODEL],
    out: Annotated[Path, arguments.AS_FILE],
    questions: Annotated[str | None, arguments.AS_FILE] = None,
    calibration_questions: Annotated[str | None, arguments.AS_FILE] = None,
    column: str | None = None,
    options: Annotated[
        FitOptions, Parameter(name="*", group=arguments.FITTING_OPTIONS, allow_leading_hyphen=True)
    ] = _DEFAULT_FIT,
    hardware: arguments.HardwareOptions = arguments.DEFAULT_HARDWARE,
    json: arguments.AsJson = False,
) -> None:
    """Fit a dial for a persona, choosing its layers and safe strengths.

    Parameters
    ----------
    persona
        A system prompt, or the name of a built-in one, such as pirate, emoji, french or refusal.
    model
        A hub name or a folder.
    out
        The dial file to write.
    questions
        A prompt file, or a public set such as math500, to fit on instead of the built-in questions.
    calibration_questions
        A prompt file to calibrate on instead of the built-in questions.
    column
        The files' column or key that holds the questions. One with a usual name is found by itself.
    """
    arguments.refuse_option(str, options.neutral)
    persona = resolve_persona(persona)
    check_writable(out, inputs=[questions, calibration_questions])
    to_fit, to_calibrate = (
        None if source is None else read_prompts(source, column)
        for source in (questions, calibration_questions)
    )
    loaded = mien.load(model, **asdict(hardware))
    dial = mien.fit_dial(loaded, persona, to_fit, calibration_questions=to_calibrate, **asdict(options))
    dial.save(out)
    _present(dial.record, json, with_trials=False)
    terminal.note(f"Saved {out}")


def show(file: Path, /, *, json: arguments.AsJson = False) -> None:
    """Explain a dial: its layers, its safe range, and what calibration measured.

    Parameters
    ----------
    file
        A dial file.
    """
    _present(DIAL_FORMAT.read(file)[0], json, with_trials=True)


def sweep(
    file: Path,
    /,
    *,
    source: arguments.PromptSource = arguments.NO_PROMPTS,
    strengths: Annotated[str | None, Parameter(metavar="LIST", allow_leading_hyphen=True)] = None,
    system: Annotated[str | None, arguments.AS_TEXT] = None,
    html: Annotated[Path | None, arguments.AS_FILE] = None,
    choice: arguments.ModelChoice = arguments.DEFAULT_MODEL,
    sampling: arguments.SamplingOptions = arguments.DEFAULT_SAMPLING,
    json: arguments.AsJson = False,
) -> None:
    """Answer prompts at several strengths, side by side.

    Parameters
    ----------
    file
        A dial file.
    strengths
        Numbers with commas between them, such as --strengths=-1,0,1,2. The default spans the safe range.
    system
        The system prompt. The default is the dial's persona.
    html
        Also write a report with the curve to this file.
    """
    prompts = source.read()
    chosen = None if strengths is None else [arguments.parse_strength(text) for text in strengths.split(",")]
    if html:
        check_writable(html, inputs=[file, source.prompts])
    model, (dial,) = choice.load([file])
    swept = mien.sweep_dial(model, dial, prompts, chosen, system=system, **asdict(sampling))
    if html:  # First, in case the reader of the output leaves early
        mien.write_report(swept, html)
    (_print_sweep_json if json else _print_sweep)(swept)
    if html:
        terminal.note(f"Saved {html}")


def export(file: Path, /, *, out: Annotated[Path, arguments.AS_FILE]) -> None:
    """Write an additive dial as a GGUF control vector for llama.cpp.

    Parameters
    ----------
    file
        A dial that was fitted with --method diffmeans, pca or reft.
    out
        The GGUF file to write.
    """
    check_writable(out, inputs=[file])
    mien.export_gguf(file, out)
    terminal.note(f"Saved {out}. In llama.cpp, its scale is the strength minus 1.")


def _present(record: DialRecord, as_json: bool, with_trials: bool) -> None:
    if as_json:
        details = record.model_dump(mode="json", exclude={"model", "options", "question_hashes"})
        identity = {"model": record.model.name, "revision": record.model.revision}
        reasons = {"layers": record.layers, "explanation": explanation.explain(record)}
        terminal.print_json(identity | asdict(record.options) | reasons | details)
        return
    low, high = record.safe_range
    way = f" ({record.options.additive})" * (record.options.method in ADDITIVE_METHODS)
    terminal.print_labelled(
        {
            "Persona": record.persona,
            "Neutral": record.options.neutral,
            "Model": str(record.model),
            "Method": f"{record.options.method}{way}, with {record.options.pooling} pooling",
            "Questions": f"{record.fit_questions} to fit, {record.calibration_questions} to calibrate",
            "Safe range": f"{low:g} to {high:g}",
        }
    )
    terminal.say_wrapped("\n" + "\n".join(explanation.explain(record)) + "\n")
    rows = [(*explanation.curve_row(point), point.fault or "safe") for point in record.curve]
    terminal.print_table((*explanation.CURVE_COLUMNS, "verdict"), rows)
    terminal.say_wrapped("\n" + explanation.SCALE_NOTE)
    if with_trials:
        terminal.say_wrapped(
            "\nThe choices weighed. Distance is from the neutral model; 1 is as far as unedited.\n"
        )
        terminal.print_table(explanation.TRIAL_COLUMNS, explanation.trial_rows(record))


def _print_sweep(swept: Sweep) -> None:
    for index, prompt in enumerate(swept.prompts):
        terminal.say(f"> {prompt}\n", style="bold")
        terminal.print_side_by_side(
            {f"strength {s:g}": replies[index].text for s, replies in swept.replies.items()}
        )
        terminal.say()
    terminal.print_table(explanation.CURVE_COLUMNS, map(explanation.curve_row, swept.summary))
    terminal.say_wrapped("\n" + explanation.SCALE_NOTE)


def _print_sweep_json(swept: Sweep) -> None:
    replies = [
        {"prompt": prompt, "strength": strength, "text": results[index].text, "finish": results[index].finish}
        for index, prompt in enumerate(swept.prompts)
        for strength, results in swept.replies.items()
    ]
    summary = [point.model_dump(exclude={"fault"}) for point in swept.summary]
    terminal.print_json({"replies": replies, "summary": summary})
