"""ferry.open and its slices, and outputs in the formats that have chunks and codecs."""

import multiprocessing
import os
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import pytest

import ferry

SEED = int(os.environ.get("FERRY_TEST_SEED", "1"))
TRIALS = int(os.environ.get("FERRY_TEST_TRIALS", "12"))
IMAGE = np.random.default_rng(0).integers(0, 256, (70, 45, 3), np.uint8)
KINDS = ["npy", "fortran", "raw", "deflated", "png", "tif", "zarr", "h5", "safetensors"]


def stored(kind):
    if kind == "fortran":
        np.save("in.npy", np.asfortranarray(IMAGE))
        return "in.npy"
    if kind == "deflated":
        np.savez_compressed("in.npz", other=[1], x=IMAGE)
        return "in.npz:x"
    path = ferry.copy(f"in.{kind}", IMAGE, chunks=(16, 20, 2) if kind in ("zarr", "h5") else None)
    return ferry.File(path, dtype="uint8", shape=(-1, 45, 3)) if kind == "raw" else path


def draw_index(draw, shape):
    def item(extent):
        if draw.random() < 0.15:
            return draw.randrange(-extent, extent)
        ends = (draw.choice([None, draw.randint(-extent - 1, extent + 1)]) for _ in "ab")
        part = slice(*ends, draw.choice([None, 1, 2, 5, -1, -3]))
        return part if range(extent)[part] else slice(None, None, part.step)

    items = [item(extent) for extent in shape]
    cut = draw.randint(0, len(items))
    return draw.choice([tuple(items[:cut]), (..., *items[cut:]), (None, *items)])


@pytest.mark.parametrize("kind", KINDS)
def test_slices_of_slices_are_numpys_in_every_function(kind, device):
    draw, file = random.Random(f"{SEED} {kind}"), ferry.open(stored(kind))
    for _ in range(TRIALS):
        part, want = file, IMAGE
        for _ in range(draw.randint(1, 2)):
            index = draw_index(draw, want.shape)
            part, want = part[index], np.asarray(want[index])
        assert (part.shape, part.dtype, part.nbytes) == (want.shape, want.dtype, want.nbytes), part
        on = {"device": device}
        assert np.array_equal(np.asarray(part), want), part
        assert np.array_equal(ferry.to_host(ferry.load(part, device)), want), part
        assert ferry.reduce("sum,argmax", part, **on) == {
            "sum": want.sum(),
            "argmax": want.argmax(),
        }
        assert np.array_equal(ferry.map("a ^ b", part, file[0, 0, 0], **on), want ^ IMAGE[0, 0, 0])
        assert np.array_equal(ferry.scan("sum", part, **on), want.cumsum()), part
        assert np.array_equal(ferry.histogram(part, **on)[0], np.histogram(want)[0]), part
        assert ferry.compare(part, part, **on).equal
        ferry.save("out.npz", {"x": part})
        assert np.array_equal(np.load("out.npz")["x"], want), part
        if want.ndim:
            assert np.array_equal(ferry.reduce("max", part, axis=0, **on), want.max(0)), part
            assert np.array_equal(ferry.take(part, [-1, 0], "cpu"), want[[-1, 0]]), part
            rows = list(ferry.batches(part, 9, shuffle=False, device="cpu"))
            assert np.array_equal(np.concatenate(rows), want), part


def test_paths_take_an_index_too():
    np.savez("in.npz", other=[1], x=IMAGE)
    assert np.array_equal(ferry.to_host(Path("in.npz:x[3,::-2]")), IMAGE[3, ::-2])
    assert np.array_equal(ferry.open("in.npz:x[5:]")[1], IMAGE[6])
    assert ferry.regions(ferry.open("in.npz:x")[:32], "in.npz:x[:32]").equal
    with pytest.raises(FileNotFoundError):
        ferry.open("absent.npy[3]")


def test_what_it_tells_and_refuses():
    file = ferry.open(ferry.copy("in.zarr", IMAGE, chunks=(16, 20, 2), compress="gzip"))
    assert (file.format, file.chunks, file.codec) == ("zarr", (16, 20, 2), "gzip")
    assert (len(file), file.ndim, file.size) == (70, 3, IMAGE.size)
    assert repr(file[1:3, -1]) == "<ferry.FileArray 'in.zarr[1:3,-1]', uint8, (2, 3)>"
    assert [row.shape for row in file[:2]] == [(45, 3)] * 2
    assert ferry.open(file) is file
    for index in 70, (0, 0, 0, 0), [1], True, 1.0, (..., ...):
        with pytest.raises(IndexError):
            file[index]
    with pytest.raises(TypeError, match="path"):
        ferry.open(IMAGE)
    with pytest.raises(TypeError, match="output"):
        ferry.map("a", IMAGE, out=file)


