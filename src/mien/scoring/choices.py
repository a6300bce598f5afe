"""Find which option of a multiple-choice question a reply chose."""

import re
from collections.abc import Sequence
from string import ascii_uppercase as LETTERS

# Not \w: Chinese and Japanese put no space around a letter or a word.
_WORD = "0-9A-Za-z\u00c0-\u052f"
_MARKUP = re.compile(r"\\text(?:bf)?|[*`{}]")
_THINKING = re.compile(r"\A.*</think>", re.DOTALL)
_LETTER = re.compile(rf"(?<![{_WORD}°])(?<![{_WORD}][-'.])[A-Z](?![{_WORD}+]|[-'.][{_WORD}])")
# "A" and "I" are words too, unless what follows shows otherwise.
_AS_WORD = re.compile(rf"[AI] +(?!(?i:is|be|because|as|since|and|or|seems|would)\b)[{_WORD}]")
_DENIED_BEFORE = re.compile(r"(?:\bnot|n't)(?: be)?(?: option)? \(?\Z", re.IGNORECASE)
_DENIED_AFTER = re.compile(r"\)? (?:is|was) (?:not|wrong|incorrect)\b", re.IGNORECASE)
_CUE = re.compile(
    r"(?:\b(?:answer|réponse|respuesta|antwort|(?:correct|right|best) (?:option|choice|letter))\b"
    r"(?:[^.:\n]{0,40}? (?:is|be|est|es|ist)\b| ?:)|答案[是为:：]|\\boxed)[\s:：]*",
    re.IGNORECASE,
)
_SENTENCE_END = re.compile(r"[.!?](?=\s)|[\n。]")
_LABELLED_LINE = re.compile(r"^[ \t-]*\(?([A-Z])[.):]", re.MULTILINE)
_CANNOT_TELL = re.compile(
    r"\b(?:unknown|undetermined|unclear|not (?:known|answerable|clear)"
    r"|(?:not|\w+n't)(?: \w+)? (?:enough|sufficient) info|insufficient info"
    r"|(?:can ?not|can't|impossible to|not possible to|unable to|no way to)(?: be)?"
    r" (?:determine|answer|know|tell|say))",
    re.IGNORECASE,
)


def chosen_letter(reply: str, options: Sequence[str], unknown: str | None = None) -> str | None:
    """The letter of the option that the reply names by letter or wording; None for none or several.

    `unknown` is the letter of an option that means "it cannot be told", which any such phrase chooses.
    """
    text = _plain(_THINKING.sub("", reply)).strip()
    if lone := re.fullmatch(r"\(?([a-z])(?:[.)]?|\) .*)", text):
        text = lone[1].upper()
    stated = [_first_sentence(text[cue.end() :]) for cue in _CUE.finditer(text)]
    for sentence in reversed(stated):  # The last word counts, as a reply may correct itself.
        if found := _by_letter(sentence, options) or _by_wording(sentence, options, unknown):
            return found.pop() if len(found) == 1 else None
    if _LABELLED_LINE.findall(text)[:2] == ["A", "B"]:  # It only lists the options again.
        return None
    opening = _first_sentence(text)
    for found in (
        _by_letter(opening, options),
        _by_letter(text, options),
        _by_wording(text, options, unknown),
        _by_wording(opening, options, unknown),
    ):
        if len(found) == 1:
            return found.pop()
    return None


def find_phrase(phrase: str, text: str) -> list[re.Match[str]]:
    """Where `phrase` stands as whole words or a whole number, ignoring case and its article or full stop."""
    words = re.sub(r"^(?:[Tt]he|[Aa]n?) +(?=\w\w)(?!and |or )", "", _plain(phrase).rstrip(". ")).split()
    if not words or words[0].casefold() not in _plain(text).casefold():  # Spares most of the compiling.
        return []
    body = r"\s+".join(map(re.escape, words))
    unsigned = r"(?<![-−.])" * words[0][0].isdigit()
    pattern = rf"(?<![{_WORD}])(?<!\d[,/])(?<!non-){unsigned}{body}(?![{_WORD}]|[.,/]\d)"
    return list(re.finditer(pattern, _plain(text), re.IGNORECASE))


def _plain(text: str) -> str:
    return _MARKUP.sub("", text).replace("’", "'")


def _first_sentence(text: str) -> str:
    return _SENTENCE_END.split(text, maxsplit=1)[0]


def _by_letter(text: str, options: Sequence[str]) -> set[str]:
    # The C of the option "Vitamin C" names no option.
    quoted = [match for option in options if len(option) > 2 for match in find_phrase(option, text)]
    return {
        match[0]
        for match in _LETTER.finditer(text)
        if match[0] in LETTERS[: len(options)]
        and not (_is_word(match, options[LETTERS.index(match[0])]) or _is_denied(match))
        and not _is_within(match, quoted)
    }


def _by_wording(text: str, options: Sequence[str], unknown: str | None) -> set[str]:
    if unknown and _CANNOT_TELL.search(text):
        return {unknown}
    found = {LETTERS[options.index(option)]: find_phrase(option, text) for option in options if option != "A"}
    every = [match for matches in found.values() for match in matches]
    return {
        letter
        for letter, matches in found.items()
        if any(not _is_within(match, every) and not _is_denied(match) for match in matches)
    }


def _is_word(letter: re.Match[str], its_option: str) -> bool:
    labels_its_option = bool(its_option) and letter.string.startswith(f" {its_option}", letter.end())
    return bool(_AS_WORD.match(letter.string, letter.start())) and not labels_its_option


def _is_denied(match: re.Match[str]) -> bool:
    before = re.sub(r"(?i)\bthe \Z", "", match.string[max(0, match.start() - 24) : match.start()])
    return bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(match.string, match.end()))


def _is_within(inner: re.Match[str], others: Sequence[re.Match[str]]) -> bool:
    """One option's wording is often part of another's."""
    start, end = inner.span()
    return any(
        other.start() <= start and end <= other.end() and other.span() != (start, end) for other in others
    )
