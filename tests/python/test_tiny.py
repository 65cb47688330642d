"""Repeated calls on a few elements, which reuse their programs and take the shortest way."""

import concurrent.futures
import dataclasses
import gc
import pickle
import sys

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferry

SCALE = "FERRY_ELEMENT(T a, T *b, FERRY_PARAM T k) { *b = a * k; }"


def test_one_expression_with_other_types_shapes_and_parameters():
    for _ in range(2):
        for dtype, k, result in (
            ("i4", 3, "i4"),
            ("i4", 0.5, "f8"),
            ("i4", -2, "i4"),
            ("f4", 3, "f4"),
        ):
            for shape in (), (8,), (0,), (2, 3), (65,), (1025,):
                x = np.arange(np.prod(shape), dtype=dtype).reshape(shape).T
                got = ferry.map("a*k", x, params={"k": k})
                assert_array_equal(got, np.asarray(x * k, result), strict=True)
                assert got.flags.f_contiguous


def test_a_known_expression_is_still_checked():
    x = np.arange(8, dtype="int32")
    assert ferry.map("a*k", x, params={"k": 2})[7] == 14
    with pytest.raises(OverflowError, match="index 2"):
        ferry.map("a*k", x, params={"k": 2**30})
    with pytest.raises(ferry.CompileError, match="unknown name 'k'"):
        ferry.map("a*k", x)
    with pytest.raises(ValueError, match="does not use the parameter 'm'"):
        ferry.map("a*k", x, params={"k": 2, "m": 1})
    with pytest.raises(ValueError, match="shape"):
        ferry.map("a*k", x, params={"k": 2}, out=x[1:].copy())


def test_one_kernel_with_other_macros_and_parameters():
    x = np.arange(8, dtype="int32")
    for c_type, dtype, k in [("int32_t", "int32", 3), ("float", "float32", 0.5)] * 2:
        got = ferry.run(SCALE, x, macros={"T": c_type}, params={"k": k})
        assert_array_equal(got, (x * k).astype(dtype), strict=True)
    with pytest.raises(ValueError, match="does not fit the parameter"):
        ferry.run(SCALE, x, macros={"T": "int32_t"}, params={"k": 0.5})


def test_threads_keep_their_own_parameters():
    x = np.arange(8, dtype="int32")

    def work(first):
        return [ferry.map("a*k", x, params={"k": k})[7] for k in range(first, 1600, 16)]

    with concurrent.futures.ThreadPoolExecutor(16) as pool:
        got = np.array(list(pool.map(work, range(16))))
    assert_array_equal(got.T.ravel(), 7 * np.arange(1600))


def test_a_comparison_is_an_ordinary_dataclass():
    got = ferry.compare([1, 5, 3, 9], [1, 4, 3, 5], range=10)
    figures = vars(got.channels[0])
    assert list(figures) == [field.name for field in dataclasses.fields(ferry.Metrics)]
    assert list(figures.values())[:7] == [4, 2, 5, 17, 4, 1.25, 4.25]
    assert (got.rmse, got.psnr) == pytest.approx((4.25**0.5, 10 * np.log10(100 / 4.25)))
    rest = {"equal": False, "same_shape": True, "first": (1,), "worst": (3,), "boxes": ()}
    rest |= {"boxes_found": 0, "range": 10.0, "note": None, "diff": None, "channels": got.channels}
    assert repr(got) == repr(ferry.Comparison(**figures, **rest))
    assert repr(pickle.loads(pickle.dumps(got))) == repr(dataclasses.replace(got))
    with pytest.raises(dataclasses.FrozenInstanceError):
        got.equal = True


def test_calls_keep_no_references_whether_or_not_they_fail():
    x, out, short = np.arange(8, dtype="int32"), np.empty(8, "int32"), np.empty(3, "int32")

    def calls():
        for to in None, out, short, "no/such/folder.npy":
            for call in (
                lambda to=to: ferry.map("a*k", x, params={"k": 2}, out=to),
                lambda to=to: ferry.run(SCALE, x, macros={"T": "int32_t"}, params={"k": 2}, out=to),
                lambda to=to: ferry.scan("max", x, out=to),
                lambda to=to: ferry.reduce("min,max", x[None], axis=0, out={"max": to}),
                lambda to=to: ferry.reduce("sum", x, to, of="a+"),
                lambda to=to: ferry.compare(x, to, ignore=[(0, 0, 1, 1)]),
            ):
                try:
                    call()
                except (TypeError, ValueError, OSError):
                    continue

    def held_after(rounds):
        for _ in range(rounds):
            calls()
        gc.collect()
        return [sys.getrefcount(each) for each in (x, out, short)], sys.getallocatedblocks()

    counts, blocks = held_after(50)
    later_counts, later_blocks = held_after(100)
    assert later_counts == counts
    assert later_blocks < blocks + 100
