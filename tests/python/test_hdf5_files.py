"""Writing HDF5, and sharing the process with h5py."""

import os
import resource
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import ferry

h5py = pytest.importorskip("h5py")
STACK = np.random.default_rng(1).poisson(100, (9, 300, 400)).astype("u2")


@pytest.fixture
def path(tmp_path):
    ferry.save(tmp_path / "probe.h5", {})  # without libhdf5, this skips the test
    os.remove(tmp_path / "probe.h5")
    return tmp_path / "a.h5"


@pytest.mark.parametrize("compress", [None, "gzip", "gzip:1"])
def test_h5py_reads_every_type(path, compress):
    arrays = {f"types/{code}": STACK[0, :9].astype(code) for code in "?bBhHiIqQefd"}
    arrays |= {"stack": STACK, "turned": STACK.T, "é": np.array(2.5), "none": np.zeros((0, 3))}
    ferry.save(path, arrays, compress=compress)
    loaded = ferry.load(path, "cpu")
    assert sorted(loaded) == sorted(arrays)
    with h5py.File(path) as file:
        for name, array in arrays.items():
            for got in (np.asarray(file[name][()]), np.asarray(loaded[name])):
                assert (got.dtype, got.shape) == (array.dtype, array.shape), name
                assert np.array_equal(got, array), name
        assert file["stack"].compression == (compress and "gzip")
        assert file["stack"].compression_opts == {"gzip": 4, "gzip:1": 1}.get(compress)


def test_a_copy_keeps_chunks_and_axes(path):
    source = path.with_name("source.h5")
    with h5py.File(source, "w") as file:
        x = file.create_dataset("x", data=STACK, chunks=(2, 70, 400), compression="lzf")
        file["time"] = np.arange(9.0)
        file["time"].make_scale("time")
        x.dims[0].attach_scale(file["time"])
        x.dims[1].label, x.dims[2].label = "row", "column"
    names = {"x": "x", "part": "x[0]", "time": "time", "other/x": "x[:2, 1:]", "other/y": "x"}
    ferry.save(path, {name: Path(f"{source}:{what}") for name, what in names.items()})
    with h5py.File(path) as file:
        x = file["x"]
        assert np.array_equal(x, STACK)
        assert (x.chunks, x.compression) == ((2, 70, 400), "gzip")
        assert [axis[0].name for axis in x.dims] == ["/time", "/row", "/column"]
        assert h5py.h5ds.is_attached(file["part"].id, file["column"].id, 1)
        # These two differ in the length of an axis, so only the first has dimensions.
        assert [axis.label for axis in file["other/y"].dims] == ["time", "row", "column"]
    assert sorted(ferry.load(path, "cpu")) == sorted(names)


def test_xarray_agrees(path):
    xarray = pytest.importorskip("xarray")
    pytest.importorskip("netCDF4")
    days = np.arange(9).astype("M8[D]").astype("M8[ns]")
    values = np.where(STACK == 100, np.nan, STACK / 7)
    given = xarray.Dataset({"t": (("time", "y", "x"), values)}, {"time": days})
    given.attrs["title"], given["t"].attrs["units"] = "A trial", "K"
    packing = {"dtype": "i2", "scale_factor": 0.01, "add_offset": 3.0, "_FillValue": -1}
    source = path.with_name("source.nc")
    given.to_netcdf(source, encoding={"t": packing | {"zlib": True, "fletcher32": True}})
    with xarray.open_dataset(source) as wanted:
        ferry.save(path, {"t": source, "time": Path(f"{source}:time")})
        with xarray.open_dataset(path) as got:
            xarray.testing.assert_identical(got, wanted)


def test_one_array_does_not_replace_others(path):
    ferry.save(path, {"a": STACK[0]})
    ferry.save(path, {"a": STACK[1]})
    with pytest.raises(ValueError, match="holds other arrays"):
        ferry.save(path, {"b": STACK[0]})
    ferry.save(path, {"a": STACK[0], "b": STACK[1]})
    with pytest.raises(ValueError, match="holds other arrays"):
        ferry.save(path, {"a": STACK[0]})
    assert np.array_equal(ferry.load(path, "cpu")["b"], STACK[1])


@pytest.mark.parametrize("compress", [None, "gzip"])
def test_a_full_disk_leaves_the_earlier_file(path, compress, capfd):
    ferry.save(path, {"a": STACK[0]})
    before, limits = path.read_bytes(), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (500000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            ferry.save(path, {"a": STACK}, compress=compress)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert path.read_bytes() == before
    assert os.listdir(path.parent) == [path.name]
    assert capfd.readouterr() == ("", "")


@pytest.mark.parametrize("names", [["a", "a/b"], ["a//b"], ["a/"], ["."]])
def test_names_that_hdf5_cannot_keep(path, names):
    with pytest.raises(ValueError, match=r"cannot (create|name)"):
        ferry.save(path, dict.fromkeys(names, STACK[0]))
    assert not os.listdir(path.parent)


def test_beside_h5py_on_many_threads(path, capfd):
    ferry.save(path, {"a": STACK}, compress="gzip")
    with h5py.File(path) as file:

        def total(turn):
            if turn % 2:
                with pytest.raises(KeyError):
                    file["absent"]
                return file["a"][()].sum()
            with pytest.raises((LookupError, ValueError), match="no member"):
                ferry.reduce("sum", f"{path}:absent")
            return ferry.reduce("sum", f"{path}:a", device="cpu")

        with ThreadPoolExecutor(4) as pool:
            assert set(pool.map(total, range(12))) == {STACK.sum()}
    with h5py.File(path, "a") as file:
        file["a"][...] = 0
    assert ferry.reduce("sum", path, device="cpu") == 0
    assert capfd.readouterr() == ("", "")


def test_within_a_callback_of_h5py(path):
    """If the two share a libhdf5, its lock is held all the while."""
    arrays = dict.fromkeys("abcdefghijklmnopqrstuvwxyz", STACK[:2])
    ferry.save(path, arrays, compress="gzip")
    name, other = Path(f"{path}:a"), path.with_name("other.h5")

    def use(_):
        assert ferry.reduce("sum", name, threads=4) == STACK[:2].sum()
        ferry.save(other, arrays, compress="gzip", threads=4)
        ferry.save(other, ferry.load(other, "cpu", threads=4), wait=False).wait()
        assert np.array_equal(ferry.load(other, "cpu")["z"], STACK[:2])
        assert ferry.reduce("sum", name, wait=False).wait() == STACK[:2].sum()
        return [np.array(batch) for batch in ferry.batches(name, 1, shuffle=False, device="cpu")]

    with h5py.File(path) as file:
        assert np.array_equal(np.concatenate(file.visit(use)), STACK[:2])


def test_a_save_keeps_a_missing_value_and_takes_chunks(path):
    source = path.with_name("source.h5")
    with h5py.File(source, "w") as file:
        file["x"] = np.array([[1, -9, 3], [4, 5, -9]], "i2")
        file["x"].attrs["_FillValue"] = np.int16(-9)
    arrays = {"x": Path(f"{source}:x")}
    ferry.save(path, arrays, chunks=(1, 3))
    with h5py.File(path) as file:
        x = file["x"]
        assert (x.dtype, x.chunks, x[0, 1], x.attrs["_FillValue"]) == ("i2", (1, 3), -9, -9)
    ferry.save(path.with_suffix(".npz"), arrays, stored=True)
    assert np.load(path.with_suffix(".npz"))["x"][0, 1] == -9
