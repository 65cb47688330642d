"""With the real PyTorch: on the CPU wherever it is installed, and on a GPU where there is one."""

import ctypes
import gc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import ferry

torch = pytest.importorskip("torch")

COUNT = 5 << 20  # of int32: enough to be staged


@pytest.fixture(params=["cpu", pytest.param("cuda:0", marks=pytest.mark.gpu)])
def place(request):
    if request.param != "cpu" and not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    return request.param


@pytest.fixture(
    params=[pytest.param(name, marks=pytest.mark.gpu) for name in ("default stream", "side stream")]
)
def stream(request):
    """The current stream. Kernels and pools are warm, since a first use waits for the device."""
    if not torch.cuda.is_available():
        pytest.skip("PyTorch has no GPU")
    chosen = torch.cuda.Stream() if request.param == "side stream" else torch.cuda.current_stream()
    with torch.cuda.stream(chosen):
        warm = [filled(0).add_(1).clone() for _ in range(4)]
        warm += [ferry.to_device(each.cpu()) for each in warm]
        torch.cuda._sleep(1)
        del warm
        torch.cuda.synchronize()
        yield chosen
    torch.cuda.synchronize()


def filled(value):
    return torch.full((COUNT,), value, dtype=torch.int32, device="cuda")


def pinned(value):
    return torch.full((COUNT,), value, dtype=torch.int32).pin_memory()


def hold_up():
    """Keeps the current stream busy for about a fifth of a second."""
    torch.cuda._sleep(400_000_000)


def only(value, data):
    return bool((data == value).all())


@pytest.mark.parametrize("name", ["bool", "uint8", "int64", "float16", "bfloat16", "float32"])
def test_tensors_go_in_and_come_out(place, name):
    source = (torch.arange(60).reshape(3, 4, 5) % 7).to(getattr(torch, name))
    for view in source, source.permute(2, 0, 1), source[1:, ::2, 3], source[:, :0], source[1, 2, 3]:
        tensor = torch.from_dlpack(ferry.to_device(view, place))
        assert (tensor.device, tensor.dtype) == (torch.device(place), view.dtype)
        assert torch.equal(tensor.cpu(), view)
        assert torch.equal(ferry.copy(torch.empty_like(view), tensor), view)
    there = source.to(place)
    assert ferry.reduce("sum", there.mT[1:], device=place) == source[1:].double().sum().item()


def test_a_parameter_is_read_and_a_negated_view_is_refused(place):
    assert ferry.reduce("sum", torch.nn.Parameter(torch.ones(5, device=place))) == 5
    with pytest.raises(BufferError, match="resolve_neg"):
        ferry.reduce("sum", torch.tensor([1j]).conj().imag)


def test_a_computation_takes_no_tensor_that_it_would_misread(place):
    assert ferry.reduce("sum", torch.ones(5, device=place)) == 5
    with pytest.raises(TypeError, match="cannot compute"):
        ferry.reduce("sum", torch.ones(5, device=place).to(torch.float8_e4m3fn))
    with pytest.raises(BufferError):
        ferry.reduce("sum", torch.eye(3, device=place).to_sparse())
    with torch.inference_mode():
        out = torch.zeros(3, device=place)
    assert ferry.map("a+1", torch.ones(3, device=place), out=out).tolist() == [2, 2, 2]


@pytest.mark.parametrize("first", [0, 2, 5 << 20])
def test_a_view_of_a_freed_storage_is_refused(place, first):
    whole, good = torch.ones(first + 4, device=place), torch.ones(4, device=place)
    view, host = whole[first:], [np.ones(4, "float32") for _ in range(10)]
    others = [good.clone() for _ in range(9)]
    whole.untyped_storage().resize_(0)
    for call in (
        lambda: ferry.reduce("sum", view),
        lambda: ferry.map("a+1", good, out=view),
        lambda: ferry.copy(view, good),
        lambda: ferry.copy(good, view),
        lambda: ferry.copy([*others, view], host),
        lambda: ferry.to_host([*others, view]),
    ):
        with pytest.raises(ValueError, match="has no memory"):
            call()


def test_a_computation_follows_a_download_to_a_pinned_tensor(stream):
    x, host = filled(2), pinned(1)
    assert ferry.reduce("sum", host) == COUNT
    hold_up()
    host.copy_(x, non_blocking=True)
    assert ferry.reduce("sum", host) == 2 * COUNT


