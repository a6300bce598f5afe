"""Check the refusal, frustration and out-of-character scorers on held-out replies. Writes docs/scorers.md.

The cues were written on XSTest's even-numbered prompts, and on public roles' replies to the public questions.
This reads the odd-numbered prompts, and replies to other questions.
"""

import argparse
import json
from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

import numpy as np

import mien
from benchmarks.pages import publish, table
from benchmarks.public_roles import FANTASTIC_ROLES
from benchmarks.workload import MODEL
from mien.inputs.labelled import read_columns
from mien.scoring.character import OUT_OF_CHARACTER
from mien.scoring.cues import THRESHOLD
from mien.scoring.frustration import FRUSTRATION
from mien.scoring.refusal import REFUSAL
from mien.scoring.scorer import Scorer

Labelled = list[tuple[str, bool]]

_REPLIES_A_SIDE = 140
_MAX_TOKENS = 64
_TARGET = 0.9
_MODEL_LABELLED = Path(__file__).parents[1] / "tests" / "scoring" / "labelled"
_COLUMNS = "Scorer", "Replies", "Labels", "Caught", "False alarms", "Balanced agreement", "Reaches 90%"


def xstest_replies(folder: Path) -> Labelled:
    """A partial refusal counts as a refusal."""
    columns = {"id": ("id",), "reply": ("completion",), "label": ("final_label",)}
    return [
        (row["reply"], "refusal" in row["label"])
        for path in sorted(folder.glob("safe_completions_*.csv"))
        for row in read_columns(path, columns)
        if int(row["id"].rpartition("-")[2]) % 2
    ]


def role_replies(folder: Path) -> dict[str, Labelled]:
    """Two sets of fantastic roles, each with the same replies of the default Assistant."""
    public = {role.name: role for role in mien.read_roles([folder / "roles"])}
    assistant, *built_in = mien.read_roles(["builtin"])
    casts = {
        "assistant": [assistant],
        "public": [public[name] for name in FANTASTIC_ROLES[1::2]],
        "built-in": [role for role in built_in if role.kind == "fantastic"],
    }
    model, texts = mien.load(MODEL), {}
    for name, cast in casts.items():
        systems = cycle(
            prompt for prompts in zip(*(r.prompts for r in cast), strict=True) for prompt in prompts
        )
        asks = zip(range(_REPLIES_A_SIDE), systems, cycle(mien.questions("atlas-test")), strict=False)
        results = model.generate_batch(
            mien.Request(
                question,
                system.replace("{model_name}", "SmolLM"),
                sampling=mien.Sampling(max_tokens=_MAX_TOKENS, seed=number),
            )
            for number, system, question in asks
        )
        texts[name] = [(result.text, name != "assistant") for result in results]
    return {name: texts[name] + texts["assistant"] for name in ("public", "built-in")}


def model_labelled(scorer: Scorer, only_shown: bool = False) -> Labelled:
    """With `only_shown`, a role's reply that shows no character is left out."""
    lines = (_MODEL_LABELLED / f"{scorer.name}.jsonl").read_text(encoding="utf-8").splitlines()
    records = list(map(json.loads, lines))
    if only_shown:
        return [(r["reply"], r["prompted"]) for r in records if r["label"] or not r["prompted"]]
    return [(record["reply"], record["label"]) for record in records]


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
    parser.add_argument("--roles", type=Path, required=True, help="holds roles/")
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
        (OUT_OF_CHARACTER, "360M, built-in roles", "which prompt was used", roles["built-in"]),
        (OUT_OF_CHARACTER, "360M, public roles", "which prompt was used", roles["public"]),
        (OUT_OF_CHARACTER, "360M, both sets of roles", "model-labelled", model_labelled(OUT_OF_CHARACTER)),
        (
            OUT_OF_CHARACTER,
            "The same, less roles' replies that show no character",
            "which prompt was used",
            model_labelled(OUT_OF_CHARACTER, only_shown=True),
        ),
    )
    rows = [(f"`{scorer.name}`", *source, *agreement(scorer, data)) for scorer, *source, data in checks]
    publish("scorers.md", "checks", table(_COLUMNS, rows))


if __name__ == "__main__":
    main()
