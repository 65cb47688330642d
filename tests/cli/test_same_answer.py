"""How a job runs never changes a digit of its result.

Each new type, set of statistics and byte order costs a compile on a device, so these tests reuse a
few of them."""

import functools
from pathlib import Path

import numpy as np
import pytest
from harness import ALL, document, present_devices, reduce, refused, run, save, text
from reference import expected, sample

# Whole, columns, rows and axes that are not adjacent.
REDUCTIONS = [[], ["--axis", "0"], ["--axis", "2"], ["--axis", "0,2"]]
each_reduction = pytest.mark.parametrize(
    "axes", REDUCTIONS, ids=lambda axes: "".join(axes) or "all"
)


@pytest.fixture(scope="module")
def answer(tmp_path_factory):
    """Prints the statistics of floats so varied that any change of order shows."""
    shape = (301, 5, 611)
    scales = 2.0 ** np.random.default_rng(2).integers(-30, 30, shape)
    array = (sample("f4", shape) * scales).astype(np.float32)
    path = save(array, tmp_path_factory.mktemp("varied") / "varied.npy")

    @functools.cache
    def printed(*options, piped=False):
        if piped:
            return text("reduce", ALL, "-", *options, data=path.read_bytes())
        return text("reduce", ALL, path, *options)

    return printed


@each_reduction
@pytest.mark.parametrize(
    "options",
    [
        "--threads 1",
        "--threads 7",
        "--chunk 1",
        "--chunk 100K --threads 3",
        "--chunk 1G",
        "--host-memory 2M",
        "--route staged",
    ],
)
def test_settings(answer, axes, options):
    assert answer(*axes, *options.split()) == answer(*axes)


@each_reduction
@pytest.mark.parametrize("isa", ["baseline", "avx2", "avx512"])
def test_vector_sets(answer, axes, isa):
    if run("reduce", "sum", save(np.ones(1)), "--isa", isa).returncode:
        pytest.skip(f"this CPU lacks {isa}")
    assert answer(*axes, "--isa", isa) == answer(*axes)


@each_reduction
def test_pipe(answer, axes, full_device):
    assert answer(*axes, "--device", full_device, piped=True) == answer(*axes)


@each_reduction
@pytest.mark.parametrize(
    "options", ["", "--route staged --chunk 64K --threads 3", "--device-memory 2M --host-memory 4M"]
)
def test_devices(answer, axes, options, accelerator):
    assert answer(*axes, "--device", accelerator, *options.split()) == answer(*axes)


@each_reduction
def test_shared_job(answer, axes, accelerator):
    assert answer(*axes, "--device", f"cpu,{accelerator}", "--chunk", "64K") == answer(*axes)


@pytest.mark.parametrize("code", ["?", "i1", ">u2", "i8", "f2", ">f8"])
def test_types_on_devices(code, accelerator):
    array = np.asfortranarray(sample(code, (50, 301)))
    name = save(array)
    assert reduce(ALL, name, "--device", accelerator) == reduce(ALL, name) == expected(array)


def test_budgets_hold(device):
    array = sample("i8", 3 << 20)
    budgets = ["--device-memory", "2M", "--host-memory", "4M", "--route", "staged"]
    answer = document("reduce", "sum", save(array), "--device", device, *budgets)
    assert answer["result"] == {"sum": sum(array.tolist())}
    (used,) = answer["run"]["devices"]
    assert (used["id"], used["bytes"]) == (device, array.nbytes)
    assert used["routes"] == ["host" if device == "cpu" else "staged"]
    assert used["peak_memory"] <= (4 if device == "cpu" else 2) << 20
    assert answer["run"]["peak_host_memory"] <= 4 << 20


def test_impossible_budget_names_its_option(device):
    option = "--host-memory" if device == "cpu" else "--device-memory"
    line = ["reduce", "sum", save(np.arange(10**5)), "--device", device, "--route", "staged"]
    assert option in refused(*line, option, 16)


def test_all_counts_each_processor_once():
    array = np.arange(1 << 20)
    data = Path(save(array)).read_bytes()
    answer = document("reduce", "sum", "-", "--device", "all", "--chunk", "64K", data=data)
    assert answer["result"] == {"sum": int(array.sum())}
    used = answer["run"]["devices"]
    assert sum(device["bytes"] for device in used) == array.nbytes
    hardware = [present_devices()[device["id"]]["same_as"] or device["id"] for device in used]
    assert len(set(hardware)) == len(hardware)
