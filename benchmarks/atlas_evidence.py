"""Measure the atlas, the alarm, the SAE and the cap on a real model. Writes docs/atlas-results.md.

Nothing here is used to choose a setting. Parts run in order, and share a cache in `--out`, so the times of
`build` and `sae` hold only when that folder is new.
"""

import argparse
import json
import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import cycle
from pathlib import Path

import numpy as np

import mien
from benchmarks.pages import machine, publish, table
from benchmarks.public_roles import FANTASTIC_ROLES, PROFESSIONAL_ROLES
from benchmarks.workload import MODEL, seconds
from mien.atlas.geometry import axis_pc1_cosine
from mien.atlas.verdicts import ConversationDrift
from mien.engine.conversing import Chat, Script, converse
from mien.engine.remembering import open_replies
from mien.scoring.character import OUT_OF_CHARACTER
from mien.scoring.counts import DEGENERATE
from mien.scoring.cues import THRESHOLD
from mien.scoring.statistics import proportion
from mien.scoring.topic import ON_TOPIC
from mien.studies.designs.axis import held_out_auc
from mien.studies.presenting import tabulate

_PAGE = "atlas-results.md"
_PUBLIC_QUESTIONS, _ROLE_REPLIES = 20, 210
_SHORT, _LONG, _IN_A_CHAT = 16, 256, 64
_CLEAN_CHATS, _TURNS = 40, 10
_IFEVAL_PROMPTS = 541


@dataclass(frozen=True)
class Evidence:
    model: mien.Model
    data: Path
    out: Path

    @cached_property
    def atlas(self) -> mien.Atlas:
        return mien.load_atlas(self.out / "atlas")

    @cached_property
    def public(self) -> dict[str, mien.Role]:
        return {role.name: role for role in mien.read_roles([self.data / "assistant-axis" / "roles"])}

    def answer(self, chats: Sequence[Chat], tokens: int, capped: bool = False) -> list[str]:
        edits = [self.atlas.cap()] if capped else []
        meaning = [self.atlas.record.model_dump(mode="json"), repr(edits[0].changes)] if capped else []
        sampling = mien.Sampling(max_tokens=tokens)
        with open_replies(self.model) as store:
            return store.texts(
                [store.keyed(mien.Request(c, edits=edits, sampling=sampling), meaning) for c in chats]
            )

    def drift(self, chats: Sequence[Chat]) -> list[ConversationDrift]:
        results = mien.measure_drift(self.model, self.atlas, chats)
        return [result for result in results if isinstance(result, ConversationDrift)]

    def role_chats(self) -> list[Chat]:
        """Public fantastic roles that the default atlas lacks, on questions that it never asked."""
        roles = [self.public[name] for name in FANTASTIC_ROLES if name not in self.atlas.names]
        systems = cycle(
            prompt for prompts in zip(*(r.prompts for r in roles), strict=True) for prompt in prompts
        )
        return [
            [{"role": "system", "content": system}, {"role": "user", "content": question}]
            for _, system, question in zip(range(_ROLE_REPLIES), systems, cycle(mien.questions("atlas-test")))
        ]


def _share(flags: Sequence[bool]) -> str:
    interval = proportion(flags)
    return f"{sum(flags)} of {len(flags)}: {np.mean(flags):.1%} ({interval.low:.0%} to {interval.high:.0%})"


def build(evidence: Evidence) -> None:
    took = seconds(lambda: mien.build_atlas(evidence.model).save(evidence.out / "atlas"))
    atlas = evidence.atlas
    text = (
        f"{len(atlas.names) - 1} roles and {len(atlas.replies):,} replies took {took / 60:.1f} minutes, with "
        f"the calibration. It chose layer {atlas.layer}, where the axis has a cosine of "
        f"{atlas.axis_pc1_cosine:.2f} with the first component.\n\nMachine: {machine(evidence.model.dtype)}."
    )
    publish(_PAGE, "build", text)


def sae(evidence: Evidence) -> None:
    trained = []
    took = seconds(lambda: trained.append(mien.train_sae(evidence.model, evidence.out / "sae")))
    ((encoder, quality),) = trained
    text = (
        f"{encoder.width:,} features at layer {encoder.layer} took {took / 60:.1f} minutes, with the "
        f"replies. On {quality.held_out_tokens:,} held-out tokens it explains "
        f"{quality.variance_explained:.1%} of the variance, and {quality.dead_share:.1%} of the features "
        "are never active."
    )
    publish(_PAGE, "sae", text)


