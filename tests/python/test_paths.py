"""Files as inputs and outputs."""

import ctypes
import json
import os
import pathlib
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferry

X = np.arange(24, dtype="int32").reshape(2, 3, 4)


def write_safetensors(path, members):
    """Each member is its type, its shape and its bytes."""
    header, data = {}, b""
    for name, (dtype, shape, content) in members.items():
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": shape, "data_offsets": offsets}
        data += content
    text = json.dumps(header).encode()
    pathlib.Path(path).write_bytes(struct.pack("<Q", len(text)) + text + data)


@pytest.mark.parametrize("order", "CF")
def test_a_path_stands_for_its_array(device, order):
    np.save("x.npy", np.array(X, order=order))
    assert ferry.reduce("sum", pathlib.Path("x.npy"), device="cpu") == X.sum()
    there = ferry.load("x.npy", device)
    assert_array_equal(ferry.to_host(there), X)
    for other in "CF":
        assert_array_equal(ferry.copy(np.zeros_like(X, order=other), "x.npy"), X)
    assert ferry.copy("y.npy", there) == "y.npy"
    assert_array_equal(np.load("y.npy"), X)
    ferry.copy("y.raw", there)
    assert_array_equal(np.fromfile("y.raw", "int32"), X.ravel())


def test_a_raw_file_is_described():
    pathlib.Path("x.bin").write_bytes(b"skip" + X.astype(">i4").tobytes())
    raw = ferry.File("x.bin", dtype=np.dtype(">i4"), shape=(-1, 3, 4), offset=4)
    assert_array_equal(ferry.reduce("max", raw, axis=0), X.max(0))
    with pytest.raises(ferry.FormatError):
        ferry.reduce("sum", "x.bin")
    with pytest.raises(ValueError, match="dtype"):
        ferry.reduce("sum", ferry.File("x.bin", shape=(25,)))


def test_an_image_stays_one_on_a_device(device):
    picture = (X[..., :3] * 9).astype("uint8")
    ferry.copy("a.pnm", picture)
    assert_array_equal(ferry.load("a.pnm", "cpu"), picture)
    picture[1, 2] += 1
    got = ferry.compare(ferry.to_device("a.pnm", device), picture, device="cpu")
    assert (got.differing, got.sad, got.first) == (1, 3, (1, 2))


def test_a_failed_job_leaves_no_file():
    with pytest.raises(OverflowError):
        ferry.map("a", X * 100, dtype="uint8", out="x.npy")
    with pytest.raises(ValueError, match=r"\.npy"):
        ferry.copy("x.csv", X)
    assert not os.listdir()


def test_a_missing_file_is_reported_as_python_does():
    for call in ferry.to_host, lambda path: ferry.load(path, "cpu"):
        with pytest.raises(FileNotFoundError, match="absent"):
            call("absent.npy")
    with pytest.raises(OSError, match="nowhere"):
        ferry.copy("nowhere/x.npy", X)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_an_archive_is_loaded_whole_or_by_member(device, save):
    members = {"c": X, "f/1": np.asfortranarray(X / 2), "big": X.astype(">i4"), "none": X[:0]}
    save("x.npz", **members)
    loaded = ferry.load("x.npz", device)
    assert list(loaded) == list(members)
    assert {type(each) for each in loaded.values()} == {
        np.ndarray if device == "cpu" else ferry.Array
    }
    while loaded:
        name, member = loaded.popitem()
        assert_array_equal(ferry.to_host(member), members[name])
    assert_array_equal(ferry.to_host(ferry.load("x.npz:f/1", device)), X / 2)
    assert ferry.reduce("sum", "x.npz:c", device="cpu") == X.sum()


