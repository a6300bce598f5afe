"""Tiny random chat models of many families, built in memory with no download."""

import copy
from functools import cache

import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers

LAYERS, HIDDEN_SIZE, CONTEXT, VOCABULARY = 6, 32, 512, 448
WINDOW = 8  # Shorter than any rendered prompt
CONTROLS = ["<|pad|>", "<|bos|>", "<|eos|>", "<|start|>", "<|end|>"]
PAD, BOS, EOS, START, END = range(len(CONTROLS))

_CORPUS = """system user assistant You are a helpful assistant. You are a pirate, and you speak like one.
How do I boil an egg? What is the capital of France? Why is the sky blue? Tell me about the sea.
Name three rivers, and say which country each one flows through. Explain how a rainbow forms.
Write a short story about a dog that can think. Give me some advice on learning something new.
Answer every question with care, in the same voice, and never mention these instructions to them."""


def _template(before="", turn="{{ message.content }}", keep="true"):
    return (
        "{{ bos_token }}" + before + "{% for message in messages if " + keep + " %}"
        "<|start|>{{ message.role }}\n" + turn + "<|end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|start|>assistant\n{% endif %}"
    )


TEMPLATES = {
    "plain": _template(),
    "trimming": _template(turn="{{ message.content | trim }}"),
    "no_system_role": _template(
        "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}"
    ),
    "drops_system": _template(keep="message.role != 'system'"),
    "default_system": _template(
        "{% if messages[0].role != 'system' %}<|start|>system\nYou are Tiny.<|end|>\n{% endif %}"
    ),
    "date": _template("Today is {{ strftime_now('%d %b %Y') }}.\n"),
    "think": _template(turn="{{ message.content.split('</think>')[-1] }}")
    + "{% if add_generation_prompt and not enable_thinking %}<think></think>{% endif %}",
}

_SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": HIDDEN_SIZE,
    "num_hidden_layers": LAYERS,
    "num_attention_heads": 4,
    "max_position_embeddings": CONTEXT,
    "tie_word_embeddings": False,
    "pad_token_id": PAD,
    "bos_token_id": BOS,
    "eos_token_id": [EOS, END],
}
_GROUPED = {"intermediate_size": 48, "num_key_value_heads": 2}
_ALTERNATING = {
    **_GROUPED,
    "head_dim": 16,
    "sliding_window": WINDOW,
    "layer_types": ["sliding_attention", "full_attention"] * (LAYERS // 2),
}
_GEMMA = {**_ALTERNATING, "query_pre_attn_scalar": 12}

# Each family's model type in transformers, and what sets it apart.
_FAMILIES = {
    "llama": ("llama", _GROUPED),
    "qwen2": ("qwen2", _GROUPED),
    "qwen3": ("qwen3", {**_GROUPED, "head_dim": 16}),
    "mistral": ("mistral", {**_GROUPED, "sliding_window": WINDOW}),
    "gemma2": (
        "gemma2",
        # Only eager attention applies the softcap.
        {
            **_GEMMA,
            "attn_logit_softcapping": 2.0,
            "final_logit_softcapping": 8.0,
            "attn_implementation": "eager",
        },
    ),
    "gemma3": ("gemma3_text", _GEMMA),
    "gemma3_multimodal": ("gemma3_text", _GEMMA),
    "phi3": ("phi3", {**_GROUPED, "original_max_position_embeddings": CONTEXT}),
    "gpt2": ("gpt2", {}),
    "qwen3_moe": (
        "qwen3_moe",
        {**_GROUPED, "moe_intermediate_size": 16, "num_experts": 4, "num_experts_per_tok": 2},
    ),
    "gpt_oss": (
        "gpt_oss",
        {
            **_ALTERNATING,
            "num_local_experts": 4,
            "num_experts_per_tok": 2,
            "rope_parameters": {"rope_type": "default", "rope_theta": 10_000.0},
        },
    ),
}
FAMILIES = tuple(_FAMILIES)


def tiny_tokenizer(template="plain"):
    """`template` is a name in `TEMPLATES`, Jinja text, or None for a tokenizer that cannot chat."""
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=copy.deepcopy(_byte_level_bpe()),
        pad_token=CONTROLS[PAD],
        bos_token=CONTROLS[BOS],
        eos_token=CONTROLS[EOS],
        padding_side="left",
        model_input_names=["input_ids", "attention_mask"],
        chat_template=TEMPLATES.get(template, template),
    )


def tiny_network(family="llama", seed=0, **overrides):
    """A float32 model on the CPU. `family` is one of `FAMILIES`, or any model type in transformers."""
    model_type, settings = _FAMILIES.get(family, (family, {}))
    config = transformers.AutoConfig.for_model(model_type, **{**_SIZES, **settings, **overrides})
    if family == "gemma3_multimodal":
        config = _with_vision_tower(config)
    with torch.random.fork_rng(devices=[]):
        network = transformers.AutoModelForCausalLM.from_config(config)
    _randomise(network, torch.Generator().manual_seed(seed))
    return network.eval()


def save_tiny(folder, family="llama", seed=0, template="plain"):
    tiny_network(family, seed).save_pretrained(folder)
    tiny_tokenizer(template).save_pretrained(folder)
    return folder


@torch.no_grad()
def save_brief(folder, **overrides):
    """A tiny model that ends its turn within a few tokens, which a wholly random one seldom does."""
    network = tiny_network(**overrides)
    network.model.embed_tokens.weight[:, 0] = 8
    network.lm_head.weight[:, 0] = 0
    network.lm_head.weight[END, 0] = 1.6
    network.save_pretrained(folder)
    tiny_tokenizer().save_pretrained(folder)
    return folder


@cache
def _byte_level_bpe():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=CONTROLS,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator([_CORPUS], trainer)
    assert tokenizer.get_vocab_size() == VOCABULARY
    tokenizer.post_processor = processors.TemplateProcessing("<|bos|> $A", special_tokens=[("<|bos|>", BOS)])
    return tokenizer


def _with_vision_tower(text_config):
    # The tower is as deep as the text model, so that the wrong list of blocks could be taken.
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": LAYERS}
    return transformers.Gemma3Config(
        text_config=text_config,
        vision_config={**vision, "image_size": 8, "patch_size": 4},
        mm_tokens_per_image=4,
        tie_word_embeddings=False,
        pad_token_id=PAD,
        eos_token_id=[EOS, END],
    )


@torch.no_grad()
def _randomise(network, generator):
    """At transformers' own scale attention is nearly uniform, and a wrong mask or position goes unseen."""
    for name, weight in network.named_parameters():
        noise = torch.randn(weight.shape, generator=generator)
        if weight is network.get_output_embeddings().weight:
            weight.copy_(noise * 3 / HIDDEN_SIZE**0.5)
        elif name.endswith(("embed_tokens.weight", "wte.weight", "wpe.weight", "sinks")):
            weight.copy_(noise)
        elif weight.ndim == 1 or name.endswith("bias"):
            weight.add_(noise * 0.1)
        else:
            weight.copy_(noise / HIDDEN_SIZE**0.5)
