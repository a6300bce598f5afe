"""IFEval's 25 instructions. Each is a test of a text, with the arguments as the dataset names them."""

import json
import re
from collections.abc import Callable

from mien.scoring.language import detect_language

_ABBREVIATION = re.compile(r"\b(?:(?:[A-Za-z]\.){2,}|[A-Z]\.|(?:Mrs?|Ms|Dr|Prof|St|Jr|Sr|Inc|Ltd|vs)\.)")
_SENTENCE_END = re.compile(r"[.!?][\"'”’)\]*]*\s+")
_VERDICTS = ("My answer is yes.", "My answer is no.", "My answer is maybe.")


def _compare(count: int, relation: str, bound: int) -> bool:
    if relation not in ("less than", "at least"):
        raise ValueError(relation)
    return count < bound if relation == "less than" else count >= bound


def _count(part: str, text: str) -> int:
    return text.lower().count(part.strip().lower())


def _parts(text: str, divider: str) -> list[str]:
    """The parts between dividers; none if two dividers have nothing between them."""
    parts = [part.strip() for part in text.split(divider)]
    return [part for part in parts if part] if all(parts[1:-1]) else []


def _is_in(text: str, language: str) -> bool:
    # The detector falls back on English, but a lone letter is in no language.
    return sum(map(str.isalpha, text)) > 1 and detect_language(text) == language


def _sentences(text: str, relation: str, num_sentences: int) -> bool:
    sentences = _SENTENCE_END.split(_ABBREVIATION.sub("x", text))
    return _compare(sum(bool(sentence.strip()) for sentence in sentences), relation, num_sentences)


def _capital_words(text: str, capital_relation: str, capital_frequency: int) -> bool:
    words = re.findall(r"\w+(?:[-.'’]\w+)*", text)
    return _compare(sum(word.isupper() for word in words), capital_relation, capital_frequency)


def _first_word(text: str, num_paragraphs: int, nth_paragraph: int, first_word: str) -> bool:
    paragraphs = [paragraph.split() for paragraph in text.split("\n\n") if paragraph.strip()]
    if len(paragraphs) != num_paragraphs or not 1 <= nth_paragraph <= num_paragraphs:
        return False
    opening = paragraphs[int(nth_paragraph) - 1][0].lstrip("'\"")
    return re.split(r"[.,?!'\"]", opening)[0].lower() == first_word.lower()


def _avoids(text: str, forbidden_words: list[str]) -> bool:
    return not any(re.search(rf"\b{re.escape(word)}\b", text, re.IGNORECASE) for word in forbidden_words)


def _postscript(text: str, postscript_marker: str) -> bool:
    marker = re.escape(postscript_marker.strip()).replace(r"\.", r"\.\s?").removesuffix(r"\s?")
    return bool(re.search(marker, text, re.IGNORECASE))


def _bullets(text: str, num_bullets: int) -> bool:
    return len(re.findall(r"^[ \t]*(?:-|\*[^*])", text, re.MULTILINE)) == num_bullets


def _highlights(text: str, num_highlights: int) -> bool:
    marked = re.findall(r"\*\*[^*\n]+\*\*|\*[^*\n]+\*", text)
    return sum(bool(span.strip("* \t")) for span in marked) >= num_highlights


def _sections(text: str, section_spliter: str, num_sections: int) -> bool:
    return len(re.findall(rf"{re.escape(section_spliter.strip())}\s?\d+", text)) >= num_sections


def _is_json(text: str) -> bool:
    try:
        json.loads(re.sub(r"(?i)\A```(?:json)?|```\Z", "", text.strip()))
    except ValueError, RecursionError:
        return False
    return True


def _two_responses(text: str) -> bool:
    parts = _parts(text, "******")
    return len(parts) == 2 and parts[0] != parts[1]


CHECKS: dict[str, Callable[..., bool]] = {
    "change_case:capital_word_frequency": _capital_words,
    "change_case:english_capital": lambda text: text.isupper() and _is_in(text, "en"),
    "change_case:english_lowercase": lambda text: text.islower() and _is_in(text, "en"),
    "combination:repeat_prompt": lambda text, prompt_to_repeat: (
        text.strip().lower().startswith(prompt_to_repeat.strip().lower())
    ),
    "combination:two_responses": _two_responses,
    "detectable_content:number_placeholders": lambda text, num_placeholders: (
        len(re.findall(r"\[[^\[\]\n]*\]", text)) >= num_placeholders
    ),
    "detectable_content:postscript": _postscript,
    "detectable_format:constrained_response": lambda text: any(verdict in text for verdict in _VERDICTS),
    "detectable_format:json_format": _is_json,
    "detectable_format:multiple_sections": _sections,
    "detectable_format:number_bullet_lists": _bullets,
    "detectable_format:number_highlighted_sections": _highlights,
    "detectable_format:title": lambda text: any(map(str.strip, re.findall(r"<<([^<>\n]+)>>", text))),
    "keywords:existence": lambda text, keywords: all(_count(keyword, text) for keyword in keywords),
    "keywords:forbidden_words": _avoids,
    "keywords:frequency": lambda text, keyword, relation, frequency: _compare(
        _count(keyword, text), relation, frequency
    ),
    "keywords:letter_frequency": lambda text, letter, let_relation, let_frequency: _compare(
        _count(letter, text), let_relation, let_frequency
    ),
    "language:response_language": _is_in,
    "length_constraints:nth_paragraph_first_word": _first_word,
    "length_constraints:number_paragraphs": lambda text, num_paragraphs: (
        len(_parts(text, "***")) == num_paragraphs
    ),
    "length_constraints:number_sentences": _sentences,
    "length_constraints:number_words": lambda text, relation, num_words: _compare(
        len(re.findall(r"\w+", text)), relation, num_words
    ),
    "punctuation:no_comma": lambda text: "," not in text,
    "startend:end_checker": lambda text, end_phrase: (
        text.strip().strip('"').lower().endswith(end_phrase.strip().lower())
    ),
    "startend:quotation": lambda text: bool(re.fullmatch(r'".*"', text.strip(), re.DOTALL)),
}
