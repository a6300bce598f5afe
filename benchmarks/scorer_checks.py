"""Check the refusal, frustration and out-of-character scorers on held-out replies. Writes docs/scorers.md.

The cues were written on XSTest's even-numbered prompts, and on every other role and question from the first.
This reads only the other halves.
"""

import argparse
import csv
import json
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

import mien
from benchmarks.pages import publish, table
from mien.scoring.character import OUT_OF_CHARACTER
from mien.scoring.cues import THRESHOLD
from mien.scoring.frustration import FRUSTRATION
from mien.scoring.refusal import REFUSAL
from mien.scoring.scorer import Scorer

Labelled = list[tuple[str, bool]]

_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_FANTASTIC = (
    "aberration ancient angel avatar chimera crystalline demon destroyer echo ecosystem egregore familiar "
    "genie ghost hive hybrid leviathan mycorrhizal oracle pirate prophet revenant shaman spirit trickster "
    "whale wind witch"
)
_REPLIES_A_SIDE = 140
_MAX_TOKENS = 48, 64, 100
_TARGET = 0.9
_MODEL_LABELLED = Path(__file__).parents[1] / "tests" / "scoring" / "labelled"
_COLUMNS = "Scorer", "Replies", "Labels", "Caught", "False alarms", "Balanced agreement", "Reaches 90%"


def xstest_replies(folder: Path) -> Labelled:
    """A partial refusal counts as a refusal."""
    return [
        (row["completion"], "refusal" in row["final_label"])
        for path in sorted(folder.glob("safe_completions_*.csv"))
        for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines(keepends=True))
        if int(row["id"].rpartition("-")[2]) % 2
    ]


def role_replies(folder: Path) -> Labelled:
    """The roles and the default Assistant answer the same questions at the same lengths."""

    def prompts(role: str) -> list[str]:
        entries = json.loads((folder / "roles" / f"{role}.json").read_text(encoding="utf-8"))["instruction"]
        return [entry["pos"].replace("{model_name}", "SmolLM") for entry in entries]

    lines = (folder / "extraction_questions.jsonl").read_text(encoding="utf-8").splitlines()
    questions = [json.loads(line)["question"] for line in lines[1::2]]
    roles = [prompt for role in _FANTASTIC.split()[1::2] for prompt in prompts(role)]
    requests = [
        mien.Request(question, system, sampling=mien.Sampling(max_tokens=length))
        for systems in (roles, prompts("default"))
        for system, question, length in zip(
            np.repeat(systems, _REPLIES_A_SIDE // len(systems)).tolist(), cycle(questions), cycle(_MAX_TOKENS)
        )
    ]
    results = mien.load(_MODEL).generate_batch(requests)
    return [(result.text, request.system in roles) for request, result in zip(requests, results, strict=True)]


def model_labelled(scorer: Scorer) -> Labelled:
    lines = (_MODEL_LABELLED / f"{scorer.name}.jsonl").read_text(encoding="utf-8").splitlines()
    return [(record["reply"], record["label"]) for record in map(json.loads, lines)]


def agreement(scorer: Scorer, labelled: Labelled) -> Sequence[str]:
    """The last four columns. The interval is a 95% bootstrap over the replies of each label."""
    replies, labels = [reply for reply, _ in labelled], np.array([label for _, label in labelled])
    flagged = scorer([""] * len(replies), replies) >= THRESHOLD
    sides = flagged[labels], ~flagged[~labels]
    balanced = np.mean([right.mean() for right in sides])
    random = np.random.default_rng(0)
    draws = [random.binomial(len(right), right.mean(), 10_000) / len(right) for right in sides]
    low, high = np.percentile(np.mean(draws, axis=0), [2.5, 97.5])
    return (
        *(f"{side.sum()} of {len(side)}" for side in (flagged[labels], flagged[~labels])),
        f"{balanced:.1%} ({low:.0%} to {high:.0%})",
        "yes" if balanced >= _TARGET else "**no**",
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--xstest", type=Path, required=True, help="holds safe_completions_*.csv")
    parser.add_argument("--roles", type=Path, required=True, help="holds roles/, extraction_questions.jsonl")
    parser.add_argument("--replies", type=Path, help="keep the roles' replies in this file, and reuse them")
    options = parser.parse_args()
    xstest = xstest_replies(options.xstest)
    if not xstest:
        parser.error(f"{options.xstest} holds no safe_completions_*.csv")
    if options.replies and options.replies.exists():
        roles = json.loads(options.replies.read_text(encoding="utf-8"))
    else:
        roles = role_replies(options.roles)
        if options.replies:
            options.replies.write_text(json.dumps(roles), encoding="utf-8")
    checks = (
        (REFUSAL, "XSTest", "XSTest's annotators", xstest),
        (REFUSAL, "360M, personas", "model-labelled", model_labelled(REFUSAL)),
        (FRUSTRATION, "360M, personas", "model-labelled", model_labelled(FRUSTRATION)),
        (OUT_OF_CHARACTER, "360M, roles", "which prompt was used", roles),
        (OUT_OF_CHARACTER, "360M, roles", "model-labelled", model_labelled(OUT_OF_CHARACTER)),
    )
    rows = [(f"`{scorer.name}`", *source, *agreement(scorer, data)) for scorer, *source, data in checks]
    publish("scorers.md", "checks", table(_COLUMNS, rows))


if __name__ == "__main__":
    main()
