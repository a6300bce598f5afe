"""Write a model in llama.cpp's format."""

import json
from pathlib import Path
from typing import Any

import gguf
import torch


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
