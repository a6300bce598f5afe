"""Finding an SAE in a folder or on the hub, and recognising it again."""

import hashlib
import shutil
import subprocess
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from huggingface_hub.utils import httpx  # Whichever client this version of it uses
from huggingface_hub.utils._http import default_client_factory
from sae_files import FIXTURES, GEMMA, HIDDEN, SAELENS, SPARSIFY, altered, refusal

from mien.sae.loading import load_sae
from mien.sae.source import SaeSource

COMMIT = "0123456789" * 4


class MockHub:
    """Serves a folder as owner/repo to the real hub client, with no network."""

    def __init__(self, folder):
        self.folder, self.downloads, self.fault = folder, [], None

    def __call__(self, request):
        if isinstance(self.fault, Exception):
            raise self.fault
        parts = request.url.path.removeprefix("/api/models").split("/")[1:]
        if self.fault or parts[:2] != ["owner", "repo"]:
            return self.missing(self.fault or "RepoNotFound")
        action, revision, path = parts[2], parts[3], self.folder.joinpath(*parts[4:])
        if revision not in ("main", COMMIT):
            return self.missing("RevisionNotFound")
        if not path.exists():
            return self.missing("EntryNotFound")
        if action == "tree":
            names = [file.relative_to(self.folder).as_posix() for file in path.rglob("*") if file.is_file()]
            entries = [{"type": "file", "path": name, "size": 1, "oid": "0"} for name in names]
            return httpx.Response(200, json=entries)
        if request.method == "GET":
            self.downloads.append("/".join(parts[4:]))
        tag = hashlib.sha256(str(path).encode()).hexdigest()
        return httpx.Response(200, headers={"x-repo-commit": COMMIT, "etag": tag}, content=path.read_bytes())

    def missing(self, code):
        return httpx.Response(404, headers={"x-error-code": code, "x-repo-commit": COMMIT})


@pytest.fixture
def hub(tmp_path, monkeypatch):
    mock = MockHub(tmp_path / "repo")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path / "hub-cache"))
    huggingface_hub.set_client_factory(lambda: httpx.Client(transport=httpx.MockTransport(mock)))
    yield mock
    huggingface_hub.set_client_factory(default_client_factory)


def sparsify_run(folder, modules=("layers.2", "layers.3", "layers.3.mlp", "layers.10", "layers.11")):
    for module in modules:
        altered(SPARSIFY, folder / module)
    (folder / "config.json").write_text('{"model": "owner/model"}')
    return folder


def test_a_source_needs_no_torch():
    script = "import sys, mien.sae.source, mien.sae.neuronpedia; sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_source_finds_the_sae_again(monkeypatch):
    monkeypatch.chdir(FIXTURES)
    source = load_sae(SAELENS).source
    assert (Path(source.name), source.revision) == ((FIXTURES / SAELENS).resolve(), None)
    assert (source.format, source.neuronpedia_id) == ("saelens", "tiny/3-res")
    assert load_sae(source.name).source == SaeSource.model_validate_json(source.model_dump_json())


def test_the_fingerprint_follows_the_content_and_not_the_place(tmp_path):
    original = load_sae(FIXTURES / SPARSIFY).source.fingerprint
    assert load_sae(altered(SPARSIFY, tmp_path / "copy/layers.3")).source.fingerprint == original
    file = altered(SPARSIFY, tmp_path / "bit/layers.3") / "sae.safetensors"
    content = bytearray(file.read_bytes())
    content[-4000] ^= 1
    file.write_bytes(content)
    others = (
        file.parent,
        altered(SPARSIFY, tmp_path / "layers.3", k=5),
        altered(SPARSIFY, tmp_path / "layers.4"),
    )
    assert original not in [load_sae(folder).source.fingerprint for folder in others]


def test_a_layer_picks_one_of_several(tmp_path):
    sparsify_run(tmp_path)
    assert Path(load_sae(tmp_path, layer=3).source.name).name == "layers.3"
    choices = "layers.2, layers.3, layers.3.mlp, layers.10 and others"
    assert f"5 SAEs. Give a layer, or name one of its folders: {choices}" in refusal(tmp_path)
    assert f"layer 1 is not among {choices}" in refusal(tmp_path, layer=1)
    assert "layer 2, not layer 3" in refusal(tmp_path / "layers.2", layer=3)


def test_the_layer_comes_from_the_config_and_not_the_name(tmp_path):
    for block in 3, 4:
        hook = f"blocks.{block}.hook_resid_pre"
        altered(SAELENS, tmp_path / hook, metadata={"hook_name": hook})
    altered(SAELENS, tmp_path / "best", metadata={"hook_name": "blocks.9.hook_resid_post"})
    assert Path(load_sae(tmp_path, layer=3).source.name).name == "blocks.4.hook_resid_pre"
    assert Path(load_sae(tmp_path, layer=9).source.name).name == "best"


def test_a_layer_with_several_saes_or_only_a_refused_one(tmp_path):
    assert "several SAEs at layer 3. Name one of their folders: resid_post/" in refusal(
        FIXTURES / "gemma", layer=3
    )
    assert "an MLP's output" in refusal(sparsify_run(tmp_path, ["layers.2.mlp", "layers.3.mlp"]), layer=3)


def test_a_folders_own_sae_comes_before_those_inside_it(tmp_path):
    folder = altered(SAELENS, tmp_path / "sae")
    altered(SAELENS, folder / "checkpoint")
    assert Path(load_sae(folder).source.name) == folder.resolve()
    shutil.copy(FIXTURES / GEMMA / "params.safetensors", folder)
    assert "holds both" in refusal(folder)


def test_only_the_chosen_weights_are_downloaded(hub):
    sparsify_run(hub.folder)
    sae = load_sae("owner/repo", layer=10)
    expected = {"config.json", "layers.10/cfg.json", "layers.11/cfg.json", "layers.10/sae.safetensors"}
    assert set(hub.downloads) == expected
    assert (sae.source.name, sae.source.revision) == ("owner/repo/layers.10", COMMIT)
    assert sae.source.model_name == "owner/model"
    assert load_sae(sae.source.name, revision=sae.source.revision).source == sae.source


@pytest.mark.parametrize(("case", "inside"), [(GEMMA, "/a/b"), (SAELENS, ""), (SPARSIFY, "/layers.3")])
def test_the_hub_gives_what_a_folder_gives_even_offline(case, inside, hub):
    local = load_sae(altered(case, hub.folder / inside.lstrip("/")))
    sae = load_sae(f"owner/repo{inside}")
    assert torch.equal(sae.encode(HIDDEN), local.encode(HIDDEN))
    assert (sae.source.fingerprint, sae.source.revision) == (local.source.fingerprint, COMMIT)
    hub.fault = RuntimeError("The network is down.")
    for revision in None, COMMIT:
        assert load_sae(sae.source.name, revision=revision).source == sae.source
    assert "The network is down" in refusal("owner/repo/other")


def test_a_refused_sae_is_not_downloaded(hub):
    altered(SAELENS, hub.folder / "sae", metadata={"hook_name": "blocks.3.hook_attn_out"})
    assert "in attention" in refusal("owner/repo/sae")
    assert hub.downloads == ["sae/cfg.json"]


def test_faults_of_the_hub(hub):
    altered(SAELENS, hub.folder)
    assert "no repository on the hub" in refusal("owner/other")
    assert "no repository on the hub" in refusal("not a/name")
    assert "no such folder" in refusal("owner/repo/other")
    assert "no such revision" in refusal("owner/repo", revision="other")
    hub.fault = "GatedRepo"
    assert "hf auth login" in refusal("owner/repo")
