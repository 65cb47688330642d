"""ferry exec: the summary and the report, over the processes of an OpenCL program."""

import sys
from pathlib import Path

import pytest
from harness import BINARY, parse_json, present_devices, run
from test_exec import pytestmark  # noqa: F401

# Writes a buffer of 1 MiB twice, and reads 4 bytes as often as its argument says.
PROGRAM = """
import sys
from ctypes import CDLL, byref, c_size_t as size, c_void_p as handle, create_string_buffer

cl = CDLL("libOpenCL.so.1")
platform, device = handle(), handle()
cl.clGetPlatformIDs(1, byref(platform), None)
cl.clGetDeviceIDs(platform, size(0xFFFFFFFF), 1, byref(device), None)
cl.clCreateContext.restype = cl.clCreateCommandQueue.restype = cl.clCreateBuffer.restype = handle
context = handle(cl.clCreateContext(None, 1, byref(device), None, None, None))
queue = handle(cl.clCreateCommandQueue(context, device, size(0), None))
buffer = handle(cl.clCreateBuffer(context, size(0), size(1 << 20), None, None))
data, back = b"abcd" * (1 << 18), create_string_buffer(4)
write = cl.clEnqueueWriteBuffer
for _ in range(2):
    assert not write(queue, buffer, 1, size(0), size(1 << 20), data, 0, None, None)
for _ in range(int(sys.argv[1])):
    assert not cl.clEnqueueReadBuffer(queue, buffer, 1, size(4), size(4), back, 0, None, None)
    assert back.raw == b"abcd"
"""
COPY = [sys.executable, "-S", "program.py"]


@pytest.fixture(autouse=True)
def _program(_in_empty_folder, monkeypatch):
    if "opencl:0" not in present_devices():
        pytest.skip("there is no OpenCL device")
    Path("program.py").write_text(PROGRAM)
    monkeypatch.setenv("FERRY_EXEC_FROM", "65536")


def report(name="r.json"):
    return parse_json(Path(name).read_bytes())["result"]


def rows(name="r.json"):
    copies = report(name)["copies"]
    assert all(
        c["seconds"] > 0 and (c["api"], c["memory"]) == ("opencl", "ordinary") for c in copies
    )
    return [(c["direction"], c["count"], c["bytes"], c["accelerated"]) for c in copies]


def summary(*args, **options):
    done = run("exec", "--report", "r.json", *args, **options)
    assert done.returncode == 0, done.stderr.decode()
    return " ".join(done.stderr.decode().split())


def test_children_and_an_inner_command_are_counted():
    inner = [str(BINARY), "exec", "--quiet", "--report", "inner.json", *COPY, "5"]
    script = f"""import subprocess
children = [subprocess.Popen(words, close_fds=True) for words in [{[*COPY, "3"]}, {inner}]]
assert [child.wait() for child in children] == [0, 0]"""
    printed = summary(sys.executable, "-S", "-c", script)
    assert rows() == [("up", 4, 4 << 20, True), ("down", 8, 32, False)]
    assert rows("inner.json") == [("up", 2, 2 << 20, True), ("down", 5, 20, False)]
    assert "opencl up ordinary 4 4.0 MiB" in printed
    assert report()["advice"] == []


def test_observing_takes_nothing_and_estimates():
    printed = summary("--observe", *COPY, 5000)
    assert rows() == [("up", 2, 2 << 20, False), ("down", 5000, 20000, False)]
    estimate = report()["estimate"]
    assert (estimate["count"], estimate["bytes"]) == (2, 2 << 20)
    assert 0 <= estimate["seconds_saved"] < estimate["seconds"]
    assert "ferry would take 2 of these" in printed
    (advice,) = report()["advice"]
    assert advice.startswith("5000 tiny copies")
    assert advice in printed


def test_observing_holds_for_an_inner_command():
    summary("--observe", BINARY, "exec", "--report", "inner.json", *COPY, 1)
    for name in "r.json", "inner.json":
        assert rows(name) == [("up", 2, 2 << 20, False), ("down", 1, 4, False)]
        assert report(name)["estimate"]["count"] == 2


@pytest.mark.parametrize(("size", "taken"), [("1M", True), ("1.5MiB", False), ("0", True)])
def test_the_threshold_is_a_size(size, taken):
    summary(*COPY, 0, env={"FERRY_EXEC_FROM": size})
    assert rows() == [("up", 2, 2 << 20, taken)]


def test_a_threshold_that_is_no_size_is_refused():
    done = run("exec", "echo", "ran", env={"FERRY_EXEC_FROM": "large"})
    assert (done.returncode, done.stdout) == (2, b"")
    assert b"FERRY_EXEC_FROM: " in done.stderr


def test_the_driver_has_the_copies_if_ferry_cannot_start():
    summary("env", "FERRY_ISA=none", *COPY, 1)
    assert rows() == [("up", 2, 2 << 20, False), ("down", 1, 4, False)]


def test_a_process_runs_without_the_tally():
    assert "saw no copies" in summary("env", "FERRY_EXEC_TALLY=1:/proc/self/fd/1", *COPY, 1)
