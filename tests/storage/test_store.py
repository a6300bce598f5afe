import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from mien.errors import MienError
from mien.storage.store import Store, cache_folder, content_key

WRITER = """
import os, sys
from pathlib import Path
from mien.storage.store import Store

class KilledHalfWay(dict):
    def items(self):
        yield from ((f"lost{index}", bytes(100_000)) for index in range(50))
        os._exit(9)

store = Store(Path(sys.argv[1]))
for index in range(20):
    store.put_many({f"{sys.argv[2]}{index}": b"kept"})
store.put_many(KilledHalfWay())
"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "new folder" / "store.sqlite"


def test_values_outlive_the_store_and_absent_keys_are_left_out(path):
    values = {str(index): bytes([index % 256]) * (index % 3) for index in range(1200)}
    with Store(path) as store:
        store.put_many(values)
        store.put_many({"7": b"too late"})
    with Store(path) as store:
        assert store.get_many(iter(["absent", *values])) == values
        assert store.get_many([]) == {}


def test_threads_share_a_store(path):
    def write_and_read(key):
        store.put_many({key: key.encode()})
        return store.get_many([key])[key].decode()

    keys = [str(index) for index in range(40)]
    with Store(path) as store, ThreadPoolExecutor(8) as pool:
        assert list(pool.map(write_and_read, keys)) == keys


def test_two_processes_killed_in_a_write_keep_all_that_they_finished(path):
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, path, name]) for name in "ab"]
    assert [writer.wait() for writer in writers] == [9, 9]
    finished = {f"{name}{index}": b"kept" for name in "ab" for index in range(20)}
    with Store(path) as store:
        assert store.get_many([*finished, "lost0"]) == finished


def test_a_full_disk_is_named_and_loses_nothing_earlier(path):
    with Store(path) as store:
        store.put_many({"old": b"1"})
        store._database.execute("PRAGMA max_page_count = 8")
        with pytest.raises(MienError, match="disk is full"):
            store.put_many({"small": b"2", "large": bytes(1_000_000)})
        assert store.get_many(["old", "small", "large"]) == {"old": b"1"}


@pytest.mark.parametrize("intact_bytes", [0, 4096])
def test_a_damaged_file_is_named(path, intact_bytes):
    with Store(path) as store:
        store.put_many({"key": bytes(20_000)})
    content = path.read_bytes()
    path.write_bytes(content[:intact_bytes].ljust(len(content), b"\xff"))
    with pytest.raises(MienError, match=r"store\.sqlite is damaged"), Store(path) as store:
        store.get_many(["key"])


def test_an_impossible_place_is_named(tmp_path):
    (tmp_path / "file").touch()
    for place in tmp_path, tmp_path / "file" / "store.sqlite":
        with pytest.raises(MienError, match="Cannot use"):
            Store(place)


def test_keys_follow_content_alone():
    assert content_key({"a": 1, "b": (2, "\ud800")}) == content_key({"b": [2, "\ud800"], "a": 1})
    assert (
        len({content_key("a", "b"), content_key("ab"), content_key(["a", "b"]), content_key("b", "a")}) == 4
    )


def test_the_cache_folder_follows_the_environment(monkeypatch, tmp_path):
    monkeypatch.setenv("MIEN_CACHE", str(tmp_path / "named"))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    assert cache_folder() == tmp_path / "named"
    monkeypatch.delenv("MIEN_CACHE")
    assert cache_folder() == tmp_path / "mien"