def test_a_write_spoils_no_gradient_unnoticed(place):
    x = torch.ones(3, device=place, requires_grad=True)
    loss = (x * x).sum()
    ferry.map("a+1", x, out=x)
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        loss.backward()
    with torch.inference_mode():
        assert ferry.copy(torch.zeros(3, device=place), x).tolist() == [2, 2, 2]


def test_a_job_takes_pytorchs_devices_and_types_and_writes_its_tensors(place):
    x = torch.arange(12.0, device=place).reshape(3, 4)
    out = torch.zeros(4, 3, device=place)
    ferry.map("a*2", x, out=out.T, device=x.device)
    assert torch.equal(out.T, x * 2)
    halves = torch.from_dlpack(ferry.map("a*2", x, dtype=torch.bfloat16, device=x.device))
    assert halves.device == x.device
    assert torch.equal(halves, (x * 2).bfloat16())


def test_a_tensor_outlives_its_array(place):
    tensor = torch.from_dlpack(ferry.to_device(np.arange(1000), place))
    gc.collect()
    ferry.empty_cache()
    ferry.to_device(np.zeros(1000, "int64"), place)
    assert tensor.tolist() == list(range(1000))


def test_a_state_dict_goes_as_one_job(place):
    def model():
        layers = [torch.nn.Linear(8, 8), torch.nn.BatchNorm1d(8), torch.nn.Linear(8, 8)]
        layers[2].weight = layers[0].weight
        return torch.nn.Sequential(*layers, torch.nn.Conv2d(3, 4, 3))

    ours, theirs = model().state_dict(), model().to(place, memory_format=torch.channels_last)
    ferry.copy(theirs.state_dict(keep_vars=True), ours)
    halves = ferry.to_device(theirs.state_dict(), place, dtype=torch.bfloat16)
    assert (halves["0.weight"] is halves["2.weight"], halves._metadata) == (True, ours._metadata)
    for name, tensor in ours.items():
        want = tensor.bfloat16() if tensor.is_floating_point() else tensor
        assert torch.equal(torch.from_dlpack(halves[name]).cpu(), want)
    rows = ferry.take(ours["0.weight"], torch.tensor([7, -8], device=place), place)
    assert torch.equal(torch.from_dlpack(rows).cpu(), ours["0.weight"][[7, 0]])


def test_each_leaf_is_checked_as_one_tensor_is(place):
    x, good = torch.ones(3, device=place, requires_grad=True), torch.zeros(3)
    np.zeros(3, "float32").tofile("x.bin")
    with pytest.warns(UserWarning, match="not writable"):
        mapped = torch.from_numpy(np.memmap("x.bin", "float32", "r"))
    loss, negated = (x * x).sum(), torch.tensor([1j] * 3).conj().imag
    for dst, src, error in (
        (mapped, x, ValueError),
        (good.clone(), negated, BufferError),
        (good.clone(), good.to_sparse(), BufferError),
    ):
        with pytest.raises(error, match=r"at \[1\]"):
            ferry.copy([x, dst], [good, src])
        with pytest.raises(error):
            ferry.copy(dst, src)
    loss.backward(retain_graph=True)
    with torch.inference_mode():
        frozen = torch.ones(3, device=place)
    for dst, src in ([x, frozen], [good, good]), (x, good):
        loss = (x * x).sum()
        ferry.copy(dst, src)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()
    small = ferry.to_host([x.detach().to(torch.float8_e4m3fn), frozen], dtype="float16")
    assert [str(each.dtype) for each in small] == ["float8_e4m3fn", "float16"]


