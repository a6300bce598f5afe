"""Tables for a paper, in which text stays text. They need the booktabs and graphicx packages."""

from collections.abc import Iterable, Sequence
from itertools import batched

_LINES_ON_A_PAGE = 40  # What a float holds beyond its page is lost.
_ESCAPES = str.maketrans(
    {
        **{mark: f"\\{mark}" for mark in "#$%&_{}"},
        "\\": r"\textbackslash{}",
        "^": r"\textasciicircum{}",
        "~": r"\textasciitilde{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


def latex_table(title: str, columns: Sequence[str], lines: Iterable[Sequence[str]], note: str) -> str:
    """With no lines, the title and the note are a paragraph."""
    floats = "".join(
        _float(f"{title}, continued." if page else f"{title}. {note}", columns, part)
        for page, part in enumerate(batched(lines, _LINES_ON_A_PAGE, strict=False))
    )
    return floats or _as_text(f"{title}. {note}") + "\n"


def _float(caption: str, columns: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    parts = (
        r"\begin{table}[htbp]",
        r"\centering\small",
        rf"\caption{{{_as_text(caption)}}}",
        r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{'l' * len(columns)}}}",
        r"\toprule",
        _line(columns),
        r"\midrule",
        *map(_line, lines),
        r"\bottomrule",
        r"\end{tabular}}",
        r"\end{table}",
    )
    return "\n".join(parts) + "\n"


def _line(cells: Sequence[str]) -> str:
    """The braces keep an opening [ or * from being taken for an option of the line before."""
    return "{}" + " & ".join(map(_as_text, cells)) + r" \\"


def _as_text(text: str) -> str:
    return " ".join(text.split()).translate(_ESCAPES)
