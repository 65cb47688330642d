"""--trace: a timeline in Chrome's trace event format."""

import itertools
import json
import signal
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from harness import PATIENCE, listing, output, refused, run, save, save_kernel, start

COPY = "FERRY_ELEMENT(float a, float *out) { *out = a; }"
JOBS = [
    "map sin(a)*exp(a) in.npy -o out.npy",
    "scan max in.npy -o out.npy",
    "run kernel.c in.npy -o out.npy",
    "reduce max in.npy",
    "reduce max --of -a in.npy --axis 0 -o out.npy",
]


def read_tracks():
    """The steps of trace.json, by the name of their process and the number of their track."""
    events = json.loads(Path("trace.json").read_text())["traceEvents"]
    names = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    tracks = defaultdict(list)
    for event in events:
        if event["ph"] == "X":
            assert event["ts"] >= 0
            assert event["dur"] >= 0
            tracks[names[event["pid"]], event["tid"]].append(event)
    return tracks


@pytest.mark.parametrize("line", JOBS)
def test_every_job_has_a_timeline(line):
    save_kernel(COPY)
    save(np.ones((100, 300), "f4"))
    assert output(*line.split(), "--trace", "trace.json") == output(*line.split())
    assert read_tracks()


def test_device_tracks_show_uploads_kernels_and_downloads(accelerator):
    array = np.ones(1 << 18, "f4")
    save(array)
    options = ["--device", accelerator, "--route", "staged", "--chunk", "128K"]
    output(*JOBS[0].split(), *options, "--trace", "trace.json")
    steps = defaultdict(list)
    for (process, _), track in read_tracks().items():
        if accelerator not in process:
            continue
        for earlier, later in itertools.pairwise(track):
            assert earlier["ts"] + earlier["dur"] <= later["ts"]  # a queue runs in order
        for step in track:
            steps[step["name"]].append(step["args"]["bytes"])
    assert sum(steps["upload"]) == sum(steps["download"]) == array.nbytes
    assert len(steps["kernel"]) == 8


@pytest.mark.parametrize(
    "line", ["map a+ in.npy", "run kernel.c in.npy", "scan sum absent.npy", "scan sum in.npy"]
)
def test_failed_job_has_a_timeline(line):
    save_kernel("int nothing;")
    save(np.full(100, 2**62))
    assert run(*line.split(), "-o", "out.npy", "--trace", "trace.json").returncode == 2
    assert bool(read_tracks()) == (line == "scan sum in.npy")
    assert listing() == ["in.npy", "kernel.c", "trace.json"]


def test_interrupted_job_has_a_timeline():
    with start("reduce", "sum", "-", "--dtype", "uint8", "--trace", "trace.json") as job:
        job.stdin.write(bytes(4 << 20))  # more than a pipe holds, so the job is under way
        job.stdin.flush()
        job.send_signal(signal.SIGINT)
        assert job.wait(PATIENCE) == -signal.SIGINT
    assert read_tracks()


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("absent/trace.json", "absent/trace.json"),
        (".", "Is a directory"),
        ("-", "needs a file"),
        ("./in.npy", "overwrite in.npy"),
        ("out.npy", "overwrite out.npy"),
        ("/dev/full", "No space"),
    ],
)
def test_bad_paths_leave_no_output(path, words):
    before = Path(save(np.ones(3))).read_bytes()
    assert words in refused("scan", "sum", "in.npy", "-o", "out.npy", "--trace", path)
    assert listing() == ["in.npy"]
    assert Path("in.npy").read_bytes() == before
