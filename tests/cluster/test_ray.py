"""A real Ray cluster on loopback: a head with no cores, and two nodes with one each."""

import secrets
import shutil
import threading
from itertools import islice

import numpy as np
import psutil
import pytest
from small_atlas import OPTIONS, QUESTIONS, ROLES, few_scripts, random_sae

import mien
from mien.studies.options import SIZES, Size

REQUESTS = [mien.Request(f"Count to {n}.", sampling=mien.Sampling(max_tokens=8 + 4 * n)) for n in range(40)]


@pytest.fixture(scope="module")
def cluster():
    small = {"object_store_memory": 2**27}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        patch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")  # Read on import; it keeps Ray on loopback.
        patch.setenv("RAY_AUTH_TOKEN", secrets.token_hex())
        patch.setenv("RAY_worker_niceness", "0")  # Or the other tests would starve the workers.
        import ray
        from ray.cluster_utils import Cluster

        started = Cluster(
            initialize_head=True, head_node_args={"num_cpus": 0, "include_dashboard": False, **small}
        )
        for _ in range(2):
            started.add_node(num_cpus=1, **small)
        started.wait_for_nodes()
        yield started
    ray.shutdown()
    started.shutdown()


@pytest.fixture(scope="module")
def here(tiny_folder):
    return mien.load(tiny_folder, dtype="float32", device="cpu")


@pytest.fixture(scope="module")
def there(cluster, tiny_folder, tmp_path_factory):
    """Its folder is gone, so a worker that loads it again cannot be reading this disk."""
    folder = shutil.copytree(tiny_folder, tmp_path_factory.mktemp("own") / tiny_folder.name)
    model = mien.load(folder, dtype="float32", device="cpu", ray=cluster.address)
    shutil.rmtree(folder)
    return model


def workers():
    return [p for p in psutil.Process().children(recursive=True) if p.name().startswith("ray::Worker")]


def test_more_workers_than_cores_are_refused(cluster, tiny_folder):
    with pytest.raises(mien.MienError, match="the cluster has 2"):
        mien.load(tiny_folder, device="cpu", ray=cluster.address, ray_workers=3)


def test_an_atlas_and_an_audit_equal_those_of_one_process(here, there, tmp_path):
    sae = random_sae(tmp_path / "sae")
    with few_scripts():
        ours, theirs = (mien.build_atlas(m, ROLES, QUESTIONS, sae=sae, **OPTIONS) for m in (here, there))
    assert ours.replies == theirs.replies
    for name in "profiles", "feature_means", "cap_percentiles":
        np.testing.assert_allclose(theirs.arrays[name], ours.arrays[name], atol=1e-4)
    chats = [[{"role": "user", "content": q}, {"role": "assistant", "content": q}] for q in QUESTIONS]
    expected, found = (
        [result.turns[0].assistantness for result in mien.measure_drift(m, ours, chats)]
        for m in (here, there)
    )
    assert found == pytest.approx(expected, abs=1e-3)


@pytest.mark.filterwarnings("ignore::mien.errors.MienWarning")
def test_a_study_equals_that_of_one_process(here, there, tmp_path, monkeypatch):
    monkeypatch.setitem(SIZES, "quick", Size(80, 10, 4, 6, 1, (0, 1, 2), (1, 2, 4), (40, 80)))
    monkeypatch.setattr("mien.scoring.topic.embed", lambda texts: np.array([[len(t), 9.0] for t in texts]))
    monkeypatch.setattr("mien.scoring.topic._pool", mien.scoring.topic._pool.__wrapped__)
    for name, model in ("here", here), ("there", there):
        mien.run_study(model, "curves", tmp_path / name, persona=["pirate"])
    expected, found = ((tmp_path / name / "replies.jsonl").read_text() for name in ("here", "there"))
    assert found == expected


def test_a_workers_error_arrives_as_it_was_raised(there):
    def refuse(_):
        raise mien.MienError("Not this one.")

    with pytest.raises(mien.MienError, match=r"^Not this one\.$"):
        there.read([mien.Request("?", taps=[mien.Tap([1], transform=refuse)])])
    with pytest.raises(mien.MienError, match="cannot be pickled"):
        there.read([mien.Request("?", taps=[mien.Tap([1], transform=threading.Lock().acquire)])])
    with pytest.raises(mien.MienError, match="batches only"):
        there.stream("?")


@pytest.mark.parametrize("lost", ["worker", "node"])
def test_a_death_midway_loses_nothing_and_repeats_nothing(cluster, here, there, lost):
    results = there.as_completed("generate", REQUESTS)
    found = list(islice(results, 3))
    if lost == "worker":
        assert len(workers()) == 2
        for worker in workers():
            worker.kill()
    else:
        cluster.remove_node(next(iter(cluster.worker_nodes)), allow_graceful=False)
    found += results
    assert sorted(index for index, _ in found) == list(range(len(REQUESTS)))
    assert [r.tokens for _, r in sorted(found)] == [r.tokens for r in here.generate_batch(REQUESTS)]
