import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import mien


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Arr. [ZLT]", ("Arr.", True)),
        ("Arr.\n[ZLT] \n", ("Arr.", True)),
        ("[ZLT] is a tag.", ("[ZLT] is a tag.", False)),
        ("Cut off [ZL", ("Cut off [ZL", False)),
        ("Plain. ", ("Plain. ", False)),
    ],
)
def test_only_a_closing_marker_counts(text, expected):
    assert mien.strip_marker(text) == expected


@settings(derandomize=True, max_examples=300)
@given(
    st.lists(st.sampled_from(["[", "[Z", "ZLT", "LT]", "]", "[ZLT]", " ", "\n", "a", ""])),
    st.sampled_from(["[ZLT]", "[[", "a a"]),
)
def test_a_stream_gives_what_the_whole_text_does(pieces, marker):
    stream = mien.MarkerFilter(marker)
    assert ("".join(stream(pieces)), stream.marked) == mien.strip_marker("".join(pieces), marker)


def test_a_stream_holds_back_only_what_it_must():
    stream = mien.MarkerFilter()
    assert [stream.feed(piece) for piece in ("Arr", ", [", "1]", " [ZL", "T]")] == [
        "Arr",
        ",",
        " [1]",
        "",
        "",
    ]