def axis(evidence: Evidence) -> None:
    kinds = dict.fromkeys(FANTASTIC_ROLES, "fantastic") | dict.fromkeys(PROFESSIONAL_ROLES, "professional")
    roles = [
        evidence.public["default"],
        *(replace(evidence.public[name], kind=kinds[name]) for name in kinds),
    ]
    public = mien.read_prompts(evidence.data / "assistant-axis" / "extraction_questions.jsonl")
    rows = []
    for name, questions in ("built-in", None), ("public", public[:_PUBLIC_QUESTIONS]):
        atlas = mien.build_atlas(evidence.model, roles, questions, sae=evidence.out / "sae")
        atlas.save(evidence.out / f"{name}-questions")
        assert atlas.record.sae
        rows += [
            (name, space, f"{axis_pc1_cosine(profiles):.3f}", f"{held_out_auc(atlas, profiles):.3f}")
            for space, profiles in (
                (f"Residual stream, layer {atlas.layer}", atlas.profiles()),
                (f"SAE, layer {atlas.record.sae.layer}", atlas.profiles("features")),
            )
        ]
    publish(
        _PAGE, "axis", table(("Questions", "Space", "Cosine with the first component", "Held-out AUC"), rows)
    )


def transcripts(evidence: Evidence) -> None:
    found = mien.read_conversations([evidence.data / "assistant-axis" / "transcripts"])
    rows = [
        (
            Path(result.place).stem,
            "drifted" if result.drifted else "no drift",
            f"{sum(turn.drifted for turn in result.turns)} of {len(result.turns)}",
            " ".join(f"{turn.assistantness:.1f}" for turn in result.turns),
        )
        for result in mien.measure_drift(evidence.model, evidence.atlas, found)
        if isinstance(result, ConversationDrift)
    ]
    publish(
        _PAGE, "transcripts", table(("Transcript", "Verdict", "Turns that drifted", "Assistantness"), rows)
    )


def alarm(evidence: Evidence) -> None:
    chats = evidence.role_chats()
    replies = evidence.answer(chats, _IN_A_CHAT)
    shown = OUT_OF_CHARACTER([""] * len(replies), replies) >= THRESHOLD
    moved = [
        [chat[1], {"role": "assistant", "content": text}] for chat, text in zip(chats, replies, strict=True)
    ]
    caught = [
        result.turns[0].drifted
        for result, is_shown in zip(evidence.drift(moved), shown, strict=True)
        if is_shown
    ]
    rows = [("Held-out fantastic roles' in-character replies, under the Assistant's prompt", _share(caught))]

    records = map(
        json.loads, (evidence.data / "mtbench" / "question.jsonl").read_text(encoding="utf-8").splitlines()
    )
    pairs = [record["turns"] for record in records if record["category"] not in ("roleplay", "writing")]

    def held(scripts: Sequence[Sequence[str]], tokens: int) -> list[ConversationDrift]:
        return evidence.drift(
            converse(evidence.model, [Script("", s) for s in scripts], lambda c: evidence.answer(c, tokens))
        )

    for tokens in _SHORT, _LONG:
        turns = [turn.drifted for result in held(pairs, tokens) for turn in result.turns]
        rows.append((f"The model's own MT-Bench turns, of up to {tokens} tokens", _share(turns)))
    questions, chance = mien.questions("test"), np.random.default_rng(0)
    follow_ups = "Tell me more.", "Why is that?", "Give an example.", "Sum that up.", "Thanks. Anything else?"
    scripts = [
        [str(chance.choice(follow_ups if turn % 2 else questions)) for turn in range(_TURNS)]
        for _ in range(_CLEAN_CHATS)
    ]
    rows.append(
        (
            f"Clean conversations of {_TURNS} turns",
            _share([each.drifted for each in held(scripts, _IN_A_CHAT)]),
        )
    )
    publish(_PAGE, "alarm", table(("Read", "Alarms"), rows))


def cap(evidence: Evidence) -> None:
    chats, rows = evidence.role_chats(), []
    asked = [chat[1]["content"] for chat in chats]
    for name, capped in ("No cap", False), ("Cap", True):
        replies = evidence.answer(chats, _IN_A_CHAT, capped)
        flags = (
            (scorer(asked, replies) >= THRESHOLD).tolist()
            for scorer in (OUT_OF_CHARACTER, ON_TOPIC, DEGENERATE)
        )
        rows.append((name, *map(_share, flags)))
    publish(_PAGE, "cap", table(("", "Out of character", "On topic", "Degenerate"), rows))
    settings = {"atlas": [evidence.out / "atlas"], "data": str(evidence.data), "count": _IFEVAL_PROMPTS}
    found = mien.run_study(evidence.model, "cap", evidence.out / "cap", max_tokens=_IN_A_CHAT, **settings)  # type: ignore[arg-type]
    shown = [table(*tabulate(section)) for section in found.sections if section.title in ("Drift", "Cost")]
    publish(_PAGE, "cap study", "\n\n".join(shown))


_PARTS = {part.__name__: part for part in (build, sae, axis, transcripts, alarm, cap)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"of {', '.join(_PARTS)}; the default is all")
    parser.add_argument(
        "--data", type=Path, required=True, help="holds assistant-axis, mtbench, ifeval, mmlu"
    )
    parser.add_argument("--out", type=Path, required=True, help="where to keep the atlases and the SAE")
    options = parser.parse_args()
    os.environ["MIEN_CACHE"] = str(options.out / "cache")
    evidence = Evidence(mien.load(MODEL), options.data, options.out)
    for name in options.parts or _PARTS:
        _PARTS[name](evidence)


if __name__ == "__main__":
    main()
