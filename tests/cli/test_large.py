"""Sizes at which 32-bit indices, float32 accumulators and single allocations fail."""

import os

import numpy as np
import pytest
from harness import ALL, document, output, reduce

pytestmark = pytest.mark.large


@pytest.fixture(autouse=True)
def _remove_files(tmp_path):
    """pytest keeps its folders, and these files are too big for that."""
    yield
    for path in tmp_path.iterdir():
        path.unlink()


def sparse(length, values, shape=None):
    """Zero bytes but for `values`, a map from index to byte; a .npy file if it has a shape."""
    with open("sparse", "wb") as file:
        if shape:
            header = {"descr": "|u1", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        file.truncate(start + length)
        for index, value in values.items():
            file.seek(start + index)
            file.write(bytes([value]))
    return "sparse"


def write_blocks(blocks):
    with open("in.bin", "wb") as file:
        for block in blocks:
            block.tofile(file)
    return "in.bin"


def test_200_million_integers_on_a_small_device(device):
    step = 10**7
    name = write_blocks(np.arange(i, i + step, dtype=np.int32) for i in range(0, 20 * step, step))
    small = {"POCL_MEMORY_LIMIT": "1"}  # its largest block is then 256 MiB
    answer = reduce("sum,max", name, "--dtype", "int32", "--device", device, env=small)
    assert answer == {"sum": 19999999900000000, "max": 199999999}


def test_index_past_32_bits(device):
    name = sparse(2**32 + 17, {2**32 + 5: 9})
    budgets = ["--device-memory", "64M", "--host-memory", "64M"]
    answer = document(
        "reduce", "sum,argmax", name, "--dtype", "uint8", "--device", device, *budgets
    )
    assert answer["result"] == {"sum": 9, "argmax": 4294967301}
    assert answer["run"]["peak_host_memory"] <= 64 << 20
    (used,) = answer["run"]["devices"]
    assert used["bytes"] == 2**32 + 17
    assert used["peak_memory"] <= 64 << 20


def test_npy_extent_past_31_bits(device):
    length = 2**31 + 1
    name = sparse(length, {0: 1, length - 1: 5}, shape=(length,))
    assert reduce("sum,argmax", name, "--device", device) == {"sum": 6, "argmax": length - 1}


def test_100_million_float32_ones(full_device):
    name = write_blocks([np.ones(10**7, np.float32)] * 10)
    answer = reduce(ALL, name, "--dtype", "f32", "--device", full_device)
    assert (answer["sum"], answer["mean"], answer["var"]) == (100000000, 1, 0)


def test_means_of_20_million_rows(full_device):
    name = write_blocks([np.ones(10**7, np.float32)] * 4)
    raw = ["--dtype", "f32", "--shape", "20000000,2"]
    assert reduce(ALL, name, *raw, "--axis", 0, "--device", full_device)["mean"] == [1, 1]


def test_output_larger_than_the_budget():
    rows = 2**25
    name = sparse(2 * rows, {1: 3, rows: 4, 2 * rows - 1: 5}, shape=(rows, 2))
    output("reduce", "max", name, "--axis", 1, "--host-memory", "8M", "-o", "out.raw")
    assert os.path.getsize("out.raw") == rows
    written = np.fromfile("out.raw", np.uint8)
    assert {int(i): written[i] for i in np.flatnonzero(written)} == {
        0: 3,
        rows // 2: 4,
        rows - 1: 5,
    }
