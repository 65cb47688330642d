"""From what the caller passes to the library's arrays, with no copy and in stream order."""

import contextlib
import os
import sys
from collections.abc import Iterable
from typing import Any, cast

import numpy as np

from . import _core, _frameworks
from ._array import DLPACK_CUDA, DLPACK_MANAGED, Array, new_array
from ._core import Handle
from ._files import File, create_file, open_file
from ._frameworks import LEGACY_STREAM, cuda_index, stream_handle
from ._types import Data, JobOptions, Layout, StreamLike, TransferOptions, size_of

_HUGE_PAGE = 2 << 20


def split_options(options: JobOptions | TransferOptions) -> StreamLike:
    """Takes out the stream, and leaves the options as the extension reads them."""
    if not options:
        return None
    plain = cast("dict[str, Any]", options)
    if plain.get("device") not in (None, "cpu"):
        plain["device"] = _frameworks.device_name(plain["device"])
    return plain.pop("stream", None)


def read(data: Data, stream: StreamLike, spool: bool = True) -> Handle:
    handle = _wrap(data, stream)
    if handle is not None:
        return handle
    if isinstance(data, str | os.PathLike | File):
        return open_file(data, spool)
    made = np.asarray(data)
    if made.dtype.hasobject:
        raise TypeError(f"ferry takes arrays, numbers and paths, not {type(data).__name__}")
    return _core.wrap_buffer(made)


def written(out: Data, layout: Layout, stream: StreamLike) -> Handle:
    """The caller's output. If that is a path, a file of this layout is started."""
    handle = _wrap(out, stream)
    if handle is not None:
        return handle
    if isinstance(out, str | os.PathLike):
        return create_file(out, layout)
    raise TypeError(f"an output is an array or a path, not {type(out).__name__}")


def output(
    out: Data, layout: Layout, inputs: Iterable[Handle], stream: StreamLike
) -> tuple[Data, Handle]:
    """A job's result and its handle. A new one goes where the first input on a device is."""
    if out is None:
        for handle in inputs:
            device = handle.device
            if device and device != "cpu":
                out = new_array(device, layout)
                break
        else:
            out = new_host_array(layout)
    return out, written(out, layout, stream)


def complete(handle: Handle) -> None:
    """Follows the job that wrote an output."""
    if handle.device is None:
        handle.publish()


def new_host_array(layout: Layout) -> Data:
    dtype, shape, fortran = layout
    if dtype == "bfloat16":
        return new_array("cpu", layout)
    size = size_of(layout)
    if size < 4 * _HUGE_PAGE:
        return np.empty(shape, dtype, "F" if fortran else "C")
    # It starts on a huge page, so that no two threads fault the same one in.
    return np.asarray(new_array("cpu", layout))


def cuda_device_of(data: Data) -> str | None:
    """Where it tells without being exported."""
    if not hasattr(data, "__dlpack_device__"):
        return None
    kind, index = data.__dlpack_device__()
    return f"cuda:{index}" if kind == DLPACK_CUDA else None


def _wrap(data: Data, stream: StreamLike) -> Handle | None:
    """None unless it is in memory, and offers one of the protocols."""
    if isinstance(data, np.ndarray):
        if type(data) is not np.ndarray and _hides_elements(data):
            raise TypeError("ferry would ignore the array's mask; use its filled() or its data")
        try:
            return _core.wrap_buffer(data)
        except ValueError:  # the buffer protocol has no word for the type
            if data.dtype.name == "bfloat16":
                return _core.wrap_buffer(data.view(np.uint16), True)
            if data.dtype.kind in "biuf":
                raise
            raise TypeError(f"ferry has no element type {data.dtype}") from None
    if isinstance(data, Array):
        return data._handle(stream)
    if hasattr(data, "__dlpack_device__"):
        return _from_dlpack(data, stream)
    if interface := getattr(data, "__cuda_array_interface__", None):
        return _from_cuda_interface(data, interface, stream)
    if isinstance(data, str):  # NumPy's strings offer a buffer
        return None
    try:
        view = memoryview(data)
    except TypeError:
        return None
    return _core.wrap_buffer(view)


def _hides_elements(data: Data) -> bool:
    masked = sys.modules.get("numpy.ma")  # NumPy imports it only on demand
    return masked is not None and bool(masked.is_masked(data))


def _capsule(data: Data, **request: int) -> object:
    try:
        return data.__dlpack__(max_version=(1, 0), **request)
    except TypeError:  # a producer from before the versions
        return data.__dlpack__(**request)


def _from_dlpack(data: Data, stream: StreamLike) -> Handle:
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor):
        if data.is_neg():  # its export would lose the sign
            raise BufferError("the tensor is a negated view; use tensor.resolve_neg()")
        if data.requires_grad:
            data = data.detach()
    kind, index = data.__dlpack_device__()
    if kind not in (DLPACK_CUDA, DLPACK_MANAGED):
        return _core.wrap_capsule(_capsule(data), 0)
    owner = next((each for each in _frameworks.active() if each.owns(data)), None)
    if stream is not None:
        chosen = stream_handle(stream)
    else:
        chosen = owner.stream(index) if owner else _frameworks.current_streams(index)[0]
    # The producer makes our stream wait for its own, which it looks for on its current device.
    with owner.using(index) if owner else contextlib.nullcontext():
        capsule = _capsule(data, stream=chosen or LEGACY_STREAM)
    return _core.wrap_capsule(capsule, chosen)


def _from_cuda_interface(data: Data, interface: dict[str, Any], stream: StreamLike) -> Handle:
    if interface.get("mask") is not None:
        raise TypeError("ferry takes no masked CUDA arrays")
    pointer, readonly = interface["data"]
    layout = interface["typestr"], tuple(interface["shape"]), False
    strides = None if interface.get("strides") is None else tuple(interface["strides"])

    def wrap(ordered_with: int) -> Handle:
        return _core.wrap_cuda(data, pointer, layout, strides, readonly, ordered_with)

    theirs = None if interface.get("stream") is None else stream_handle(interface["stream"])
    if stream is not None:
        handle = wrap(stream_handle(stream))
        if handle.device and theirs not in (None, handle.stream):
            _core.finish(handle.device)
        return handle
    handle = wrap(theirs or 0)
    index = cuda_index(handle.device)  # only the pointer tells
    if theirs is None and index is not None and (current := _frameworks.current_streams(index)[0]):
        return wrap(current)
    return handle


_core.connect(np.ndarray, np.empty, np.dtype, read, output)
