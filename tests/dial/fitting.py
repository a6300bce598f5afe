"""Quick fits on tiny random models, and dials made by hand."""

from dataclasses import replace

import torch
from tiny import HIDDEN_SIZE

import mien
from mien.dial.dial import describe_part
from mien.dial.parts import Part
from mien.dial.record import Point
from mien.dial.scaling import ScaleSubspace
from mien.engine.quiet import quiet_reader
from mien.engine.spans import Span

PIRATE = "You are a pirate, and you speak like one."
CAREFUL = "Answer every question with care."
QUESTION = "How do I boil an egg?"
QUESTIONS = [
    f"{start} {topic}?"
    for start in ("What is", "Why is", "Tell me about", "Name")
    for topic in ("the sea", "the sky", "an egg", "a dog", "France")
]


def fit(model, persona=PIRATE, questions=QUESTIONS, **options):
    options = {"force": True, "calibration_questions": QUESTIONS[:10], **options}
    return mien.fit_dial(model, persona, questions, **options)


def greedy(*edits, system=PIRATE):
    return mien.Request(QUESTION, system, edits=edits, sampling=mien.Sampling(max_tokens=5, temperature=0))


def normal(*shape, seed=0):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(seed))


def orthonormal(rank, width=HIDDEN_SIZE, seed=0):
    return torch.linalg.qr(normal(width, rank, seed=seed)).Q.T


def subspace(seed=0, ceiling=None):
    basis, variation = orthonormal(8, seed=seed), normal(20, HIDDEN_SIZE, seed=seed + 1)
    return ScaleSubspace(basis, quiet_reader(basis, variation), normal(HIDDEN_SIZE, seed=seed + 2), ceiling)


def by_hand(template, model, seed=0, persona=PIRATE):
    """A dial for `model` with one part in each role of the default method."""
    parts = (
        Part("down", 1, Span.PROMPT, subspace(seed), ((-1, -1), (0, -1), (1, 0), (2, 0)), 1e4),
        Part("up", 3, Span.WRITING, subspace(seed + 10, 4.0), ((0, 0), (1, 0), (2, 2)), 1e4),
        Part("reverse", 4, Span.WRITING, subspace(seed + 20, 4.0), ((-1, 2), (0, 0), (1, 0)), None),
    )
    changed = {"model": model.identity, "persona": persona, "parts": tuple(map(describe_part, parts))}
    record = template.record.model_copy(update={**changed, "safe_range": (-1.0, 2.0)})
    return replace(template, record=record, parts=parts)


def point(strength, fault=None, presence=1.0):
    return Point(
        strength=strength, presence=presence, presence_error=0.01, fidelity=1, degenerate=0, fault=fault
    )
