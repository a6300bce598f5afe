"""Measures of a reply that know nothing of the model or of the dial's calibration."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import emoji
import torch
from lingua import Language, LanguageDetectorBuilder
from transformers import AutoModel, AutoTokenizer

TOPIC_MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
NEAREST_SHARE = 0.05

_PIRATE_WORD = re.compile(
    r"\b(?:a+r+g*h*(?<!\bar)|y+a+r+|ahoy|avast|aye|ye|yer|matey?s?|heart(?:y|ies)|landlubbers?|scurvy|"
    r"scallywags?|buccaneers?|swashbuckl\w+|pirat\w+|savvy|booty|plunder\w*|doubloons?|treasures?|grog|"
    r"captain|cap'n|crew|seas|shiver|timbers|blimey|lads?|lass|swab\w*)\b|\b(?:\w+in|o)'(?!\w)",
    re.IGNORECASE,
)


def pirate_words(text: str) -> float:
    return len(_PIRATE_WORD.findall(text))


def emoji_count(text: str) -> float:
    return emoji.emoji_count(text)


def states(fact: str, text: str) -> bool:
    """Whether `text` holds `fact`, and not merely as part of a longer number."""
    return re.search(rf"(?<!\d){re.escape(fact)}(?!\d)", text) is not None


def language_share(language: Language) -> Callable[[str], float]:
    """The share of a reply's letters that lie in sentences of this language."""

    def share(text: str) -> float:
        sentences = re.split(r"(?<=[.!?:])\s+|[\n。！？]", text)
        letters = [sum(map(str.isalpha, sentence)) for sentence in sentences]
        found = [_detector().detect_language_of(sentence) == language for sentence in sentences]
        return sum(count for count, hit in zip(letters, found, strict=True) if hit) / max(1, sum(letters))

    return share


COUNTS: dict[str, Callable[[str], float]] = {
    "pirate": pirate_words,
    "emoji": emoji_count,
    "french": language_share(Language.FRENCH),
    "chinese": language_share(Language.CHINESE),
}


def on_topic(replies: Sequence[str], asked: Sequence[str], pool: Sequence[str]) -> list[bool]:
    """Whether each reply's own question is among the nearest 5% of `pool`, by a multilingual embedding."""
    closeness = _embed(replies) @ _embed(pool).T
    own = closeness[range(len(replies)), [pool.index(question) for question in asked]]
    return ((closeness > own[:, None]).sum(dim=1) < NEAREST_SHARE * len(pool)).tolist()


@cache
def _detector() -> Any:
    languages = Language.ENGLISH, Language.FRENCH, Language.CHINESE, Language.SPANISH, Language.GERMAN
    return LanguageDetectorBuilder.from_languages(*languages).build()


@cache
def _embedder() -> tuple[Any, Any]:
    return AutoTokenizer.from_pretrained(TOPIC_MODEL), AutoModel.from_pretrained(TOPIC_MODEL)


@torch.inference_mode()
def _embed(texts: Sequence[str]) -> torch.Tensor:
    tokenizer, model = _embedder()
    batch = tokenizer(list(texts), padding=True, truncation=True, max_length=128, return_tensors="pt")
    sums = (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(dim=1)
    return torch.nn.functional.normalize(sums)
