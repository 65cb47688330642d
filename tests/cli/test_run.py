"""ferry run: the three shapes of kernel, with borders between chunks in every place.

The kernels compute in integers, so every answer is exact."""

from pathlib import Path

import numpy as np
import pytest
from harness import computed, document, listing, output, piped, refused, run, save, save_all
from harness import save_kernel as kernel
from reference import assert_identical, sample

ELEMENT = """
#include <stdint.h>

static int32_t bits_set(uint32_t value)
{
    int32_t count = 0;
    for (; value; value >>= 1)
        count += value & 1;
    return count;
}

FERRY_ELEMENT(uint32_t a, int64_t *mixed, FERRY_PARAM int k, int b, uint8_t *bits,
              FERRY_INDEX int64_t i)
{
    *mixed = (int64_t)a * k + b - i;
    if (b > 0)
        *bits = bits_set(a);
}
"""

ROW = """
FERRY_ROW(uint8_t pixel, uint32_t *out, FERRY_STATE uint32_t *hash, FERRY_INDEX int64_t x,
          FERRY_INDEX int64_t row)
{
    *hash = *hash * 31u + pixel + (uint32_t)(x + 7 * row);
    *out = *hash;
}
"""

# Every neighbour has its own weight, so a wrong or flipped one shows.
STENCIL = """
FERRY_STENCIL(RADIUS, EDGE)(FERRY_WINDOW int *a, int *out, FERRY_INDEX int64_t y,
                            FERRY_INDEX int64_t x)
{
    int weight = 1;
    for (int dy = -RADIUS; dy <= RADIUS; dy++)
        for (int dx = -RADIUS; dx <= RADIUS; dx++)
            *out += weight++ * FERRY_AT(a, dy, dx);
    *out += (int)(1000 * y + x);
}
"""

PAD_MODES = {
    "clamp": "edge",
    "zero": "constant",
    "reflect": "symmetric",
    "mirror": "reflect",
    "wrap": "wrap",
}


def element_answers(a, b, k):
    shape = np.broadcast_shapes(a.shape, b.shape)
    mixed = a.astype("i8") * k + b - np.arange(np.prod(shape)).reshape(shape)
    bits = sum((a >> shift) & 1 for shift in range(16))
    return mixed, np.where(b > 0, bits, 0).astype("u1")


def row_answer(array, axis=-1):
    moved = np.moveaxis(array, axis, -1)
    rows = moved.reshape(-1, moved.shape[-1])
    answer = np.zeros(rows.shape, "u4")
    state = np.zeros(len(rows), "i8")
    for x in range(rows.shape[1]):
        state = (state * 31 + rows[:, x] + x + 7 * np.arange(len(rows))) % 2**32
        answer[:, x] = state
    return np.moveaxis(answer.reshape(moved.shape), -1, axis)


def stencil_answer(array, radius, edge, axis=-2):
    plane = (axis, axis + 1)
    moved = np.moveaxis(array, plane, (-2, -1)).astype("i4")
    height, width = moved.shape[-2:]
    padded = np.pad(moved, [(0, 0)] * (array.ndim - 2) + [(radius, radius)] * 2, PAD_MODES[edge])
    answer = np.zeros_like(moved) + 1000 * np.arange(height)[:, None] + np.arange(width)
    for weight, (y, x) in enumerate(np.ndindex(2 * radius + 1, 2 * radius + 1), 1):
        answer += weight * padded[..., y : y + height, x : x + width]
    return np.moveaxis(answer, (-2, -1), plane).astype("i4")


def stencil(radius, edge):
    return ["run", kernel(STENCIL), f"-DRADIUS={radius}", "-D", f"EDGE={edge}"]


@pytest.mark.parametrize("order", "CF")
def test_element_kernel_with_two_outputs(order, device):
    a, b = np.asarray(sample(">u2", (9, 40, 71)), order=order), sample("i1", (40, 1))
    line = ["run", kernel(ELEMENT), *save_all(a, b), "--param", "k=-3", "--device", device]
    mixed, bits = element_answers(a, b, -3)
    assert_identical(piped(*line, "-o", "mixed.npy", "--chunk", "4K"), bits)
    assert_identical(np.load("mixed.npy"), mixed)


