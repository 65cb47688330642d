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
from ._files import File, Output, create_file, open_file
from ._frameworks import LEGACY_STREAM, cuda_index, stream_handle
from ._types import (
    Data,
    JobOptions,
    Layout,
    StreamLike,
    TransferOptions,
    is_opaque,
    numpy_lacks,
    size_of,
)

_HUGE_PAGE = 2 << 20
# Libraries whose arrays may never be changed, and those whose arrays always may.
_IMMUTABLE = frozenset({"jax", "jaxlib", "tensorflow", "pyarrow"})
_MUTABLE = frozenset({"torch", "cupy"})


def split_options(options: JobOptions | TransferOptions) -> StreamLike:
    """Takes out the stream, and leaves the options as the extension reads them."""
    if not options:
        return None
    plain = cast("dict[str, Any]", options)
    if plain.get("device") not in (None, "cpu"):
        plain["device"] = _frameworks.device_name(plain["device"])
    return plain.pop("stream", None)


def read(data: Data, stream: StreamLike, spool: bool = True) -> Handle:
    """An input of a computation."""
    return _computable(source_of(data, stream, spool))


def source_of(data: Data, stream: StreamLike, spool: bool = True, queued: bool = False) -> Handle:
    """An input of any type. `queued` says that it is for a copy that may only be queued."""
    handle = _wrap(data, stream, queued)
    if handle is not None:
        return handle
    if isinstance(data, str | os.PathLike | File):
        return open_file(data, spool)
    made = np.asarray(data)
    if made.dtype.hasobject:
        raise TypeError(f"ferry takes arrays, numbers and paths, not {type(data).__name__}")
    return source_of(made, stream, spool, queued)


def written(out: Data, layout: Layout, stream: StreamLike, queued: bool = False) -> Handle:
    """The caller's output. If that is a path, a file of this layout is started."""
    if isinstance(out, str | os.PathLike):
        return create_file(out, layout)
    if _is_immutable(out):
        raise ValueError(f"the output is a read-only {type(out).__name__}; write to another array")
    handle = _wrap(out, stream, queued)
    if handle is None:
        raise TypeError(f"an output is an array or a path, not {type(out).__name__}")
    _frameworks.note_write(out)
    return handle


def _computable(handle: Handle) -> Handle:
    if handle.opaque:
        raise TypeError(
            f"ferry copies {handle.opaque} but cannot compute on it; "
            "convert it first, as with torch.from_dlpack(array).float()"
        )
    return handle


def _is_immutable(data: Data) -> bool:
    """DLPack's first version cannot say so, and not every producer of a later one does."""
    if isinstance(data, np.ndarray | Array):
        return False
    libraries = {each.__module__.partition(".")[0] for each in type(data).__mro__}
    if libraries & _IMMUTABLE or libraries & _MUTABLE or not hasattr(data, "__dlpack__"):
        return bool(libraries & _IMMUTABLE)
    for interface in "__cuda_array_interface__", "__array_interface__":
        with contextlib.suppress(Exception):  # each library has its own for a type that it lacks
            return getattr(data, interface)["data"][1] is True
    with contextlib.suppress(Exception):
        return memoryview(data).readonly
    return False


def output(
    out: Data, layout: Layout, inputs: Iterable[Handle], stream: StreamLike
) -> tuple[Data, Handle]:
    """A job's result and its handle. A new one goes where the first input on a device is."""
    if out is None:
        for handle in inputs:
            device = handle.device
            if device and device != "cpu":
                out = new_array(device, layout, stream)
                break
        else:
            out = new_host_array(layout)
    return out.path if isinstance(out, Output) else out, _computable(written(out, layout, stream))


def complete(handle: Handle, options: TransferOptions) -> None:
    """Follows the job that wrote an output, or that was started to."""
    if handle.device is None:
        handle.publish(options)


def new_host_array(layout: Layout) -> Data:
    dtype, shape, fortran = layout
    if numpy_lacks(dtype):
        return new_array("cpu", layout)
    size = size_of(layout)
    if size < _HUGE_PAGE:
        return np.empty(shape, dtype, "F" if fortran else "C")
    # Its pages may be those of an earlier result, and no two threads fault the same huge one in.
    return np.asarray(new_array("cpu", layout))


def cuda_device_of(data: Data) -> str | None:
    """Where it tells without being exported."""
    if not hasattr(data, "__dlpack_device__"):
        return None
    kind, index = data.__dlpack_device__()
    return f"cuda:{index}" if kind == DLPACK_CUDA else None


