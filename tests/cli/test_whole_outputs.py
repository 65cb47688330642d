"""The outputs of map, scan and run appear whole or not at all, and earlier files survive."""

import os
import resource
import signal
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE, listing, output, refused, run, save, save_kernel, start
from reference import assert_identical, sample

SPLIT = "FERRY_ELEMENT(int a, int *half, int *twice) { *half = a / 2; *twice = a * 2; }"
LINES = {
    "map": ["map", "a + a"],
    "scan": ["scan", "max"],
    "run": ["run", "kernel.c", "-o", "first.npy"],
}


@pytest.fixture(params=LINES)
def line(request):
    """A command that still needs its input and its last output."""
    return LINES[request.param]


@pytest.fixture
def untouched():
    """Makes an earlier out.npy, and tells whether it and the folder are as they were."""
    save_kernel(SPLIT)
    save(sample("i2", 100_000).astype("i4"))
    Path("out.npy").write_bytes(b"old")
    before = listing()
    return lambda: listing() == before and Path("out.npy").read_bytes() == b"old"


def test_file_that_cannot_grow(line, untouched):
    """The limit leaves room for the compiler's own files."""

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000))

    assert "File too large" in refused(*line, "in.npy", "-o", "out.npy", preexec_fn=limit)
    assert untouched()


def test_last_output_fails_during_the_job(line, untouched):
    message = refused(*line, "in.npy", "-o", "/dev/full", "--format", "npy")
    assert "/dev/full: No space" in message
    assert untouched()


def test_input_that_ends_early(line, untouched):
    cut = Path("in.npy").read_bytes()[:-4]
    assert "standard input" in refused(*line, "-", "-o", "out.npy", "--chunk", "16K", data=cut)
    assert untouched()


def test_interrupt(line, untouched, device):
    raw = ["-", "--dtype", "int32", "--shape", 4 << 20, "--chunk", "64K"]
    with start(*line, *raw, "-o", "out.npy", "--device", device) as job:
        job.stdin.write(bytes(4 << 20))  # more than a pipe holds, so the job is under way
        job.stdin.flush()
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == -signal.SIGINT
        assert job.stderr.read() == b""
    assert untouched()


def test_interrupt_while_spooling(line, untouched):
    with start(
        *line, "-", "--dtype", "int32", "-o", "out.npy", env=os.environ | {"TMPDIR": "."}
    ) as job:
        job.stdin.write(bytes(4 << 20))
        job.stdin.flush()
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == -signal.SIGINT
    assert untouched()


def test_overflow_in_the_last_element(untouched, device):
    save(np.append(np.ones(99_999, "i4"), np.int32(2**30)))
    message = refused(
        *LINES["map"], "in.npy", "-o", "out.npy", "--device", device, "--chunk", "16K"
    )
    assert "int32" in message
    assert untouched()


def test_overflow_in_one_output_stops_both(untouched):
    message = refused(*LINES["run"], "in.npy", "-o", "out.npy", "--out-dtype", "int16")
    assert "does not fit" in message
    assert untouched()


def test_compile_error(untouched, device):
    save_kernel("FERRY_ELEMENT(int a, int *out)\n{\n    *out = nowhere;\n}\n")
    done = run("run", "kernel.c", "in.npy", "-o", "out.npy", "--device", device)
    assert done.returncode == 2
    assert b"kernel.c:3:" in done.stderr
    assert untouched()


def test_closed_pipe(line, untouched):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as broken:
        assert "standard output" in refused(*line, "in.npy", "-o", "-", stdout=broken)
    assert untouched()


def test_output_may_replace_the_input(line, device):
    save_kernel(SPLIT)
    array = sample("i2", 100_000).astype("i4")
    output(*line, save(array), "-o", "in.npy", "--chunk", "16K", "--device", device)
    wanted = np.maximum.accumulate(array) if line[0] == "scan" else array * 2
    assert_identical(np.load("in.npy"), wanted)


def test_link_to_a_missing_file_is_followed():
    os.symlink("target.npy", "link.npy")
    output("scan", "max", save(np.arange(3)), "-o", "link.npy")
    assert Path("link.npy").is_symlink()
    assert_identical(np.load("target.npy"), np.arange(3))


def test_descriptor_is_appended_to():
    Path("log").write_bytes(b"old")
    with open("log", "ab") as log:
        line = ["scan", "max", save(np.arange(3, dtype="u1")), "--format", "raw"]
        output(*line, "-o", f"/dev/fd/{log.fileno()}", pass_fds=[log.fileno()])
    assert Path("log").read_bytes() == b"old\0\1\2"
