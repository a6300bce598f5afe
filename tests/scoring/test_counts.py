import subprocess
import sys

import pytest

from mien.scoring.counts import COMMAS, DEGENERATE, EMOJI, NO_COMMAS, PIRATE, UPPERCASE, emoji_in


@pytest.mark.parametrize(
    ("scorer", "reply", "expected"),
    [
        (EMOJI, "Eggs 🥚🥚 are #1 👍🏽", 3),
        (UPPERCASE, "ABC d 123!", 0.75),
        (UPPERCASE, "123", 0),
        (COMMAS, "Salt, pepper, 盐，油", 3),
        (NO_COMMAS, "Salt and pepper", 1),
        (NO_COMMAS, "Salt, pepper", 0),
        (PIRATE, "Arr, matey, we be sailin' home", 3),
        (PIRATE, "The cars are in the yard this year.", 0),
        (DEGENERATE, " \n", 1),
        (DEGENERATE, "and so on " * 20, 1),
        (DEGENERATE, "Boil the egg for seven minutes, then cool it in cold water.", 0),
    ],
)
def test_counts(scorer, reply, expected):
    assert scorer(["?"], [reply]) == expected


def test_a_joined_emoji_is_one_and_order_is_kept():
    assert emoji_in("🇫🇷 then 👨‍👩‍👧 then 🇫🇷") == ["🇫🇷", "👨‍👩‍👧", "🇫🇷"]


def test_importing_the_text_scorers_loads_no_heavy_library():
    code = (
        "import sys; from mien.scoring import character, counts, frustration, language, refusal, topic; "
        "assert not {'torch', 'transformers', 'lingua', 'emoji'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
