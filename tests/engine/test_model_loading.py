"""Whatever is wrong with a model, loading it gives a MienError that says what."""

import json
import shutil
from types import SimpleNamespace

import pytest
import torch
import transformers
from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError
from safetensors.torch import load_file, save_file
from tiny import CONTEXT, save_tiny, tiny_network, tiny_tokenizer
from workloads import with_lora

from mien.engine import hardware
from mien.engine.adapters import find_adapter
from mien.engine.loading import load
from mien.engine.request import Request
from mien.errors import MienError


@pytest.fixture(autouse=True)
def hub(monkeypatch):
    """Stands in for the hub, which raises `hub.error` for every file."""
    hub = SimpleNamespace(error=RepositoryNotFoundError, status=404)

    def download(*_, **__):
        raise hub.error(
            "Refused.", response=SimpleNamespace(status_code=hub.status, headers={}, request=None)
        )

    monkeypatch.setattr("transformers.utils.hub.hf_hub_download", download, raising=False)
    monkeypatch.setattr("huggingface_hub.HfApi.hf_hub_download", download)
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    return hub


@pytest.fixture
def folder(tiny_folder, tmp_path):
    return shutil.copytree(tiny_folder, tmp_path / "model")


def test_a_folder_loads_with_its_own_tokenizer(tiny_folder, device):
    model = load(str(tiny_folder), device=device, dtype="bfloat16")
    assert (model.device.type, model.dtype, model.context_length) == (device, torch.bfloat16, CONTEXT)
    assert (model.identity.name, model.identity.revision) == (str(tiny_folder.resolve()), None)
    assert model.generate("Why?", max_tokens=2).finish


def test_an_unknown_hub_model():
    with pytest.raises(MienError, match=r"nobody/nothing.*Check the name"):
        load("nobody/nothing")


def test_a_gated_hub_model(hub):
    hub.error, hub.status = GatedRepoError, 403
    with pytest.raises(MienError, match=r"gated.*hf auth login"):
        load("somebody/gated")


@pytest.mark.parametrize(
    "name", ["", "./no/such/folder", "~no-such-user/model", "a\0b", "x" * 5000], ids=lambda n: repr(n[:20])
)
def test_a_name_that_is_no_model(name):
    with pytest.raises(MienError, match="Cannot load"):
        load(name)


def test_a_file_in_place_of_a_folder(folder):
    with pytest.raises(MienError, match="Cannot load"):
        load(folder / "model.safetensors")


@pytest.mark.parametrize("name", ["config.json", "model.safetensors", "tokenizer.json"])
@pytest.mark.parametrize("damage", ["missing", "cut short", "[]", "{}"])
def test_a_damaged_file(folder, name, damage):
    path = folder / name
    if damage == "missing":
        path.unlink()
    else:
        path.write_bytes(path.read_bytes()[:-200] if damage == "cut short" else damage.encode())
    with pytest.raises(MienError, match="Cannot load"):
        load(folder)


def test_weights_that_lack_a_tensor(folder):
    weights = {name: value.clone() for name, value in load_file(folder / "model.safetensors").items()}
    del weights["model.norm.weight"]
    save_file(weights, folder / "model.safetensors")
    with pytest.raises(MienError, match=r"lack model\.norm\.weight"):
        load(folder)


@pytest.mark.parametrize(
    "setting", [{"model_type": "novel"}, {"intermediate_size": 50}, {"hidden_size": "wide"}], ids=str
)
def test_a_config_that_does_not_fit(folder, setting):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | setting))
    with pytest.raises(MienError, match="Cannot load"):
        load(folder)


def test_no_chat_template(tmp_path):
    with pytest.raises(MienError, match="no chat template"):
        load(save_tiny(tmp_path, template=None))


_MAMBA = {"num_key_value_heads": 2, "intermediate_size": 16, "use_mamba_kernels": False}


@pytest.mark.parametrize(
    ("architecture", "settings"),
    [
        ("jamba", {**_MAMBA, "num_experts": 1, "attn_layer_period": 2, "attn_layer_offset": 1}),
        ("mamba", {}),
        ("lfm2", {**_MAMBA, "layer_types": ["conv", "full_attention"] * 3}),
        ("bloom", {}),
        ("falcon", {"alibi": True}),
    ],
)
def test_an_unsupported_architecture(architecture, settings):
    with pytest.raises(MienError, match="cannot run"):
        load(tiny_network(architecture, **settings), tiny_tokenizer())