def test_types_of_several_outputs():
    a, b = sample("u2", (4, 71)), sample("i1", (4, 1))
    line = ["run", kernel(ELEMENT), *save_all(a, b), "--param", "k=1", "-o", "x.npy", "-oy.raw"]
    mixed, bits = element_answers(a, b, 1)
    result = document(*line, "--out-dtype", "int16,f32", "--overflow", "saturate")["result"]
    assert result["outputs"] == [
        {"file": "x.npy", "format": "npy", "dtype": "int16", "shape": [4, 71]},
        {"file": "y.raw", "format": "raw", "dtype": "float32", "shape": [4, 71]},
    ]
    assert_identical(np.load("x.npy"), mixed.clip(-(2**15), 2**15 - 1).astype("i2"))
    assert Path("y.raw").read_bytes() == bits.astype("f4").tobytes()
    output(*line, "--out-dtype", "int32")
    assert_identical(np.load("x.npy"), mixed.astype("i4"))
    assert Path("y.raw").read_bytes() == bits.astype("i4").tobytes()


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [None, 0, 1, -1])
def test_row_kernel_along_each_axis(axis, order, device):
    array = np.asarray(sample("u1", (37, 21, 131)), order=order)
    line = ["run", kernel(ROW), save(array), "--device", device]
    line += [] if axis is None else ["--axis", axis]
    wanted = row_answer(array, -1 if axis is None else axis)
    assert_identical(computed(*line), wanted)
    assert_identical(computed(*line, "--chunk", "2K", "--threads", 3), wanted)


@pytest.mark.parametrize("shape", [(1,), (5000,), (5000, 1), (2, 5000), (65, 33)], ids=str)
def test_rows_of_any_length(shape, device):
    array = sample("u1", shape)
    line = ["run", kernel(ROW), save(array), "--device", device, "--chunk", 1]
    assert_identical(computed(*line), row_answer(array))


def test_row_over_the_budget_names_its_size(device):
    option = "--host-memory" if device == "cpu" else "--device-memory"
    line = ["run", kernel(ROW), save(np.zeros((2, 4 << 20), "u1")), "--device", device]
    message = refused(*line, "--route", "staged", option, "1M", "-o", "out.npy")
    assert option in message
    assert "MiB" in message.replace("1.0 MiB", "")
    assert listing() == ["in.npy", "kernel.c"]


@pytest.mark.parametrize("edge", PAD_MODES)
def test_edge_rules(edge, device):
    """The last images are smaller than the radius, so their borders fold more than once."""
    for shape in (97, 131), (3, 41, 29), (700, 2), (2, 3), (1, 1):
        image = sample("u1", shape)
        line = [*stencil(3, edge), save(image), "--device", device]
        wanted = stencil_answer(image, 3, edge)
        assert_identical(computed(*line, "--chunk", 1, "--threads", 3), wanted)
        if image.ndim == 3:
            assert_identical(computed(*line), wanted)


@pytest.mark.parametrize("radius", [0, 32])
def test_least_and_greatest_radius(radius):
    image = sample("?", (70, 45))
    answer = computed(*stencil(radius, "mirror"), save(image), "--chunk", 1)
    assert_identical(answer, stencil_answer(image, radius, "mirror"))


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("axis", [0, 1, -2])
def test_stencil_across_each_pair_of_axes(axis, order, device):
    array = np.asarray(sample("u1", (19, 23, 17, 3)), order=order)
    line = [*stencil(3, "wrap"), save(array), "--axis", axis, "--device", device]
    assert_identical(computed(*line, "--chunk", "2K"), stencil_answer(array, 3, "wrap", axis))


def test_stencil_with_a_plain_input():
    source = """FERRY_STENCIL(1, zero)(int gain, FERRY_WINDOW int *a, int *out)
                { *out = gain * FERRY_AT(a, -1, 1); }"""
    gain, stack = sample("i1", (50, 60)), sample("u1", (3, 50, 60))
    shifted = np.pad(stack, [(0, 0), (1, 0), (0, 1)])[:, :-1, 1:]
    answer = computed("run", kernel(source), *save_all(gain, stack), "--chunk", 1)
    assert_identical(answer, gain.astype("i4") * shifted)


@pytest.mark.parametrize("shape", ["row", "clamp", "wrap"])
def test_pipes_in_and_out(shape, device):
    stack = sample("u1", (3, 150, 131))
    line = ["run", kernel(ROW)] if shape == "row" else stencil(3, shape)
    wanted = row_answer(stack) if shape == "row" else stencil_answer(stack, 3, shape)
    line += ["-", "--device", device, "--chunk", "4K", "--threads", 3]
    assert_identical(piped(*line, data=Path(save(stack)).read_bytes()), wanted)
    raw = ["--dtype", "uint8", "--shape", "-1,150,131"]
    assert_identical(piped(*line, *raw, data=stack.tobytes()), wanted)


def test_shared_job(accelerator):
    image = sample("u1", (900, 131))
    options = [save(image), "--device", f"cpu,{accelerator}", "--chunk", "4K"]
    assert_identical(piped(*stencil(3, "wrap"), *options), stencil_answer(image, 3, "wrap"))
    assert_identical(piped("run", kernel(ROW), *options), row_answer(image))


