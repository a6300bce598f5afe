"""The SAEs that `make_fixtures.py` wrote, and altered copies of them."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load, load_file, save

from mien.errors import MienError
from mien.sae.loading import load_sae

FIXTURES = Path(__file__).parents[1] / "fixtures" / "sae"
EXPECTED = load_file(FIXTURES / "expected.safetensors")
HIDDEN = EXPECTED["hidden"]
CASES = sorted(key.removesuffix(":features") for key in EXPECTED if key.endswith(":features"))

SAELENS = "saelens/standard"
SPARSIFY = "sparsify/topk/layers.3"
GEMMA = "gemma/resid_post/layer_3_width_40_l0_small"


def altered(case, folder, weights=None, **settings):
    """A copy of `case` at `folder`. A dictionary is merged into its setting, and `...` removes an entry."""
    shutil.copytree(FIXTURES / case, folder)
    (config_path,), (weights_path,) = folder.glob("*.json"), folder.glob("*.safetensors")
    if settings:
        config_path.write_text(json.dumps(_merged(json.loads(config_path.read_text()), settings)))
    if weights:
        weights_path.write_bytes(save(_merged(load(weights_path.read_bytes()), weights)))
    return folder


def _merged(old, changes):
    new = old | changes
    new |= {key: _merged(old.get(key, {}), part) for key, part in changes.items() if isinstance(part, dict)}
    return {key: value for key, value in new.items() if value is not ...}


def refusal(source, **options):
    """The error's one line, without the source's own name, which may hold any word."""
    with pytest.raises(MienError) as caught:
        load_sae(source, **options)
    assert "\n" not in str(caught.value)
    return str(caught.value).partition(": ")[2]
