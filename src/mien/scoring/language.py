"""Which language a text is in, by lingua."""

import re
from functools import cache
from typing import TYPE_CHECKING

from mien.errors import MienError
from mien.scoring.scorer import Scorer

if TYPE_CHECKING:
    from lingua import LanguageDetector

# From this many letters lingua reads only trigrams, which are small for all its languages. Shorter texts need
# its full models (900 MB for all), so they choose among a few Latin-script languages and all the others.
_LONG_LETTERS = 120
_COMMON_LATIN = frozenset({"de", "en", "es", "fi", "fr", "it", "pt", "sw", "vi"})
# Many short English sentences ("Continue.") are valid elsewhere. Another language must be this much likelier.
_ODDS_AGAINST_ENGLISH = 4

# Languages that lingua lacks. These have a script to themselves.
_OWN_SCRIPTS = {
    "am": "[\u1200-\u137f]",
    "km": "[\u1780-\u17ff]",
    "kn": "[\u0c80-\u0cff]",
    "lo": "[\u0e80-\u0eff]",
    "ml": "[\u0d00-\u0d7f]",
    "my": "[\u1000-\u109f]",
    "or": "[\u0b00-\u0b7f]",
    "si": "[\u0d80-\u0dff]",
}
# Nepali shares its script with Hindi and Marathi, but not its commonest words and endings.
_DEVANAGARI_WORD = re.compile("[\u0900-\u0963]+")
_NEPALI = re.compile(
    r"र|छ|छु|छन्|छैन|पनि|लागि|थियो|भयो|भने|गर्न.*|तपाई.*|.*(?:हरू|हरु).*|.+(?:्छ|ेछ|दछ|छन्|होस्|ेको|एको)"
)
_HINDI_OR_MARATHI = re.compile("है|हैं|और|में|की|नहीं|था|आहे|आहेत|आणि|नाही|.+च्या")

_SENTENCE_BREAK = re.compile(r"(?<=[.!?:])\s+|[\n。！？।؟]")


def detect_language(text: str) -> str | None:
    """The ISO 639-1 code of the text's main language; None if it has no letters or matches no language."""
    return _detect(text, _COMMON_LATIN)


def language_share(code: str) -> Scorer:
    """The share of a reply's letters that lie in sentences of the language with this ISO 639-1 code."""
    from lingua import Language

    known = {language.iso_code_639_1.name.lower() for language in Language.all()} | {*_OWN_SCRIPTS, "ne"}
    if code not in known:
        raise MienError(f"Unknown language code {code!r}. Use one of: {', '.join(sorted(known))}.")
    candidates = _COMMON_LATIN | {code}

    def share(reply: str) -> float:
        sentences = _SENTENCE_BREAK.split(reply)
        found = sum(_letters(sentence) for sentence in sentences if _detect(sentence, candidates) == code)
        return found / max(1, _letters(reply))

    return Scorer.each(f"language-{code}", lambda _, reply: share(reply))


def _letters(text: str) -> int:
    return sum(map(str.isalpha, text))


def _detect(text: str, latin_candidates: frozenset[str]) -> str | None:
    letters = _letters(text)
    if not letters:
        return None
    if not text.isascii():
        for code, script in _OWN_SCRIPTS.items():
            if _letters("".join(re.findall(script, text))) > letters / 2:
                return code
    detector = _detector(None if letters >= _LONG_LETTERS else latin_candidates)
    # Half of a surrogate pair cannot be handed to lingua.
    values = detector.compute_language_confidence_values(text.encode(errors="ignore").decode())
    odds = {value.language.iso_code_639_1.name.lower(): value.value for value in values}
    odds["en"] *= _ODDS_AGAINST_ENGLISH
    best = max(odds, key=odds.__getitem__)
    if best in ("hi", "mr") and _is_nepali(text):
        return "ne"
    return best if odds[best] else None


def _is_nepali(text: str) -> bool:
    words = _DEVANAGARI_WORD.findall(text)
    nepali, other = (sum(bool(cue.fullmatch(word)) for word in words) for cue in (_NEPALI, _HINDI_OR_MARATHI))
    return nepali > other


@cache
def _detector(latin_candidates: frozenset[str] | None) -> LanguageDetector:
    """lingua loads a language's models only when a text in its script arrives, and detectors share them."""
    from lingua import Language, LanguageDetectorBuilder

    if latin_candidates is None:
        return LanguageDetectorBuilder.from_all_languages().with_low_accuracy_mode().build()
    latin = Language.all_with_latin_script()
    rare = [language for language in latin if language.iso_code_639_1.name.lower() not in latin_candidates]
    return LanguageDetectorBuilder.from_all_languages_without(*rare).build()
