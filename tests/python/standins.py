"""Small libraries on the fake CUDA driver, whose queued work happens only when it is waited for.

They speak the protocols through ctypes, and share no code with the package.
"""

import contextlib
import copy
import ctypes
import types
from ctypes import POINTER, byref, c_char_p, c_int64, c_size_t, c_uint, c_uint64, c_void_p

import numpy as np
import pytest

try:
    driver = ctypes.CDLL("libcuda.so.1")
    driver.fake_misuse.restype = c_char_p
except (OSError, AttributeError):
    pytest.skip("the fake CUDA driver is not on LD_LIBRARY_PATH", allow_module_level=True)


def struct(**fields):
    return type("Struct", (ctypes.Structure,), {"_fields_": list(fields.items())})


_COUNTS = "references allocations pinnings streams events modules pending"
_BYTES = dict.fromkeys(["pageable_bytes", "pinned_bytes", "peer_bytes"], c_size_t)
driver.fake_count.restype = struct(**dict.fromkeys(_COUNTS.split(), c_uint), **_BYTES)
driver.fake_peek.restype = c_void_p
Fault = struct(function=c_char_p, nth=c_uint, more=c_uint, result=c_uint)
DLTensor = struct(
    data=c_uint64,
    device=ctypes.c_int32 * 2,
    ndim=ctypes.c_int32,
    dtype=ctypes.c_uint8 * 4,
    shape=POINTER(c_int64),
    strides=POINTER(c_int64),
    byte_offset=c_uint64,
)
Deleter = ctypes.CFUNCTYPE(None, c_void_p)
Legacy = struct(tensor=DLTensor, manager=c_void_p, deleter=Deleter)
Versioned = struct(
    version=c_uint * 2, manager=c_void_p, deleter=Deleter, flags=c_uint64, tensor=DLTensor
)
python = ctypes.pythonapi
python.PyCapsule_New.restype = ctypes.py_object
python.PyCapsule_GetPointer.restype = c_void_p
NAMES = {Legacy: b"dltensor", Versioned: b"dltensor_versioned"}
EXPORTED = []
USED_NAMES = {kind: b"used_" + name for kind, name in NAMES.items()}


def call(function, *arguments, device=0):
    context = c_void_p()
    assert driver.cuInit(0) == driver.cuDevicePrimaryCtxRetain(byref(context), device) == 0
    driver.cuCtxPushCurrent_v2(context)
    try:
        assert getattr(driver, function)(*arguments) == 0, driver.fake_misuse()
    finally:
        driver.cuCtxPopCurrent_v2(byref(context))


def pending():
    return driver.fake_count().pending


def new_stream(device=0):
    stream = c_void_p()
    call("cuStreamCreate", byref(stream), 1, device=device)
    return stream.value


def finish(stream, device=0):
    call("cuStreamSynchronize", c_void_p(stream), device=device)


def pinned(values):
    values, address = np.asarray(values), c_void_p()
    call("cuMemHostAlloc", byref(address), c_size_t(values.nbytes), 1)
    memory = (ctypes.c_char * values.nbytes).from_address(address.value)
    array = np.ndarray(values.shape, values.dtype, memory)
    array[...] = values
    return array


def managed(values):
    address = c_uint64()
    call("cuMemAllocManaged", byref(address), c_size_t(4 * len(values)), 1)
    array = Memory(address.value, len(values)).now
    array[:] = values
    return array


class Memory:
    """int32 elements at a device address."""

    def __init__(self, address, count, device=0):
        self.address, self.count, self.device = address, count, device

    @classmethod
    def of(cls, values, device=0):
        address = c_uint64()
        call("cuMemAlloc_v2", byref(address), c_size_t(4 * len(values)), device=device)
        memory = cls(address.value, len(values), device)
        memory.now[:] = values
        return memory

    @property
    def now(self):
        """What it holds, whatever is still queued."""
        storage = driver.fake_peek(c_uint64(self.address))
        return np.ctypeslib.as_array((ctypes.c_int32 * self.count).from_address(storage))

    def queue_write(self, values, stream):
        source = pinned(np.int32(values))
        self._queue("HtoD", c_uint64(self.address), c_void_p(source.ctypes.data), stream)

    def queue_read(self, stream, seen=None):
        """Stands for a kernel: the result shows what it saw when its turn came."""
        seen = pinned(np.full(self.count, -1, "int32")) if seen is None else seen
        self._queue("DtoH", c_void_p(seen.ctypes.data), c_uint64(self.address), stream)
        return seen

    def _queue(self, way, to, source, stream):
        size = c_size_t(4 * self.count)
        call(f"cuMemcpy{way}Async_v2", to, source, size, c_void_p(stream), device=self.device)