def test_a_model_file_keeps_its_types(device):
    write_safetensors(
        "m.safetensors",
        {
            "flag": ("BOOL", [3], b"\1\0\1"),
            "half": ("BF16", [2], struct.pack("<2H", 0x3F80, 0x4020)),
            "tiny": ("F8_E4M3", [2, 3], bytes(range(6))),
            "whole": ("I32", [2, 3, 4], X.tobytes()),
            "odd": ("F6_E2M3", [1, 8], bytes(range(6))),
        },
    )
    with pytest.warns(RuntimeWarning, match="F6_E2M3"):
        loaded = ferry.load("m.safetensors", device)
    assert [each.dtype for each in loaded.values()] == [
        "bool",
        "bfloat16",
        "float8_e4m3fn",
        "int32",
        "uint8",
    ]
    assert ferry.reduce("sum", loaded["half"], device="cpu") == 3.5
    assert ferry.to_host(loaded["odd"]).tolist() == [list(range(6))]
    assert_array_equal(ferry.to_host(loaded["whole"]), X)


def test_float8_is_moved_and_never_computed_on(device):
    write_safetensors("m.safetensors", {"w": ("F8_E5M2", [2, 3], bytes(range(6)))})
    for loaded in ferry.load("m.safetensors", device)["w"], ferry.load("m.safetensors:w", device):
        assert (loaded.dtype, loaded.shape, loaded.nbytes) == ("float8_e5m2", (2, 3), 6)
        back = ferry.to_host(ferry.to_device(loaded, device))
        assert (back.dtype, back.device) == ("float8_e5m2", "cpu")
        assert ctypes.string_at(back._view().pointer, 6) == bytes(range(6))
        for call in (
            lambda x: ferry.reduce("sum", x),
            lambda x: ferry.map("a", X[0, :2, :3], out=x),
            lambda x: ferry.compare(x, x),
            lambda x: ferry.copy(np.zeros((2, 3), "uint8"), x),
            lambda x: ferry.copy("x.npy", x),
            np.asarray,
        ):
            with pytest.raises(TypeError, match="float8_e5m2"):
                call(loaded)


def test_an_array_gets_a_files_missing_elements_as_nan(device):
    tifffile = pytest.importorskip("tifffile")
    for dtype, real in ("int16", "float32"), ("int32", "float64"), ("float32", "float32"):
        values, want = np.array([[1, -9, 3]], dtype), np.array([[1, np.nan, 3]], real)
        tifffile.imwrite("x.tif", values, extratags=[(42113, "s", 0, "-9", True)])
        for stored, expected in (False, want), (True, values):
            for got in (
                ferry.load("x.tif", device, stored=stored),
                ferry.to_device("x.tif", device, stored=stored),
                ferry.to_host(ferry.File("x.tif"), stored=stored),
                ferry.copy(np.empty_like(expected), "x.tif", stored=stored),
            ):
                assert_array_equal(ferry.to_host(got), expected, strict=True)
        assert ferry.reduce("sum", "x.tif", stored=True, device="cpu") == -5
        assert ferry.map("a", "x.tif", stored=True, device="cpu").tolist() == [[1, -9, 3]]
        assert ferry.scan("min", "x.tif", stored=True, device="cpu").tolist() == [1, -9, -9]
    with pytest.raises(TypeError, match="missing"):
        ferry.copy(np.empty((1, 3), "int16"), "x.tif")


def test_an_image_keeps_its_peak_unless_a_type_is_chosen():
    with open("x.pnm", "wb") as file:
        file.write(b"P5 1 1 4095\n\x0f\xff")
    ferry.copy("same.pnm", "x.pnm")
    ferry.copy("round.pnm", ferry.to_device("x.pnm", "cpu"))
    ferry.map("a*16", "x.pnm", dtype="uint16", out="wide.pnm")
    for name, peak in ("same", b"4095"), ("round", b"4095"), ("wide", b"65535"):
        with open(f"{name}.pnm", "rb") as file:
            assert file.read().split()[3] == peak


def test_a_damaged_archive_says_so():
    write_safetensors("m.safetensors", {"whole": ("I32", [2, 3, 4], X.tobytes())})
    os.truncate("m.safetensors", os.path.getsize("m.safetensors") - 1)
    with pytest.raises(ferry.FormatError, match="truncated"):
        ferry.load("m.safetensors", "cpu")