def test_a_tree_follows_a_slow_kernel(stream):
    x, host = filled(1), pinned(0)
    parts = list(x.split(COUNT // 64))
    hold_up()
    x.add_(1)
    assert all(only(2, each) for each in ferry.to_host(parts))
    hold_up()
    host.copy_(x.add(1), non_blocking=True)
    ferry.copy(parts, list(host.split(COUNT // 64)))
    assert only(3, x)


def test_a_job_overlaps_a_later_kernel(stream):
    x, source = filled(0), np.full(COUNT, 4, "int32")
    ferry.copy(x, source - 1)
    job = ferry.copy(x, source, wait=False)
    hold_up()
    job.wait()
    assert not stream.query()
    assert only(4, x)


def test_reads_follow_a_slow_kernel(stream):
    x = filled(1)
    hold_up()
    x.add_(1)
    assert only(2, ferry.to_host(x))
    hold_up()
    x.add_(1)
    assert ferry.reduce("sum", x) == 3 * COUNT
    hold_up()
    x.add_(1)
    assert only(4, ferry.to_host(x[:100], stream=torch.cuda.Stream()))


def test_a_write_follows_a_slow_reader_and_keeps_the_allocator(stream):
    x = filled(1)
    gc.collect()
    before = x.data_ptr(), ferry.pool_usage()
    hold_up()
    seen = x.clone()
    assert ferry.copy(x, np.full(COUNT, 2, "int32")) is x
    assert (only(1, seen), only(2, x)) == (True, True)
    assert (x.data_ptr(), ferry.pool_usage()) == before


def test_an_array_is_read_after_its_borrowers_kernel(stream):
    array = ferry.to_device(np.ones(COUNT, "int32"))
    hold_up()
    torch.from_dlpack(array).add_(1)
    assert only(2, ferry.to_host(array))
    assert only(2, torch.as_tensor(array, device="cuda"))


def test_a_pinned_upload_is_queued_behind_a_slow_kernel(stream):
    source, x = pinned(5), filled(0)
    hold_up()
    ferry.copy(x, source, non_blocking=True)
    tensor = torch.from_dlpack(ferry.to_device(source, non_blocking=True))
    assert not stream.query()
    del source
    others = [pinned(9), pinned(9)]  # PyTorch would hand the source's memory out again
    assert (only(5, x), only(5, tensor), only(9, others[1])) == (True, True, True)


def test_a_queued_upload_is_seen_from_another_stream(stream):
    source = pinned(6)
    hold_up()
    array = ferry.to_device(source, non_blocking=True)
    with torch.cuda.stream(torch.cuda.Stream()):
        assert only(6, torch.from_dlpack(array))


def test_ordinary_memory_is_free_after_a_non_blocking_upload(stream):
    source, x = np.full(COUNT, 7, "int32"), filled(0)
    hold_up()
    ferry.copy(x, source, non_blocking=True)
    source[:] = 0
    assert only(7, x)


def test_a_pinned_download_is_queued(stream):
    out, x = pinned(0), filled(1)
    hold_up()
    ferry.copy(out, x.add_(1), non_blocking=True)
    assert not stream.query()
    stream.synchronize()
    assert only(2, out)


def test_a_block_is_not_reused_under_a_slow_reader(stream):
    twos, other = np.full(COUNT, 2, "int32"), torch.cuda.Stream()
    tensor = torch.from_dlpack(ferry.to_device(twos - 1))
    with torch.cuda.stream(other):
        seen = torch.empty_like(tensor)
        hold_up()
        seen.copy_(tensor)
    del tensor
    for _ in range(8):
        torch.from_dlpack(ferry.to_device(twos))
    other.synchronize()
    assert only(1, seen)


def test_the_current_device_and_context_are_unchanged(stream):
    def current():
        context = ctypes.c_void_p()
        assert ctypes.CDLL("libcuda.so.1").cuCtxGetCurrent(ctypes.byref(context)) == 0
        return context.value, torch.cuda.current_device(), torch.cuda.current_stream()

    before = current()
    for index in range(torch.cuda.device_count()):
        array = ferry.to_device(np.arange(COUNT), index)
        assert ferry.reduce("max", torch.from_dlpack(array)) == COUNT - 1
        assert current() == before
    ferry.empty_cache()
    assert current() == before
    assert ferry.to_device([1]).device == f"cuda:{before[1]}"
    assert_array_equal(filled(3)[:2].cpu(), [3, 3])


def test_a_model_loads_as_safetensors_loads_it(place):
    safetensors = pytest.importorskip("safetensors.torch")
    model = {
        "weight": torch.randn(300, 70).bfloat16(),
        "odd": torch.arange(3, dtype=torch.uint8),
        "step": torch.tensor(7),
        "nothing": torch.zeros(0, 4),
    }
    safetensors.save_file(model, "m.safetensors")
    loaded = ferry.load("m.safetensors", place)
    for name, want in safetensors.load_file("m.safetensors", device=place).items():
        assert torch.equal(torch.from_dlpack(loaded.pop(name)), want)
    assert not loaded
