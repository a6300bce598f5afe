"""A stored file reads back as it was written, or is refused in one line that names it."""

from dataclasses import replace

import numpy as np
import pytest
import safetensors.numpy
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays
from pydantic import BaseModel

from mien.errors import MienError
from mien.storage.archive import Format


class Note(BaseModel):
    text: str


class Count(BaseModel):
    count: int


FORMAT, RECORD = Format("dial", 1, Note), Note(text="Arr 🦜")
MATRIX = np.arange(6, dtype=np.float32).reshape(2, 3).T  # Not contiguous


@pytest.fixture
def path(tmp_path):
    path = tmp_path / "pirate.dial"
    FORMAT.write(path, RECORD, {"matrix": MATRIX})
    return path


def assert_refused(path, message):
    with pytest.raises(MienError, match=message) as raised:
        FORMAT.read(path)
    assert str(path) in str(raised.value)
    assert "\n" not in str(raised.value)


def test_a_round_trip(path):
    record, arrays = FORMAT.read(path)
    assert record == RECORD
    np.testing.assert_array_equal(arrays["matrix"], MATRIX, strict=True)


DTYPES = st.sampled_from(["float32", "float16", "int64", "int32", "uint8", "bool"])
ARRAYS = st.dictionaries(st.text("ab.1é ", min_size=1), arrays(DTYPES, array_shapes(min_side=0)), max_size=4)


@seed(0)
@settings(max_examples=60, deadline=None, database=None)
@given(st.text(), ARRAYS)
def test_any_record_and_arrays_come_back_bit_for_bit(tmp_path_factory, text, stored):
    def bits(named):
        return {name: (array.dtype, array.shape, array.tobytes()) for name, array in named.items()}

    FORMAT.write(path := tmp_path_factory.getbasetemp() / "any.dial", Note(text=text), stored)
    record, read = FORMAT.read(path)
    assert (record.text, bits(read)) == (text, bits(stored))


def test_a_file_cut_short_anywhere(path):
    content = path.read_bytes()
    for length in range(len(content)):
        path.write_bytes(content[:length])
        assert_refused(path, "damaged")


def test_a_bit_flipped_anywhere(path):
    content = path.read_bytes()
    for index, byte in enumerate(content):
        path.write_bytes(content[:index] + bytes([byte ^ 1]) + content[index + 1 :])
        assert_refused(path, "damaged|format")


@pytest.mark.parametrize(
    "content",
    [b"Dear diary", b'{"layers": [1]}', b"PK\x03\x04" + bytes(99), safetensors.numpy.save({"w": np.ones(2)})],
    ids=["text", "json", "zip", "weights"],
)
def test_a_foreign_file(path, content):
    path.write_bytes(content)
    assert_refused(path, "not a Mien dial")


@pytest.mark.parametrize(
    ("writer", "record", "message"),
    [
        (replace(FORMAT, name="atlas"), RECORD, "another format"),
        (replace(FORMAT, version=2), Count(count=1), "Upgrade Mien"),
        (FORMAT, Count(count=1), "record is incomplete"),
    ],
)
def test_another_kind_version_or_record(path, writer, record, message):
    writer.write(path, record, {})
    assert_refused(path, message)


@pytest.mark.parametrize("name", ["missing", ".", "x" * 300], ids=["missing", "folder", "long name"])
def test_no_file(tmp_path, name):
    assert_refused(tmp_path / name, "no dial file|Cannot read")
