"""Find and strip the marker, in a text and in a stream. Only one that ends the reply counts."""

from collections.abc import Iterable, Iterator

MARKER = "[ZLT]"


def strip_marker(text: str, marker: str = MARKER) -> tuple[str, bool]:
    """The reply without its marker, and whether it had one."""
    trimmed = text.rstrip()
    return (trimmed.removesuffix(marker).rstrip(), True) if trimmed.endswith(marker) else (text, False)


class MarkerFilter:
    """Passes a stream's text on, holding back only what may yet turn out to be the closing marker."""

    def __init__(self, marker: str = MARKER) -> None:
        self._marker, self._held = marker, ""
        self.marked = False
        """Known once the stream has ended."""

    def __call__(self, pieces: Iterable[str]) -> Iterator[str]:
        yield from filter(None, map(self.feed, pieces))
        yield from filter(None, [self.finish()])

    def feed(self, piece: str) -> str:
        text = self._held + piece
        safe, whole = strip_marker(text, self._marker)
        if not whole:
            begun = max(size for size in range(len(self._marker)) if text.endswith(self._marker[:size]))
            safe = text[: len(text) - begun].rstrip()
        self._held = text[len(safe) :]
        return safe

    def finish(self) -> str:
        rest, self.marked = strip_marker(self._held, self._marker)
        self._held = ""
        return rest
