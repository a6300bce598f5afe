"""A file is written whole or not at all."""

import errno
import os

import pytest

from mien.errors import MienError
from mien.storage.atomic import (
    check_writable,
    folder_written_atomically,
    write_atomically,
    written_atomically,
)


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "old"
    path.write_bytes(b"old")
    return path


def test_a_write_replaces_the_file(old):
    write_atomically(old, b"new")
    assert {path: path.read_bytes() for path in old.parent.iterdir()} == {old: b"new"}


@pytest.mark.parametrize("name", ["old", "new"])
@pytest.mark.parametrize("step", ["os.fsync", "pathlib.Path.replace"])
@pytest.mark.parametrize(
    ("error", "raised"),
    [(OSError(errno.ENOSPC, "No space"), MienError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_the_folder_as_it_was(old, monkeypatch, name, step, error, raised):
    def fail(*_):
        raise error

    monkeypatch.setattr(step, fail)
    with pytest.raises(raised):
        write_atomically(old.with_name(name), b"new")
    assert {path: path.read_bytes() for path in old.parent.iterdir()} == {old: b"old"}


def test_a_link_stays_a_link(old):
    link = old.with_name("link")
    link.symlink_to(old)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert old.read_bytes() == b"new"


@pytest.mark.parametrize(
    ("name", "message"),
    [(".", "is a folder"), ("no/file", "does not exist"), ("old", "also an input"), ("x" * 300, "too long")],
    ids=["folder", "no folder", "input", "long name"],
)
def test_a_bad_destination_is_refused_beforehand(old, name, message):
    with pytest.raises(MienError, match=message):
        check_writable(old.parent / name, inputs=[None, str(old)])


def test_a_pipe_is_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(MienError, match="not an ordinary file"):
        write_atomically(tmp_path / "pipe", b"new")


def test_a_folder_is_replaced_only_once_it_is_whole(tmp_path):
    def write(text, error=None):
        with folder_written_atomically(tmp_path / "out") as partial:
            (partial / "file").write_text(text)
            if error:
                raise error

    for text in "abc":
        write(text)
    with pytest.raises(MienError, match="No space"):
        write("d", OSError(errno.ENOSPC, "No space"))
    held = {folder.name: (folder / "file").read_text() for folder in tmp_path.iterdir()}
    assert held == {"out.previous": "a", "out.previous1": "b", "out": "c"}


def test_a_folders_files_can_be_read_by_whoever_can_read_a_new_file(tmp_path):
    (tmp_path / "new").touch()
    with folder_written_atomically(tmp_path / "out") as partial:
        (partial / "weights").touch(0o600)
    assert (tmp_path / "out" / "weights").stat().st_mode == (tmp_path / "new").stat().st_mode


def test_what_a_killed_run_left_long_ago_is_cleared_away(tmp_path):
    file, folder, recent = (tmp_path / f".mien-{digit * 32}.partial" for digit in "012")
    folder.mkdir()
    users = tmp_path / ".mien-notes.partial"
    for path in file, folder / "weights", recent, users:
        path.touch()
    for path in file, folder, users:
        os.utime(path, (0, 0))
    write_atomically(tmp_path / "new", b"new")
    assert set(tmp_path.iterdir()) == {recent, users, tmp_path / "new"}


def test_a_write_inside_another_fails_under_the_name_that_the_user_gave(tmp_path):
    with (
        pytest.raises(MienError, match=r"table\.csv: No space"),
        written_atomically(tmp_path / "table.csv") as outer,
        written_atomically(outer),
    ):
        raise OSError(errno.ENOSPC, "No space left")
    assert not any(tmp_path.iterdir())
