"""A real vLLM with SmolLM2, beside the built-in engine. `make test-vllm` runs these."""

import os

import pytest
from small_atlas import few_scripts

import mien

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"

os.environ |= {
    "VLLM_NO_USAGE_STATS": "1",
    "VLLM_HOST_IP": "127.0.0.1",
    "GLOO_SOCKET_IFNAME": "lo",
    "VLLM_CPU_KVCACHE_SPACE": "1",
    "VLLM_CPU_OMP_THREADS_BIND": "nobind",  # Its default sets a core aside, of perhaps two.
    "VLLM_WORKER_MULTIPROC_METHOD": "spawn",
}


@pytest.fixture(scope="session")
def model():
    return mien.load(MODEL, dtype="float32")


@pytest.fixture(scope="session")
def files(model, request):
    """Kept between runs, in pytest's cache."""
    folder = request.config.cache.mkdir("vllm")
    if not (folder / "pirate.dial").exists():
        with few_scripts(), pytest.MonkeyPatch.context() as patch:
            patch.setenv("MIEN_CACHE", str(folder))
            roles, questions = mien.read_roles(["builtin"])[-6:], mien.questions("atlas")[:4]
            mien.build_atlas(model, roles, questions, max_tokens=24).save(folder / "atlas")
        few = {"calibration_questions": mien.questions("calibrate")[:10], "force": True}
        mien.fit_dial(model, "pirate", mien.questions("fit")[:40], **few).save(folder / "pirate.dial")
    return folder


@pytest.fixture(scope="session")
def settings(files):
    return {
        "dials": {"pirate": str(files / "pirate.dial")},
        "ranges": {"pirate": [-1, 2]},
        "atlas": str(files / "atlas"),
    }


@pytest.fixture(scope="session")
def built_in(model, files):
    """The built-in engine's greedy result for each conversation and its choices."""
    dial, atlas = mien.load_dial(files / "pirate.dial"), mien.load_atlas(files / "atlas")

    def edits(choices):
        parts = [part.partition("=")[2] for part in choices.split(",") if part]
        return [dial.at(float(strength), warn=False) if strength else atlas.cap() for strength in parts]

    def answer(cases, tokens):
        sampling = mien.Sampling(max_tokens=tokens, temperature=0)
        return model.generate_batch(mien.Request(c, edits=edits(e), sampling=sampling) for c, e in cases)

    return answer
