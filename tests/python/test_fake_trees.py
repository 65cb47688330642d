"""Trees, and the exchange interface, in order with the streams of the fake CUDA driver."""

import sys
import weakref

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from standins import (
    ExchangeTensor,
    Memory,
    Tensor,
    capturing,
    cupy_like,
    driver,
    finish,
    managed,
    new_stream,
    pending,
    pinned,
    torch_with_exchange,
)

import ferry

OLD, NEW = np.arange(100, dtype="int32"), np.arange(100, 200, dtype="int32")

pytestmark = [pytest.mark.usefixtures("fake_driver"), pytest.mark.filterwarnings("ignore:.*NVRTC")]


@pytest.fixture
def current(monkeypatch):
    stream = new_stream()
    monkeypatch.setitem(sys.modules, "torch", torch_with_exchange([stream, 0]))
    ferry.to_host(OLD)
    return stream


def tensors(count, stream):
    """Neighbours in one allocation."""
    memory = Memory.of(np.tile(OLD, count))
    return memory, [
        ExchangeTensor(Memory(memory.address + 400 * i, 100), stream) for i in range(count)
    ]


@pytest.mark.parametrize("count", [1, 2, 20])
@pytest.mark.parametrize("given", [False, True])
def test_every_leaf_follows_its_stream(current, count, given):
    how = {"stream": new_stream()} if given else {}
    memory, there = tensors(count, current)
    memory.queue_write(np.tile(NEW, count), current)
    assert_array_equal(ferry.to_host(there, **how), [NEW] * count)
    being_filled = Memory.of(OLD + 7).queue_read(how.get("stream", current))
    ferry.copy(there, [OLD] * (count - 1) + [being_filled], **how)
    assert_array_equal(memory.now[-100:], OLD + 7)
    assert [each.version for each in there] == [1] * count
    being_filled = Memory.of(OLD + 8).queue_read(current)
    arrays = ferry.to_device([*(OLD + i for i in range(count)), being_filled])
    assert_array_equal(ferry.to_host(arrays)[-1], OLD + 8)


def test_one_copy_follows_the_stream_of_pinned_memory(current):
    near, far = ExchangeTensor(Memory.of(OLD), current), ExchangeTensor(Memory.of(OLD, 1))
    for tensor in near, far, np.empty_like(OLD):
        ferry.copy(tensor, Memory.of(NEW).queue_read(current))
        assert_array_equal(ferry.to_host(tensor), NEW)
    assert (near.asked, near.version) == ([], 1)


def test_the_driver_is_asked_once_for_an_allocation(current):
    _, there = tensors(200, current)
    before = driver.fake_calls(b"cuPointerGetAttributes")
    ferry.copy(there, [NEW + i for i in range(200)])
    assert driver.fake_calls(b"cuPointerGetAttributes") - before < 20
    assert [each.memory.now[0] for each in there] == list(range(100, 300))


def on_host(array):
    tensor = ExchangeTensor(Memory(array.ctypes.data, len(array)))
    tensor.__dlpack_device__, tensor.array = lambda: (1, 0), array
    return tensor


def test_a_computation_follows_a_tensor_that_it_does_not_export(current):
    source, out = (ExchangeTensor(Memory.of(OLD), current) for _ in range(2))
    source.memory.queue_write(NEW, current)
    seen = out.memory.queue_read(current)
    ferry.map("a+1", source, out=out)
    assert (seen.tolist(), out.memory.now.tolist()) == (OLD.tolist(), (NEW + 1).tolist())
    assert (source.asked, out.asked, source.version, out.version) == ([], [], 0, 1)


