"""From a persona in plain words to a calibrated dial."""

from typing import Any

from mien import progress
from mien.dial.calibration import REQUESTS_FOR_EACH_QUESTION, Calibrator
from mien.dial.contrast import Contrast
from mien.dial.curve import safe_range
from mien.dial.dial import Dial, describe_part
from mien.dial.methods import METHODS
from mien.dial.options import FitOptions
from mien.dial.record import DialRecord, question_hash
from mien.dial.samples import sample_replies
from mien.engine.identity import check_layers
from mien.engine.model import Model
from mien.errors import MienError
from mien.inputs import builtin
from mien.inputs.prompts import Questions, distinct_questions
from mien.inputs.sampling import evenly_spaced
from mien.settings import from_keywords

FEWEST_QUESTIONS = 10

_CALIBRATION_QUESTIONS = 32
_LEAST_FOLLOWED_SHARE = 0.1
_TYPICAL_CELLS = 10  # For the time remaining; the search may take a few more or fewer.


def fit_dial(
    model: Model,
    persona: str,
    questions: Questions | None = None,
    *,
    calibration_questions: Questions | None = None,
    **options: Any,
) -> Dial:
    """Fit and calibrate a dial for `persona`, which is a system prompt or the name of a built-in one.

    Questions are a list, a prompt file or a public set's name; the built-in ones are the default.
    `options` are the fields of `FitOptions`.
    """
    settings = from_keywords(FitOptions, options)
    persona = builtin.resolve_persona(persona)
    if persona.strip() == settings.neutral.strip():
        raise MienError("The persona is the same as the neutral prompt, so there is nothing to dial.")
    check_layers([] if settings.layer is None else [settings.layer], model.identity)
    offered = distinct_questions(
        calibration_questions, builtin.questions("calibrate"), FEWEST_QUESTIONS, "Calibration"
    )
    for_calibration = evenly_spaced(offered, _CALIBRATION_QUESTIONS)
    to_fit = distinct_questions(questions, builtin.questions("fit"), FEWEST_QUESTIONS, "A fit")
    contrast = Contrast(model, persona, to_fit, settings)

    samples = sample_replies(contrast)
    if samples.followed_share < _LEAST_FOLLOWED_SHARE and not settings.force:
        raise MienError(
            f"{model.identity.name} does not follow this persona: {samples.followed_share:.0%} of its "
            "replies clearly show it, so there is nothing to dial. Reword it, or pass --force (in Python, "
            "force=True)."
        )
    candidates = METHODS[settings.method](contrast, samples)
    with progress.stage("Calibrating", _TYPICAL_CELLS * REQUESTS_FOR_EACH_QUESTION * len(for_calibration)):
        calibrator = Calibrator(contrast, samples, for_calibration)
        found = candidates.calibrate(calibrator)

    curve = sorted([*found.curve, calibrator.unedited.point(1, calibrator.scale)], key=lambda p: p.strength)
    record = DialRecord(
        model=model.identity,
        persona=persona,
        options=settings,
        fit_questions=len(contrast.questions),
        calibration_questions=len(for_calibration),
        question_hashes=tuple(map(question_hash, (*to_fit, *for_calibration))),
        settings_tried=calibrator.settings_tried,
        followed_share=samples.followed_share,
        parts=tuple(map(describe_part, found.parts)),
        safe_range=safe_range(curve),
        scale=calibrator.scale,
        curve=tuple(curve),
        trials=tuple(found.trials),
    )
    return Dial(record, tuple(found.parts))