@pytest.mark.parametrize("shape", [(0, 5), (5, 0), (0, 4, 4)], ids=str)
def test_empty_arrays(shape, device):
    options = [save(np.zeros(shape, "u1")), "--device", device]
    assert_identical(computed("run", kernel(ROW), *options), np.zeros(shape, "u4"))
    assert_identical(computed(*stencil(3, "wrap"), *options), np.zeros(shape, "i4"))


def test_stencil_may_replace_its_input():
    image = sample("u1", (300, 131))
    output(*stencil(3, "wrap"), save(image), "-o", "in.npy", "--chunk", "2K")
    assert_identical(np.load("in.npy"), stencil_answer(image, 3, "wrap"))


def test_macros_from_a_piped_kernel_with_a_byte_order_mark():
    source = "\ufeffFERRY_ELEMENT(int a, int *out)\r\n{ *out = a * (FLAG) + SHIFT; } /* é */"
    line = ["run", "/dev/stdin", save(np.arange(4)), "-D", "FLAG", "--define=SHIFT=-2"]
    assert computed(*line, data=source.encode()).tolist() == [-2, -1, 0, 1]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (ROW.encode("utf-16"), "UTF-16"),
        (ROW.encode("utf-16-le"), "UTF-16"),
        (ROW.encode("utf-16-be"), "UTF-16"),
        (b"/* one */\n/* two \0 */" + ROW.encode(), "NUL byte in line 2"),
        (b"\x93NUMPY\x01\x00", "name the kernel file first"),
        (ROW.encode().ljust(2**20 + 1), "1 MiB"),
        (b"", "FERRY_ELEMENT"),
    ],
    ids=["mark", "little", "big", "nul", "array", "long", "empty"],
)
def test_files_that_are_not_kernels(content, words):
    Path("kernel.c").write_bytes(content)
    done = run("run", "kernel.c", save(np.ones(3)), "-o", "out.npy")
    assert done.returncode == 2
    assert "kernel.c" in done.stderr.decode()
    assert words in done.stderr.decode()


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("", "needs a kernel"),
        ("row.c -o x.npy", "needs a kernel and a file"),
        ("absent.c in.npy -o x.npy", "absent.c"),
        (". in.npy -o x.npy", "Is a directory"),
        ("row.c in.npy", "declares 1 output,"),
        ("row.c in.npy -o x.npy -o y.npy", "declares 1 output,"),
        ("row.c in.npy in.npy -o x.npy", "input"),
        ("row.c in.npy -o x.npy --axis 2", "axis 2"),
        ("row.c in.npy -o x.npy --axis 0,1", "whole number"),
        ("row.c in.npy -o x.npy --param unused=1", "unused"),
        ("row.c in.npy -o x.npy -D", "needs a value"),
        ("two.c in.npy in.npy --param k=1 -o x.npy", "declares 2 outputs"),
        ("two.c in.npy in.npy --param k=1 -o x.npy -o x.npy", "twice"),
        ("two.c in.npy in.npy --param k=1 -o x.npy -o ./x.npy", "twice"),
        ("two.c in.npy in.npy --param k=1 -o in.npy -o link.npy", "twice"),
        ("two.c in.npy in.npy --param k=1 -o - -o -", "twice"),
        ("two.c in.npy in.npy --param k=1 -o x.npy -o - --json", "--json"),
        ("two.c in.npy in.npy --param k=1 -o x.npy -o absent/y.npy", "absent/y.npy"),
        ("two.c in.npy in.npy -o x.npy -o y.npy", "'k' has no value"),
        ("two.c in.npy " + " ".join(f"-o{n}.npy" for n in range(9)), "at most 8"),
        ("stencil.c in.npy -DRADIUS=1 -DEDGE=zero -o x.npy --axis 1", "axis"),
    ],
    ids=lambda text: text[:70],
)
def test_bad_lines(line, words):
    for source, name in (ROW, "row.c"), (ELEMENT, "two.c"), (STENCIL, "stencil.c"):
        kernel(source, name)
    Path("link.npy").symlink_to(save(np.ones((2, 3))))
    before = listing()
    assert words in refused("run", *line.split())
    assert listing() == before


def test_stencil_is_called_only_for_pixels():
    """Past the edge the centre would be zero, and this would divide by it."""
    head = "FERRY_STENCIL(1, zero)(FERRY_WINDOW int *a, float *out)"
    source = kernel(head + " { *out = logf(1000 / FERRY_AT(a, 0, 0)); }")
    got = computed("run", source, save(np.full((5, 9), 7, "i4")), "--device", "cpu")
    np.testing.assert_allclose(got, np.full((5, 9), np.log(142)), rtol=1e-6)