@pytest.mark.parametrize("mode", [0, 2])
def test_a_computation_on_a_tensor_heeds_each_frameworks_capture(current, monkeypatch, mode):
    tensor, other = ExchangeTensor(Memory.of(OLD), current), new_stream()
    with capturing(current, mode), pytest.raises(NotImplementedError, match="being captured"):
        ferry.map("a+1", OLD, out=tensor)
    assert tensor.version == 0
    monkeypatch.setitem(sys.modules, "cupy", cupy_like(0, [other, 0]))
    with capturing(other, mode), pytest.raises(NotImplementedError, match="being captured"):
        ferry.reduce("sum", tensor)


def test_many_plain_tensors_need_no_handles(current, monkeypatch):
    memory, there = tensors(30, current)
    host = [on_host(NEW + i) for i in range(29)] + [on_host(Memory.of(OLD + 7).queue_read(current))]
    with monkeypatch.context() as patch:
        patch.delattr(ferry._core, "wrap_leaves")
        ferry.copy([there[5], *there], [host[0], *host])  # of tied ones, the last counts
        assert memory.now[::100].tolist() == [*range(100, 129), 7]
        memory.queue_write(np.arange(3000), current)
        ferry.copy(host, there)
    with capturing(current, 0), pytest.raises(NotImplementedError, match="graph"):
        ferry.copy(there, host)
    assert_array_equal([each.array for each in host], np.arange(3000).reshape(30, 100))
    assert [each.version for each in (there[0], there[5], host[0])] == [1, 2, 1]
    there[9].memory.address += 4
    with pytest.raises(ValueError, match=r"at \[10\]: the destination overlaps"):
        ferry.copy(there, host)
    there[9].memory.count = 99
    with pytest.raises(ValueError, match=r"at \[9\]: cannot copy shape"):
        ferry.copy(there, host)
    assert there[0].version == 1


@pytest.mark.parametrize("wait", [True, False])
def test_new_arrays_of_plain_leaves_follow_the_stream(current, monkeypatch, wait):
    def result(call, tree):
        return call(tree) if wait else call(tree, wait=False).wait()

    monkeypatch.delattr(ferry._core, "wrap_leaves")
    memory, there = tensors(20, current)
    memory.queue_write(np.arange(2000), current)
    assert_array_equal(result(ferry.to_host, there), np.arange(2000).reshape(20, 100))
    host = [*(on_host(NEW + i) for i in range(19)), Memory.of(OLD + 7).queue_read(current)]
    back = result(ferry.to_host, result(ferry.to_device, host))
    assert [each[0] for each in back] == [*range(100, 119), 7]


@pytest.mark.parametrize("framework", [True, False])
def test_a_pinned_leaf_is_followed_to_any_device(request, framework):
    stream = request.getfixturevalue("current") if framework else 0
    for device in "cuda:0", "cuda:1":
        leaves = [*(NEW + i for i in range(19)), Memory.of(OLD + 7).queue_read(stream)]
        there = ferry.to_device(leaves, device)
        assert ferry.to_host(there)[19][0] == 7
        leaves[19] = Memory.of(OLD + 8).queue_read(stream)
        ferry.copy(there, leaves)
        assert ferry.to_host(there)[19][0] == 8


def test_many_tensors_follow_the_stream_of_each_framework(current, monkeypatch):
    other = new_stream()
    monkeypatch.setitem(sys.modules, "cupy", cupy_like(0, [other, 0]))
    memory, there = tensors(10, current)
    memory.queue_write(np.tile(NEW, 10), other)
    assert_array_equal(ferry.to_host(there), [NEW] * 10)


def test_a_target_keeps_the_storage_that_it_was_read_with(current, monkeypatch):
    """Another thread may get its turn while a source's block is being opened."""
    sources, targets = ferry.to_device([NEW + i for i in range(10)]), []
    for _ in sources:
        targets.append(on_host(OLD.copy()))
        targets[-1].memory.array = targets[-1].array
    storage, handle = weakref.ref(targets[0].memory), ferry._pool.Lease.handle
    alive = []

    def replace_and_open(lease, *arguments):
        targets[0].memory = targets[0].array = None
        alive.append(storage() is not None)
        return handle(lease, *arguments)

    monkeypatch.setattr(ferry._pool.Lease, "handle", replace_and_open)
    ferry.copy(targets, sources, progress=lambda *_: None)
    assert alive == [True]


