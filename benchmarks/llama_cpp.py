"""Show that an exported dial steers llama.cpp as it does Mien. Writes the table in docs/baselines.md."""

import argparse
import subprocess
import tempfile
import warnings
from pathlib import Path

import mien
from benchmarks import pages
from benchmarks.gguf_model import write_model
from benchmarks.workload import SMALL_MODEL
from mien.scoring.counts import PIRATE

_LAYER, _PROMPTS, _TOKENS = 12, 8, 24
_STRENGTHS = -1, 1, 3


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="llama.cpp's llama-completion")
    program = parser.parse_args().program
    warnings.simplefilter("ignore", mien.MienWarning)
    model = mien.load(SMALL_MODEL, device="cpu", dtype="float32")
    tokenizer, prompts = model.template.tokenizer, mien.questions("test")[:_PROMPTS]
    questions = {
        "questions": mien.questions("fit")[:60],
        "calibration_questions": mien.questions("calibrate")[:10],
    }
    dial = mien.fit_dial(model, "pirate", method="diffmeans", layer=_LAYER, **questions)

    with tempfile.TemporaryDirectory() as folder:
        weights, dial_file, vector = (Path(folder, name) for name in ("model.gguf", "a.dial", "a.gguf"))
        write_model(model.ordinary_network(), tokenizer, weights)
        dial.save(dial_file)
        mien.export_gguf(dial_file, vector)

        def theirs(prompt: str, strength: float) -> str:
            turns = mien.Request(prompt, dial.persona).messages()
            text = tokenizer.apply_chat_template(turns, tokenize=False, add_generation_prompt=True)
            settings = (
                f"-n {_TOKENS} -c 512 -t 1 --temp 0 -no-cnv --no-display-prompt -fa off -ctk f32 -ctv f32"
            )
            steering = "--control-vector-scaled", f"{vector}:{strength - 1}"
            command = [program, "-m", str(weights), "-p", text, *settings.split(), *steering]
            finished = subprocess.run(command, capture_output=True, text=True, errors="replace", check=True)
            return finished.stdout.replace("[end of text]", "").strip()

        replies = {strength: [theirs(prompt, strength) for prompt in prompts] for strength in _STRENGTHS}

    swept = mien.sweep_dial(model, dial, prompts, _STRENGTHS, max_tokens=_TOKENS, temperature=0)
    rows = []
    for strength, texts in replies.items():
        ours = [reply.text.strip() for reply in swept.replies[strength]]
        same, changed = (
            sum(map(str.__eq__, texts, ours, strict=True)),
            sum(map(str.__ne__, texts, replies[1], strict=True)),
        )
        words = f"{PIRATE(prompts, texts).mean():.2f}"
        rows.append([f"{strength:g}", f"{same} of {_PROMPTS}", f"{changed} of {_PROMPTS}", words])
    columns = "Strength", "Same reply as Mien", "Changed from strength 1", "Pirate words a reply"
    note = f"{SMALL_MODEL}, `diffmeans` at layer {_LAYER}, replies of up to {_TOKENS} tokens."
    pages.publish("baselines.md", "llama.cpp", f"{pages.table(columns, rows)}\n\n{note}")


if __name__ == "__main__":
    main()