class Tensor:
    """A DLPack producer that works on `stream`. It counts the exports that are still out."""

    def __init__(self, memory, stream=0, *, first=0, step=1, kind=Versioned, flags=0, major=1):
        self.memory, self.stream, self.stride = memory, stream, step
        self.asked, self.exports, self._kept = [], 0, []
        self._view, self._form = (first, step), (kind, flags, major)

    def __dlpack_device__(self):
        return 2, self.memory.device

    def __dlpack__(self, stream=None, **request):
        (first, step), (kind, flags, major) = self._view, self._form
        if request and kind is Legacy:
            raise TypeError("unexpected keyword")
        self.asked.append(stream)
        if stream != (self.stream or 1):
            finish(self.stream, self.memory.device)
        count = len(range(self.memory.count)[first::step])
        shape, strides = (c_int64 * 1)(count), (c_int64 * 1)(self.stride)
        device, int32 = self.__dlpack_device__(), (0, 32, 1, 0)
        tensor = DLTensor(self.memory.address, device, 1, int32, shape, strides, 4 * first)
        managed = kind(tensor=tensor, deleter=Deleter(self._deleted))
        if kind is Versioned:
            managed.version, managed.flags = (major, 0), flags
        self._kept.append(managed)
        self.exports += 1
        return python.PyCapsule_New(byref(managed), NAMES[kind], None)

    def _deleted(self, _):
        self.exports -= 1


class Interface:
    """A producer of the CUDA array interface alone."""

    def __init__(self, memory, readonly=False, **entries):
        data = memory.address, readonly
        basics = {"version": 3, "shape": (memory.count,), "typestr": "<i4", "data": data}
        self.__cuda_array_interface__ = basics | entries


class Borrowed(Memory):
    """A DLPack consumer."""

    def __init__(self, array, stream=None, kind=Versioned):
        request = {"max_version": (1, 1)} if kind is Versioned else {}
        capsule = ctypes.py_object(array.__dlpack__(stream=stream, **request))
        self._managed = kind.from_address(python.PyCapsule_GetPointer(capsule, NAMES[kind]))
        python.PyCapsule_SetName(capsule, USED_NAMES[kind])
        self.tensor = tensor = self._managed.tensor
        super().__init__(tensor.data + tensor.byte_offset, array.size, tensor.device[1])

    def give_back(self):
        self._managed.deleter(ctypes.addressof(self._managed))


class TorchTensor(Tensor):
    """As in PyTorch, an export keeps the tensor alive, and not the memory that it had then."""

    is_cuda, version = True, 0

    def is_inference(self):
        return False

    def increment_version(self):
        self.version += 1

    def is_neg(self):
        return False

    def storage_offset(self):
        return 0

    def element_size(self):
        return 4

    def data_ptr(self):
        return self.memory.address

    def detach(self):
        return copy.copy(self)

    def __dlpack__(self, stream=None, **request):
        EXPORTED.append(self)
        return super().__dlpack__(stream, **request)

    def _deleted(self, _):
        EXPORTED.remove(self)


@contextlib.contextmanager
def capturing(stream, mode):
    """It fails at the end if the capture was ruined."""
    call("cuStreamBeginCapture_v2", c_void_p(stream), mode)
    try:
        yield
    finally:
        call("cuStreamEndCapture", c_void_p(stream), byref(c_void_p()))


def torch_like(device, streams, initialised=True):
    """As much of PyTorch as ferry looks at. `streams` has the current one of each device."""
    cuda = types.SimpleNamespace(
        is_initialized=lambda: initialised,
        device=contextlib.nullcontext,
        Stream=types.SimpleNamespace,
    )
    version = types.SimpleNamespace(cuda="13")
    autograd = types.SimpleNamespace(graph=TorchTensor)
    inner = types.SimpleNamespace(
        _cuda_getDevice=lambda: device, _cuda_getCurrentRawStream=lambda index: streams[index]
    )
    return types.SimpleNamespace(
        cuda=cuda, Tensor=TorchTensor, version=version, autograd=autograd, _C=inner
    )


class ExchangeTensor(TorchTensor):
    """One that is also offered through DLPack's table of C functions."""

    def untyped_storage(self):
        return self.memory


_Describe = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.py_object, POINTER(DLTensor))
_FindStream = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_int32, ctypes.c_int32, POINTER(c_void_p))
Exchange = struct(version=c_uint * 2, unused=c_void_p * 4, describe=_Describe, stream=_FindStream)


def torch_with_exchange(streams):
    def describe(tensor, out):
        tensor.shape = (c_int64 * 1)(tensor.memory.count)
        where = tensor.memory.address, tensor.__dlpack_device__()
        out[0] = DLTensor(*where, 1, (0, 32, 1, 0), tensor.shape)
        return 0

    def find_stream(_, device, out):
        out[0] = streams[device]
        return 0

    def increment_version(tensors):
        for tensor in tensors if isinstance(tensors, list | tuple) else [tensors]:
            tensor.version += 1

    table = Exchange((1, 3), describe=_Describe(describe), stream=_FindStream(find_stream))
    capsule = python.PyCapsule_New(byref(table), b"dlpack_exchange_api", None)
    ExchangeTensor.table, ExchangeTensor.__dlpack_c_exchange_api__ = table, capsule
    torch = torch_like(0, streams)
    torch.Tensor, torch.nn = ExchangeTensor, types.SimpleNamespace(Parameter=None)
    torch.UntypedStorage = types.SimpleNamespace(resizable=lambda _: True)
    torch.autograd.graph = types.SimpleNamespace(increment_version=increment_version)
    torch._C._increment_version = increment_version
    return torch


def cupy_like(device, streams):
    cuda = types.SimpleNamespace(
        runtime=types.SimpleNamespace(getDevice=lambda: device, is_hip=False),
        get_current_stream=lambda index: types.SimpleNamespace(ptr=streams[index]),
        Device=contextlib.nullcontext,
    )
    return types.SimpleNamespace(cuda=cuda, ndarray=type("ndarray", (Tensor,), {}))