@pytest.mark.parametrize("place", [0, 9])
def test_managed_memory_cannot_be_on_both_sides(current, place):
    both, (_, there) = managed(np.arange(200)), tensors(9, current)
    there.append(ExchangeTensor(Memory(both.ctypes.data + 200, 100), current))
    host = [NEW + i for i in range(10)]
    host[place] = both[:100]
    for ends in (there, host), (host, there):
        with pytest.raises(ValueError, match="the source overlaps"):
            ferry.copy(*ends)
    assert both.tolist() == list(range(200))


def test_targets_of_several_kinds(current):
    memory, there = tensors(10, current)
    arrays = ferry.to_device([OLD + i for i in range(10)])
    for targets in [*there, *arrays], [*arrays, *there]:
        ferry.copy(targets, [NEW + i for i in range(20)])
        assert [each[0] for each in ferry.to_host(targets)] == list(range(100, 120))
    assert (memory.now[0], [each.version for each in there]) == (110, [2] * 10)


@pytest.mark.parametrize("wait", [True, False])
def test_new_tensors_are_filled_after_the_stream(current, monkeypatch, wait):
    monkeypatch.delattr(ferry._core, "wrap_leaves")
    (memory, there), host = tensors(3, current), [on_host(NEW + i) for i in range(3)]
    memory.queue_write(np.zeros(300), current)  # for the memory's last owner
    back = [on_host(OLD.copy()) for _ in host]
    for ends in (there, host), (back, there):
        if job := ferry._pairs.Transfer({}, wait=wait).fill(*ends):
            job.wait()
    assert_array_equal([each.array for each in back], [NEW, NEW + 1, NEW + 2])


def test_a_tensor_that_overruns_its_allocation_is_refused(current):
    memory, there = tensors(3, current)
    there[2].memory.count = 101
    with pytest.raises(ValueError, match=r"at \[2\]: .*ends before"):
        ferry.copy(there, [NEW, NEW, np.zeros(101, "int32")])
    assert (memory.now[0], there[0].version) == (0, 0)


def test_a_capture_survives_a_tree(current):
    memory, there = tensors(20, current)
    with capturing(current, 0):
        for refused in (
            lambda: ferry.copy(there[0], NEW),
            lambda: ferry.copy(there, [NEW] * 20),
            lambda: ferry.copy(there, [NEW] * 20, wait=False),
            lambda: ferry.to_host(there),
            lambda: ferry.to_host(there, wait=False),
            lambda: ferry.to_device([OLD, NEW]),
            lambda: ferry.to_device([OLD, NEW] * 10),
        ):
            with pytest.raises(NotImplementedError, match="graph"):
                refused()
    assert memory.now.max() == 99


def test_the_pinned_leaves_of_a_tree_are_queued(current):
    memory, there = tensors(3, current)
    sources = [pinned(NEW), NEW + 1, pinned(NEW + 2)]
    watched = weakref.ref(sources[0])
    ferry.copy(there, sources, non_blocking=True)
    del sources
    assert (memory.now[::100].tolist(), watched() is None) == ([0, 101, 0], False)
    finish(current)
    assert memory.now[::100].tolist() == [100, 101, 102]
    arrays = ferry.to_device([pinned(OLD), pinned(NEW)], non_blocking=True)
    assert pending() >= 2
    assert_array_equal(ferry.to_host(arrays, stream=new_stream()), [OLD, NEW])


def test_a_job_follows_earlier_work_and_not_later(current):
    tensor = Tensor(Memory.of(OLD), current)
    tensor.memory.queue_write(NEW, current)
    job = ferry.to_host(tensor, wait=False)
    later = Memory.of(NEW).queue_read(current)
    assert_array_equal(job.wait(), NEW)
    assert later[0] == -1