def test_bfloat16_comes_to_numpy_as_float32():
    file = ferry.open(ferry.copy("in.safetensors", np.arange(6.0), dtype="bfloat16"))[::-2]
    assert file.dtype == "bfloat16"
    assert np.asarray(file).tolist() == [5, 3, 1]


def test_missing_elements_are_nan_unless_stored():
    tifffile = pytest.importorskip("tifffile")
    tifffile.imwrite("in.tif", np.array([[1, -9], [3, 4]], "i2"), extratags=[(42113, "s", 0, "-9")])
    row = ferry.open("in.tif")[0]
    assert row.dtype == np.asarray(row).dtype == np.float32
    assert ferry.reduce("count", row) == 1
    assert ferry.to_host(row, stored=True).tolist() == [1, -9]
    assert ferry.open("in.tif", stored=True).dtype == np.int16


def test_a_pipe_is_opened_once():
    os.mkfifo("pipe")
    content = Path(stored("npy")).read_bytes()
    writer = threading.Thread(target=Path("pipe").write_bytes, args=(content,))
    writer.start()
    assert np.array_equal(ferry.open("pipe")[::-1][:9, 4], IMAGE[::-1][:9, 4])
    writer.join()


def _total(part):
    return ferry.reduce("sum", part, device="cpu")


def test_it_goes_to_other_processes():
    part = ferry.open(stored("npy"))[5:9]
    assert np.array_equal(pickle.loads(pickle.dumps(part)), IMAGE[5:9])
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        assert pool.apply(_total, (part,)) == IMAGE[5:9].sum()


@pytest.mark.parametrize("suffix", ["zarr", "zarr/", "h5", "hdf5", "npz", "safetensors"])
def test_every_function_writes_the_format(suffix, device):
    path = f"out.{suffix}"
    storage = {"chunks": (8, 9, 1), "compress": "gzip"} if suffix[0] in "zh" else {}
    storage |= {"compress": "deflate"} if suffix == "npz" else {}
    assert ferry.copy(path, IMAGE, **storage) is path
    for call, want in (
        (lambda **how: ferry.map("a ^ 1", IMAGE, **how), IMAGE ^ 1),
        (lambda **how: ferry.scan("max", IMAGE, axis=1, **how), np.maximum.accumulate(IMAGE, 1)),
        (lambda **how: ferry.reduce("min", IMAGE[None], axis=0, **how), IMAGE),
        (lambda **how: ferry.map("a", IMAGE[::-1], wait=False, **how).wait(), IMAGE[::-1]),
    ):
        assert call(out=path, device=device, **storage) is path
        file = ferry.open(path)
        assert np.array_equal(file, want)
        assert file.chunks == storage.get("chunks")
        assert (file.codec is None) == (not storage)


def test_a_copy_keeps_the_chunks_and_takes_a_name():
    ferry.copy("in.zarr", IMAGE, chunks=(7, 5, 3), zarr_version=2)
    assert Path("in.zarr/.zarray").exists()
    assert ferry.open(ferry.copy("out.h5", "in.zarr", member="pixels") + ":pixels").chunks == (
        7,
        5,
        3,
    )
    ferry.copy("shards.zarr", IMAGE, chunks=(7, 5, 3), shards=(70, 45, 3))
    assert sum(path.is_file() for path in Path("shards.zarr").rglob("*")) == 2
    outs = ferry.reduce("min,max", IMAGE, axis=2, out={"max": "max.zarr"}, chunks=(2, 2))
    assert outs["max"] == "max.zarr"
    assert ferry.open("max.zarr").chunks == (2, 2)


def test_storage_that_cannot_be_is_refused():
    for call in ferry.copy, lambda out, x, **how: ferry.map("a", x, out=out, **how):
        with pytest.raises(TypeError, match="`chunks` describes an output file"):
            call(IMAGE.copy(), IMAGE, chunks=(1, 1, 1))
        with pytest.raises(TypeError, match="extent for each axis"):
            call("out.zarr", IMAGE, chunks=8)
        with pytest.raises(ValueError, match="at least 1"):
            call("out.zarr", IMAGE, chunks=(0, 1, 1))
        with pytest.raises((ValueError, NotImplementedError)):
            call("out.npy", IMAGE, compress="zstd")
    assert not os.listdir()