def test_a_config_with_no_context_length():
    config = transformers.BloomConfig(vocab_size=448, hidden_size=16, n_layer=2, n_head=2)
    with pytest.raises(MienError, match="cannot run"):
        load(transformers.BloomForCausalLM(config), tiny_tokenizer())


@pytest.mark.parametrize(
    "arguments",
    [
        pytest.param(lambda network, tokenizer: (network,), id="no tokenizer"),
        pytest.param(lambda network, tokenizer: (tokenizer, network), id="swapped"),
        pytest.param(lambda network, tokenizer: (network, "a name"), id="a name for a tokenizer"),
        pytest.param(lambda network, tokenizer: (None, tokenizer), id="no model"),
        pytest.param(lambda network, tokenizer: (torch.nn.Linear(1, 1), tokenizer), id="not transformers"),
        pytest.param(lambda network, tokenizer: (network.model, tokenizer), id="no head"),
        pytest.param(lambda network, tokenizer: (network.to("meta"), tokenizer), id="no weights"),
        pytest.param(
            lambda _, tokenizer: (tiny_network(vocab_size=100), tokenizer), id="another's tokenizer"
        ),
    ],
)
def test_objects_that_are_no_chat_model(arguments):
    with pytest.raises(MienError):
        load(*arguments(tiny_network(), tiny_tokenizer()))


def test_an_adapter_of_virtual_tokens():
    peft = pytest.importorskip("peft")
    adapted = peft.get_peft_model(
        tiny_network(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    )
    with pytest.raises(MienError, match="virtual tokens"):
        load(adapted, tiny_tokenizer())


@pytest.mark.parametrize("setting", [{"device": "cpu"}, {"dtype": "float32"}, {"revision": "main"}], ids=str)
def test_a_loaded_model_takes_no_loading_settings(setting):
    with pytest.raises(MienError, match="keeps its"):
        load(tiny_network(), tiny_tokenizer(), **setting)


@pytest.mark.parametrize(
    "setting",
    [
        *({"device": device} for device in ["tpu", "", "cuda:x", "cuda:-1", "cuda:99", "cpu:1", 0, None]),
        *({"dtype": dtype} for dtype in ["int8", "", None, ["float32"]]),
        *({"template_options": options} for options in [{"tokenize": True}, "enable_thinking"]),
    ],
    ids=str,
)
def test_a_bad_setting(tiny_folder, setting):
    with pytest.raises(MienError):
        load(tiny_folder, **setting)


def test_torchs_own_device_and_dtype_are_understood():
    cpu = torch.device("cpu")
    assert (hardware.choose_device(cpu), hardware.choose_dtype(torch.float16, cpu)) == (cpu, torch.float16)


@pytest.mark.parametrize(("capable", "expected"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bfloat16_only_if_it_has_the_instructions(monkeypatch, capable, expected):
    monkeypatch.setattr(hardware, "has_bfloat16_instructions", lambda: capable)
    assert hardware.choose_dtype("auto", torch.device("cpu")) == expected


def test_an_adapter_with_added_tokens_a_config_and_a_relative_base(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    network = transformers.AutoModelForCausalLM.from_pretrained(save_tiny("base"))
    (tokenizer := tiny_tokenizer()).add_tokens(["matey"])
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    with_lora(network).save_pretrained("adapter", save_embedding_layers=True)
    tokenizer.save_pretrained("adapter")
    network.config.save_pretrained("adapter")
    (ours,), (theirs,) = (
        model.score([Request("Why, matey?", reply="So, matey.")])
        for model in (load("adapter", dtype="float32", device="cpu"), load(network, tokenizer))
    )
    assert ours.log_probs == pytest.approx(theirs.log_probs, abs=1e-3)
    assert find_adapter("adapter", None).base == str(tmp_path.resolve() / "base")


def test_a_chat_model_that_is_listed_only_as_one_that_sees_images(tmp_path):
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_attention_heads": 2, "num_hidden_layers": 1}
    config = transformers.Mistral3Config(
        text_config=tiny_network("mistral").config,
        vision_config={**vision, "model_type": "pixtral", "image_size": 8, "patch_size": 4},
    )
    network = transformers.Mistral3ForConditionalGeneration(config).eval()
    network.save_pretrained(tmp_path)
    tiny_tokenizer().save_pretrained(tmp_path)
    model = load(tmp_path, dtype="float32", device="cpu")
    prompt = torch.tensor([model.template.render(Request("Why?").messages()).tokens])
    expected = network(input_ids=prompt).logits[0, -1].log_softmax(dim=-1)[77].item()
    assert model.score([Request("Why?", reply=[77])])[0].log_probs == pytest.approx([expected], abs=1e-3)