def _wrap(data: Data, stream: StreamLike, queued: bool) -> Handle | None:
    """None unless it is in memory, and offers one of the protocols."""
    if isinstance(data, np.ndarray):
        handle = _from_numpy(data)
    elif isinstance(data, Array):
        return data._handle(stream)
    elif isinstance(data, str):  # NumPy's strings offer a buffer
        return None
    elif isinstance(data, np.generic) and not isinstance(data, bytes):
        scalar = np.asarray(data)  # its own buffer may be plain bytes, whatever its type
        scalar.flags.writeable = False
        handle = _from_numpy(scalar)
    elif hasattr(data, "__dlpack_device__"):
        handle = _from_dlpack(data, stream)
    elif interface := getattr(data, "__cuda_array_interface__", None):
        return _from_cuda_interface(data, interface, stream, queued)
    else:
        try:
            view = memoryview(data)
        except TypeError:
            return None
        handle = _core.wrap_buffer(view)
    if handle.pinned:
        _frameworks.follow_pinned(handle, data, stream, queued)
    return handle


def _from_numpy(data: "np.ndarray[Any, Any]") -> Handle:
    if type(data) is not np.ndarray and _hides_elements(data):
        raise TypeError("ferry would ignore the array's mask; use its filled() or its data")
    try:
        return _core.wrap_buffer(data)
    except ValueError:  # the buffer protocol has no word for the type
        name = data.dtype.name
        if name == "bfloat16":
            bits = np.dtype(np.uint16).newbyteorder(data.dtype.byteorder)
            return _core.wrap_buffer(data.view(bits), True)
        if is_opaque(name):
            handle = _core.wrap_buffer(data.view(np.uint8))
            handle.opaque = name
            return handle
        if data.dtype.kind in "biuf":
            raise
        raise TypeError(f"ferry has no element type {data.dtype}") from None


def _hides_elements(data: Data) -> bool:
    masked = sys.modules.get("numpy.ma")  # NumPy imports it only on demand
    return masked is not None and bool(masked.is_masked(data))


def _capsule(data: Data, **request: int) -> object:
    try:
        return data.__dlpack__(max_version=(1, 0), **request)
    except TypeError:  # a producer from before the versions
        return data.__dlpack__(**request)


def _lacks_memory(tensor: Any) -> bool:
    """A view of a storage with none would be exported with its offset for an address."""
    with contextlib.suppress(RuntimeError):  # it has no storage, which its export will say
        offset = tensor.storage_offset() * tensor.element_size()
        return bool(tensor.data_ptr() == offset and tensor.numel() and not tensor.is_meta)
    return False


def _from_dlpack(data: Data, stream: StreamLike) -> Handle:
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor):
        _frameworks.meet_torch()
        if data.is_neg():  # its export would lose the sign
            raise BufferError("the tensor is a negated view; use tensor.resolve_neg()")
        if _lacks_memory(data):
            raise ValueError("the tensor has no memory, as after its storage has been freed")
        data = data.detach()  # which keeps this storage, even if the tensor is given another
    kind, index = data.__dlpack_device__()
    if kind not in (DLPACK_CUDA, DLPACK_MANAGED):
        return _core.wrap_capsule(_capsule(data), 0)
    frameworks = _frameworks.active()
    current = _frameworks.current_streams(index, frameworks)
    owner = next((each for each in frameworks if each.owns(data)), None)
    chosen = current[frameworks.index(owner) if owner else 0]
    if stream is not None:
        chosen = stream_handle(stream)
    if stream is not None or not frameworks:
        _core.check_stream(f"cuda:{index}", chosen)  # the export would tie it to another stream
    # The producer makes our stream wait for its own, which it looks for on its current device.
    with owner.using(index) if owner else contextlib.nullcontext():
        capsule = _capsule(data, stream=chosen or LEGACY_STREAM)
    return _core.wrap_capsule(capsule, chosen)


def _from_cuda_interface(
    data: Data, interface: dict[str, Any], stream: StreamLike, queued: bool
) -> Handle:
    if interface.get("mask") is not None:
        raise TypeError("ferry takes no masked CUDA arrays")
    pointer, readonly = interface["data"]
    layout = interface["typestr"], tuple(interface["shape"]), False
    strides = None if interface.get("strides") is None else tuple(interface["strides"])

    def wrap(ordered_with: int) -> Handle:
        return _core.wrap_cuda(data, pointer, layout, strides, readonly, ordered_with)

    theirs = None if interface.get("stream") is None else stream_handle(interface["stream"])
    given = None if stream is None else stream_handle(stream)
    handle = wrap((theirs if given is None else given) or 0)
    index = cuda_index(handle.device)  # only the pointer tells
    if index is not None:
        current = _frameworks.current_streams(index)[0]
        if given is None and theirs is None and current:
            return wrap(current)
    elif 0 in layout[1]:
        return handle
    else:  # mapped host memory
        _frameworks.follow_pinned(handle, data, stream, queued)
    if theirs not in (None, handle.stream):
        handle.follow(None, theirs or 0)
    return handle


_core.connect(np.ndarray, np.empty, np.dtype, read, output, Array)
