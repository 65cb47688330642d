"""The current device and stream of PyTorch and CuPy, where the program uses them.

Neither is ever imported here. A stream is its CUDA handle, with 0 for the default stream.
"""

import contextlib
import operator
import sys
from typing import Any, Protocol

import numpy as np

from . import _core
from ._types import Data, DeviceLike, StreamLike

LEGACY_STREAM = 1  # what the protocols call the default stream


class Framework(Protocol):
    def owns(self, array: object) -> bool: ...
    def pinned(self, owner: object) -> bool: ...
    def device(self) -> int: ...
    def stream(self, device: int) -> int: ...
    def using(self, device: int) -> contextlib.AbstractContextManager[object]: ...


class _Torch:
    def __init__(self, torch: Any) -> None:
        self._torch = torch

    def owns(self, array: object) -> bool:
        return isinstance(array, self._torch.Tensor)

    def pinned(self, owner: object) -> bool:
        return self.owns(owner)

    def device(self) -> int:
        return int(self._torch._C._cuda_getDevice())

    def stream(self, device: int) -> int:
        """As PyTorch's own compiler asks, for a tenth of the cost of `current_stream`."""
        handle: int = self._torch._C._cuda_getCurrentRawStream(device)
        return 0 if handle == LEGACY_STREAM else handle

    def using(self, device: int) -> Any:
        return self._torch.cuda.device(device)

    def guard(self, tensor: Any, device: int, stream: StreamLike) -> None:
        """Has the allocator keep a tensor's memory until the stream has passed this point.

        A reference keeps its storage, but `resize_` frees the memory of a storage that lives on.
        """
        cuda = self._torch.cuda
        if stream is not None and not isinstance(stream, cuda.Stream):
            return  # a bare handle may be gone by the time that the allocator uses it
        if tensor.is_cuda:
            if stream is not None:
                tensor.record_stream(stream)
        elif tensor.untyped_storage().resizable():
            # Only a copy of PyTorch's own tells the allocator of pinned memory about a stream.
            with cuda.stream(stream):
                tensor.detach().as_strided((1,), (1,)).to(f"cuda:{device}", non_blocking=True)


class _CuPy:
    def __init__(self, cupy: Any) -> None:
        self._cupy = cupy

    def owns(self, array: object) -> bool:
        return isinstance(array, self._cupy.ndarray)

    def pinned(self, owner: object) -> bool:
        return type(owner).__module__.startswith("cupy")

    def device(self) -> int:
        return int(self._cupy.cuda.runtime.getDevice())

    def stream(self, device: int) -> int:
        return stream_handle(self._cupy.cuda.get_current_stream(device))

    def using(self, device: int) -> Any:
        return self._cupy.cuda.Device(device)


def active() -> list[Framework]:
    """Those that are using CUDA, with the one that decides first."""
    found: list[Framework] = []
    torch, cupy = sys.modules.get("torch"), sys.modules.get("cupy")
    if torch and torch.cuda.is_initialized() and torch.version.cuda:
        found.append(_Torch(torch))
    if cupy:  # it does not tell whether it has started, but with no GPU it has no current device
        with contextlib.suppress(RuntimeError):
            if not cupy.cuda.runtime.is_hip and cupy.cuda.runtime.getDevice() >= 0:
                found.append(_CuPy(cupy))
    return found


def current_streams(device: int, frameworks: list[Framework] | None = None) -> list[int]:
    """Each framework's, or else the default stream. It raises if one is capturing a graph."""
    frameworks = active() if frameworks is None else frameworks
    streams = [framework.stream(device) for framework in frameworks] or [0]
    for stream in streams if frameworks else ():
        _core.check_stream(f"cuda:{device}", stream)
    return streams


def refuse_capture(device: str, stream: StreamLike = None) -> None:
    """Raises if a current stream of the device, or the given one, is capturing a graph."""
    if (index := cuda_index(device)) is not None:
        current_streams(index)
        if stream is not None:
            _core.check_stream(device, stream_handle(stream))


