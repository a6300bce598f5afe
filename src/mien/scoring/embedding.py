"""Sentence embeddings from one small multilingual model, which is independent of the model under study."""

from collections.abc import Sequence
from functools import cache
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import NDArray

from mien.errors import MienError, first_line

EMBEDDING_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_MAX_TOKENS = 128  # What the model was trained on. The rest of a text is not read.
_BATCH_TOKENS = 1024  # More no longer fits a CPU's cache, and is slower.


def embed(texts: Sequence[str]) -> NDArray[np.float32]:
    """A unit vector for each text: [texts, width]."""
    import torch

    tokenizer, network = _embedder(EMBEDDING_MODEL)
    vectors = np.zeros((len(texts), network.config.hidden_size), dtype=np.float32)
    # Half of a surrogate pair cannot be handed to the tokenizer.
    clean = [text.encode(errors="ignore").decode() for text in texts]
    tokens = tokenizer(clean, truncation=True, max_length=_MAX_TOKENS)["input_ids"] if texts else []
    # Only texts of one length share a batch, so nothing is padded.
    by_length = sorted(range(len(texts)), key=lambda index: len(tokens[index]))
    for length, group in groupby(by_length, key=lambda index: len(tokens[index])):
        rows, size = list(group), _BATCH_TOKENS // length
        for batch in (rows[start : start + size] for start in range(0, len(rows), size)):
            with torch.inference_mode():
                states = network(torch.tensor([tokens[index] for index in batch])).last_hidden_state
                vectors[batch] = torch.nn.functional.normalize(states.float().mean(dim=1)).numpy()
    return vectors


@cache
def _embedder(name: str) -> tuple[Any, Any]:
    import torch
    from transformers import AutoModel, AutoTokenizer

    from mien.engine.hardware import choose_dtype
    from mien.engine.prepack import can_prepack, prepack

    cpu = torch.device("cpu")
    dtype = choose_dtype("auto", cpu)
    try:
        tokenizer, network = AutoTokenizer.from_pretrained(name), AutoModel.from_pretrained(name, dtype=dtype)
    except Exception as error:  # Damaged files raise every kind of error, even a bare Exception.
        cause = first_line(error)
        raise MienError(
            f"Cannot load the embedding model that checks topics; fetch it with `hf download {name}`. {cause}"
        ) from error
    if can_prepack(cpu, dtype):
        prepack(network, siblings=())
    return tokenizer, network
