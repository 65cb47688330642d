"""ferry scan: every operation, whole and along axes, with the same bits however it runs."""

import math
from pathlib import Path

import numpy as np
import pytest
from harness import computed, listing, output, piped, refused, save
from reference import assert_identical, sample, to_bfloat16

OPS = ["sum", "min", "max", "ffill"]
LEAF = 16


def float_sum(rows):
    """The documented order: each leaf in turn, after the tree nodes that cover those before it."""
    length = rows.shape[-1]
    padded = np.pad(rows.astype("f8"), [(0, 0), (0, -length % LEAF)])
    within = padded.reshape(len(rows), -1, LEAF).cumsum(axis=-1)
    levels = [within[..., -1]]
    while levels[-1].shape[1] > 1:
        levels.append(levels[-1][:, :-1:2] + levels[-1][:, 1::2])
    leaves = np.arange(within.shape[1])
    carry = np.full(within.shape[:2], -0.0)
    for level, nodes in reversed(list(enumerate(levels))):
        covered = (leaves >> level) & 1 == 1
        carry[:, covered] += nodes[:, (leaves[covered] >> level) - 1]
    return (carry[..., None] + within).reshape(len(rows), -1)[:, :length].astype(rows.dtype)


def scanned(op, array, axis=None, missing=None):
    moved = array.ravel() if axis is None else np.moveaxis(array, axis, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    if op == "ffill":
        present = rows == rows if missing is None else rows != missing
        last = np.maximum.accumulate(np.where(present, np.arange(rows.shape[1]), 0), axis=1)
        answer = np.take_along_axis(rows, last, axis=1)
    elif op != "sum":
        answer = {"min": np.minimum, "max": np.maximum}[op].accumulate(rows, axis=1)
    else:
        answer = float_sum(rows) if rows.dtype.kind == "f" else rows.cumsum(axis=1)
    answer = answer.reshape(moved.shape)
    return answer if axis is None else np.moveaxis(answer, -1, axis)


def varied(op, shape):
    """Floats on which any change of order or lost carry shows."""
    random = np.random.default_rng(3)
    values = random.standard_normal(shape) * 2.0 ** random.integers(-20, 20, shape)
    if op == "ffill":
        values[random.random(shape) < 0.6] = math.nan
        values.flat[:3] = values.flat[values.size // 3 : values.size // 2] = math.nan
    return values


def along(axis):
    return [] if axis is None else ["--axis", axis]


@pytest.mark.parametrize("axis", [None, 0, 1, -1])
@pytest.mark.parametrize("op", OPS)
def test_floats_have_the_same_bits_everywhere(op, axis, full_device):
    array = varied(op, (53, 19, 301))
    line = ["scan", op, save(array), *along(axis), "--device", full_device]
    wanted = scanned(op, array, axis)
    assert_identical(computed(*line), wanted)
    assert_identical(computed(*line, "--chunk", "8K", "--threads", 3), wanted)


@pytest.mark.parametrize("shape", [(300_007,), (3, 100_003), (100_003, 3)], ids=str)
def test_long_sequences(shape, full_device):
    array = varied("sum", shape)
    axis = int(np.argmax(shape))
    line = ["scan", "sum", save(array), "--axis", axis, "--device", full_device]
    wanted = scanned("sum", array, axis)
    np.testing.assert_allclose(wanted, array.cumsum(axis), rtol=0, atol=1e-13 * abs(array).sum())
    for options in "--threads 1", "--chunk 100K --threads 7", "--route staged --device-memory 1M":
        assert_identical(computed(*line, *options.split()), wanted)


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("op", ["sum", "ffill"])
def test_carry_crosses_devices(op, axis, accelerator):
    array = varied(op, (90, 5003))
    line = ["scan", op, save(array), *along(axis), "--chunk", "16K"]
    for devices in f"cpu,{accelerator}", "all":
        assert_identical(piped(*line, "--device", devices), scanned(op, array, axis))


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("op", ["sum", "ffill"])
def test_integers_in_fortran_order(op, axis, device):
    array = np.asfortranarray(sample(">i2", (211, 301)) % 3 - 1).astype(">i2")
    missing = ["--missing", -1] if op == "ffill" else []
    line = ["scan", op, save(array), *along(axis), *missing, "--device", device, "--chunk", "4K"]
    assert_identical(computed(*line), scanned(op, array, axis, missing=-1))


@pytest.mark.parametrize("code", ["?", "i1", "u1", "u4", "i4", "f2", ">f4"])
@pytest.mark.parametrize("op", ["sum", "max"])
def test_types(op, code):
    array = sample(code, (7, 500))
    array[array == 0] = 1 if array.dtype.kind == "f" else 0
    assert_identical(computed("scan", op, save(array), "--axis", 1), scanned(op, array, 1))


def test_float32_is_accumulated_in_double():
    array = np.ones(1000, "f4")
    array[0] = 2**24
    assert_identical(computed("scan", "sum", save(array)), array.cumsum(dtype="f8").astype("f4"))


@pytest.mark.parametrize("op", ["sum", "min", "max"])
def test_nan_propagates(op, full_device):
    array = varied(op, 20_000)
    array[9000] = math.nan
    answer = computed("scan", op, save(array), "--device", full_device, "--chunk", "8K")
    assert_identical(answer[:9000], scanned(op, array[:9000]))
    assert answer[9000:].tobytes() == np.full(11_000, math.nan).tobytes()


@pytest.mark.parametrize("missing", ["-9999", "-0.5", "-inf", "0.1"])
def test_missing_value_stands_in_for_nan(missing):
    gap = np.float32(missing)
    array = np.array([gap, 1, gap, math.nan, gap, 2], "f4")
    answer = computed("scan", "ffill", save(array), "--missing", missing)
    assert_identical(answer, np.array([gap, 1, 1, math.nan, math.nan, 2], "f4"))


@pytest.mark.parametrize(("code", "sign"), [("i8", 1), ("i8", -1), ("u8", 1)])
def test_overflow_is_an_error_even_if_the_sum_comes_back(code, sign, device):
    limits = np.iinfo(code)
    array = np.zeros(20_000, code)
    array[5] = limits.max if sign > 0 else limits.min
    line = ["scan", "sum", "in.npy", "--device", device, "--chunk", "8K"]
    save(array)
    assert_identical(piped(*line), array.cumsum())
    array[15_000] = sign
    array[15_001] = -sign if limits.min else 0
    save(array)
    assert limits.dtype.name in refused(*line, "-o", "out.npy")
    assert listing() == ["in.npy"]


def test_large_steps_that_never_overflow(device):
    """Any part of the sequence but a prefix may have a sum past 64 bits."""
    array = np.zeros(20_000, "i8")
    array[[0, 9000, 9001]] = -(2**63) + 1, 2**63 - 1, 2**63 - 1
    answer = computed("scan", "sum", save(array), "--device", device, "--chunk", "8K")
    assert_identical(answer, array.cumsum())


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_pipes_in_and_out(axis, full_device):
    array = varied("sum", (90, 703))
    line = ["scan", "sum", "-", *along(axis), "--device", full_device, "--chunk", "16K"]
    wanted = scanned("sum", array, axis)
    assert_identical(piped(*line, data=Path(save(array)).read_bytes()), wanted)
    raw = ["--dtype", "float64", "--shape", "-1,703"]
    assert_identical(piped(*line, *raw, data=array.tobytes()), wanted)


@pytest.mark.parametrize(
    ("shape", "axis"), [((), None), ((0,), None), ((3, 0), None), ((3, 0), 0), ((3, 0), 1)], ids=str
)
def test_no_elements_or_one(shape, axis):
    array = np.full(shape, 7, "i2")
    assert_identical(computed("scan", "sum", save(array), *along(axis)), array.cumsum(axis))


def test_bfloat16_needs_a_raw_output():
    bits, values = to_bfloat16(np.abs(sample("f4", 500)))
    line = ["scan", "max", "-", "--dtype", "bfloat16", "-o", "-"]
    wanted, _ = to_bfloat16(np.maximum.accumulate(values))
    assert output(*line, "--format", "raw", data=bits.tobytes()) == wanted.tobytes()
    assert "bfloat16" in refused(*line, data=bits.tobytes())


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "needs an operation"),
        ("sum", "one file"),
        ("sum in.npy in.npy", "one file"),
        ("fill in.npy", "did you mean 'ffill'"),
        ("sum in.npy --axis 2", "axis 2"),
        ("sum in.npy --axis 0 --axis 1", "twice"),
        ("sum in.npy --missing 0", "only to ffill"),
        ("sum in.npy --out-dtype f32", "does not apply to 'scan'"),
        ("ffill in.npy", "--missing"),
        ("ffill in.npy --missing none", "--missing 'none'"),
        ("ffill in.npy --missing -1", "uint8"),
        ("ffill in.npy --missing 0.5", "uint8"),
    ],
)
def test_bad_lines(line, words):
    save(np.ones((2, 3), "u1"))
    assert words in refused("scan", *line.split(), "-o", "out.npy")
    assert listing() == ["in.npy"]
