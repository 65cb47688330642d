"""The part of libferry's public API that the benchmarks call, through ctypes.

The structures mirror include/ferry/. Each carries its size, so they stay valid as the headers grow.
"""

import ctypes
import enum
from collections.abc import Mapping, Sequence
from ctypes import byref, c_char_p, c_double, c_int, c_size_t, c_uint32, c_uint64, c_void_p
from pathlib import Path

from harness import BenchError

MAX_RANK = 32


class Stat(enum.IntFlag):
    SUM = 1 << 0
    MIN = 1 << 1
    MAX = 1 << 2
    MEAN = 1 << 5
    STD = 1 << 7


class _Error(ctypes.Structure):
    _fields_ = (("status", c_int), ("message", ctypes.c_char * 2044))


class _Layout(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("dtype", c_int),
        ("flags", c_uint32),
        ("rank", c_size_t),
        ("shape", c_uint64 * MAX_RANK),
    )


class _Options(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("device", c_char_p),
        ("device_memory", c_uint64),
        ("host_memory", c_uint64),
        ("chunk_bytes", c_uint64),
        ("threads", c_uint32),
        ("route", c_uint32),
        ("progress", c_void_p),
        ("progress_user", c_void_p),
        ("report", c_void_p),
        ("async", c_void_p),
    )


class _Number(ctypes.Structure):
    _fields_ = (
        ("real", c_double),
        ("low", c_uint64),
        ("high", ctypes.c_int64),
        ("is_integer", c_uint64),
    )


class Stats(ctypes.Structure):
    _fields_ = (
        ("struct_size", c_size_t),
        ("defined", c_uint64),
        ("sum", _Number),
        ("min", _Number),
        ("max", _Number),
        ("argmin", c_uint64),
        ("argmax", c_uint64),
        ("mean", c_double),
        ("var", c_double),
        ("std", c_double),
        ("count_nonzero", c_uint64),
        ("count", c_uint64),
    )

    def poison(self) -> None:
        """Makes every real NaN, and leaves the structure ready to receive a result."""
        ctypes.memset(byref(self), 0xFF, ctypes.sizeof(self))
        self.struct_size = ctypes.sizeof(self)


class _StatOutput(ctypes.Structure):
    _fields_ = (("stat", c_int), ("array", c_void_p))


class Context:
    """A ferry_context, which owns the arrays wrapped through it. For one thread at a time.

    `threads` and `chunk_bytes` apply to every job. A failed call raises BenchError.
    """

    def __init__(self, build: Path, threads: int = 0, chunk_bytes: int = 0) -> None:
        self._library = ctypes.CDLL(str(build.resolve() / "libferry.so"))
        self._error = _Error()
        self._options = _Options(ctypes.sizeof(_Options), threads=threads, chunk_bytes=chunk_bytes)
        self._arrays: list[c_void_p] = []
        self._handle = c_void_p()
        self._call("ferry_context_create", None, byref(self._handle))

    def close(self) -> None:
        while self._arrays:
            self._library.ferry_array_free(self._arrays.pop())
        self._library.ferry_context_free(self._handle)
        self._handle = c_void_p()

    def _call(self, function: str, *arguments: object) -> None:
        """No prototypes are declared, so anything wider than an int must be a ctypes value."""
        if getattr(self._library, function)(*arguments, byref(self._error)):
            raise BenchError(f"{function}: {self._error.message.decode(errors='replace')}")

    def _wrap(
        self, function: str, where: Sequence[int], dtype: str, shape: Sequence[int]
    ) -> c_void_p:
        code, flags, array = c_int(), c_uint32(), c_void_p()
        self._call("ferry_dtype_parse", dtype.encode(), byref(code), byref(flags))
        layout = _Layout(ctypes.sizeof(_Layout), code, flags, len(shape), tuple(shape))
        self._call(function, self._handle, *map(c_void_p, where), byref(layout), byref(array))
        self._arrays.append(array)
        return array

    def wrap(self, pointer: int, dtype: str, shape: Sequence[int]) -> c_void_p:
        return self._wrap("ferry_array_wrap", [pointer], dtype, shape)

    def wrap_cuda(self, pointer: int, stream: int, dtype: str, shape: Sequence[int]) -> c_void_p:
        return self._wrap("ferry_array_wrap_cuda", [pointer, stream], dtype, shape)

    def reduce(self, array: c_void_p, stats: Stat, result: Stats) -> None:
        result.struct_size = ctypes.sizeof(result)
        self._call("ferry_reduce", array, c_uint32(stats), byref(result), byref(self._options))

    def reduce_axes(
        self, array: c_void_p, axes: Sequence[int], outputs: Mapping[Stat, c_void_p]
    ) -> None:
        self._call(
            "ferry_reduce_axes",
            array,
            (c_int * len(axes))(*axes),
            c_size_t(len(axes)),
            c_uint32(0),
            (_StatOutput * len(outputs))(*(_StatOutput(*pair) for pair in outputs.items())),
            c_size_t(len(outputs)),
            byref(self._options),
        )
