"""Show that an exported dial steers llama.cpp as it does Mien. Writes the table in docs/baselines.md."""

import argparse
import json
import subprocess
import tempfile
import warnings
from pathlib import Path
from typing import Any

import gguf
import torch

import mien
from benchmarks import pages
from mien.scoring.counts import PIRATE

_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_LAYER, _PROMPTS, _TOKENS = 12, 8, 24
_STRENGTHS = -1, 1, 3


def write_model(network: Any, tokenizer: Any, path: Path) -> None:
    """A Llama with a byte-level vocabulary. conda-forge's llama.cpp has no converter."""
    config, writer = network.config, gguf.GGUFWriter(path, "llama")
    writer.add_block_count(config.num_hidden_layers)
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_rope_freq_base(config.rope_parameters["rope_theta"])
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    ids = range(config.vocab_size)
    writer.add_token_list(tokenizer.convert_ids_to_tokens(list(ids)))
    kinds = gguf.TokenType.NORMAL, gguf.TokenType.CONTROL
    writer.add_token_types([kinds[token in tokenizer.added_tokens_decoder] for token in ids])
    merges = json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"]
    writer.add_token_merges([" ".join(pair) for pair in merges])
    writer.add_eos_token_id(tokenizer.eos_token_id)
    writer.add_add_bos_token(False)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for name, weight in network.named_parameters():
        values = weight.detach()
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # llama.cpp rotates neighbouring pairs, where transformers rotates the two halves of a head.
            values = (
                values.view(-1, 2, config.head_dim // 2, config.hidden_size).transpose(1, 2).flatten(0, 2)
            )
        known_as = str(names.get_name(name, [".weight"]))
        if values.dtype == torch.bfloat16 and values.ndim == 2:  # Norms are always float32 there.
            writer.add_tensor(
                known_as, values.view(torch.uint8).numpy(), raw_dtype=gguf.GGMLQuantizationType.BF16
            )
        else:
            writer.add_tensor(known_as, values.float().numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("program", help="llama.cpp's llama-completion")
    program = parser.parse_args().program
    warnings.simplefilter("ignore", mien.MienWarning)
    model = mien.load(_MODEL, device="cpu", dtype="float32")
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
    note = f"{_MODEL}, `diffmeans` at layer {_LAYER}, replies of up to {_TOKENS} tokens."
    pages.publish("baselines.md", "llama.cpp", f"{pages.table(columns, rows)}\n\n{note}")


if __name__ == "__main__":
    main()