def follow_pinned(handle: _core.Handle, data: Data, stream: StreamLike, queued: bool) -> None:
    """Gives pinned memory the stream, or else the current ones.

    Any library may be copying to or from it. But a copy that is only `queued` would tie their
    streams together, so it follows just the library that the memory came from.
    """
    frameworks = active()
    current = [(f"cuda:{(index := each.device())}", each.stream(index)) for each in frameworks]
    for each in current:
        _core.check_stream(*each)
    chosen = None if stream is None else stream_handle(stream)
    if chosen or not current:
        handle.follow(None, chosen or 0)
    elif chosen == 0:
        handle.follow(current[0][0], 0)
    elif queued and len(current) > 1:
        owner = _owner_of(data)
        handle.follow(*current[next((i for i, f in enumerate(frameworks) if f.pinned(owner)), 0)])
    else:
        for each in current:
            handle.follow(*each)


def _owner_of(data: Data) -> object:
    """What is behind any views."""
    while True:
        if isinstance(data, memoryview):
            data = data.obj
        elif isinstance(data, np.ndarray) and data.base is not None:
            data = data.base
        else:
            return data


_met: object = None


def meet_torch() -> None:
    """Lets the extension read PyTorch's tensors by itself, from release 2.10 on."""
    global _met
    torch = sys.modules.get("torch")
    if torch is _met or not torch or not hasattr(torch, "autograd"):
        return
    if table := getattr(torch.Tensor, "__dlpack_c_exchange_api__", None):
        tensor = torch.Tensor
        methods = tensor.is_neg, tensor.storage_offset, tensor.untyped_storage
        resizable = torch.UntypedStorage.resizable
        more = torch._C._increment_version, getattr(torch._C, "_cuda_getDevice", None)
        _core.connect_torch(table, tensor, torch.nn.Parameter, *methods, resizable, *more)
    _met = torch


def note_writes(tensors: list[Data]) -> None:
    """`note_write` for tensors that the extension has read."""
    sys.modules["torch"]._C._increment_version(tensors)


def note_write(data: Data) -> None:
    """Autograd then refuses a backward pass that needs the old values, as after `add_`."""
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor) and not data.is_inference():
        torch.autograd.graph.increment_version(data)


def guard_queued(data: Data, device: int, stream: StreamLike) -> None:
    """Follows a copy of `data` that was only queued on the stream."""
    torch = sys.modules.get("torch")
    if torch and isinstance(data, torch.Tensor):
        _Torch(torch).guard(data, device, stream)


def stream_handle(stream: StreamLike) -> int:
    if hasattr(stream, "cuda_stream"):
        stream = stream.cuda_stream
    elif hasattr(stream, "ptr"):
        stream = stream.ptr
    elif hasattr(stream, "__cuda_stream__"):
        stream = stream.__cuda_stream__()[1]
    if not hasattr(stream, "__index__") or isinstance(stream, bool):
        raise TypeError(f"stream must be a CUDA stream or its handle, not {stream!r}")
    handle = operator.index(stream)
    if handle < 0:
        raise ValueError(f"{handle} is not the handle of a CUDA stream")
    return 0 if handle == LEGACY_STREAM else handle


def cuda_index(device: str | None) -> int | None:
    return int(device[5:]) if device and device.startswith("cuda:") else None


def device_name(device: DeviceLike) -> str:
    """The library's name for a device of any framework's. "cuda" and "gpu" are the current one."""
    if platform := getattr(device, "platform", None):  # JAX numbers each platform's from 0
        device = device.local_hardware_id if platform in ("gpu", "cuda") else platform
    device = getattr(device, "id", device)
    name = f"cuda:{device}" if isinstance(device, int) else str(device)
    if name in ("cuda", "gpu") and (frameworks := active()):
        return f"cuda:{frameworks[0].device()}"
    return name


def find_device(device: DeviceLike) -> str:
    """The id of one device that is present; by default, of the current GPU."""
    return _core.find_device(device_name("gpu" if device is None else device))
