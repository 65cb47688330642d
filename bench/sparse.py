"""Streams sparse files far larger than the device budget through the ferry command."""

import argparse
import contextlib
import json
import math
import os
import statistics
import subprocess
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import harness
from harness import GIB, MIB, Table, require, size_text
from sparse_file import SparseFile

TINY = 1 * MIB
HOST_LIMIT = 256 * MIB
LINEAR_LIMIT = 1.25  # seconds per GiB of the large file, over those of the small one
TOLERANCES = {"mean": 1e-13, "std": 1e-9}  # relative; the other statistics are exact


@dataclass
class Run:
    wall_seconds: float
    job_seconds: float
    host_peak: int
    device_peak: int
    resident_peak: int


def ferry(build: Path, words: Sequence[str], inherit: Sequence[int] = ()) -> tuple[Any, int]:
    """The command's JSON, and the peak resident bytes of its process."""
    command = [str(build.resolve() / "ferry"), *words, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, pass_fds=inherit) as process:
        output = process.stdout.read() if process.stdout else b""
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    require(process.returncode == 0, f"ferry {' '.join(words)} ended with {process.returncode}")
    return json.loads(output), usage.ru_maxrss * 1024


def gpu_devices(build: Path) -> list[str]:
    """The first CUDA device and the same GPU through OpenCL, or else the first OpenCL GPU."""
    devices = ferry(build, ["devices"])[0]["result"]["devices"]
    cuda = [d["id"] for d in devices if d["backend"] == "cuda"][:1]
    opencl = [d for d in devices if d["backend"] == "opencl" and d["kind"] == "gpu"]
    opencl.sort(key=lambda d: d["same_as"] not in cuda)
    for backend, found in (("cuda", cuda), ("opencl", opencl)):
        if not found:
            print(f"{backend}: skipped: no GPU")
    return cuda + [d["id"] for d in opencl[:1]]


def reduce(args: argparse.Namespace, device: str, file: SparseFile) -> Run:
    """Runs the job once and checks its answer."""
    expected = file.statistics()
    words = ["reduce", ",".join(expected), file.path, "--dtype", "float32", "--quiet"]
    words += ["--device", device, "--device-memory", str(args.device_memory)]
    for flag, value in (("--threads", args.threads), ("--chunk", args.chunk)):
        words += [flag, str(value)] if value else []
    with file.uncached():
        start = time.perf_counter()
        reply, resident_peak = ferry(args.build, words, [file.fd])
        seconds = time.perf_counter() - start

    what = f"{size_text(file.size)} on {device}"
    for name, want in expected.items():
        got = reply["result"][name]
        right = isinstance(got, int | float) and math.isclose(
            got, want, rel_tol=TOLERANCES.get(name, 0)
        )
        require(right, f"{what}: {name} is {got!r}, not {want!r}")
    run = reply["run"]
    shares = {each["id"]: each["bytes"] for each in run["devices"]}
    require(shares == {device: file.size}, f"{what}: the bytes went to {shares}")
    device_peak = run["devices"][0]["peak_memory"]
    return Run(seconds, run["seconds"], run["peak_host_memory"], device_peak, resident_peak)


def summarise(runs: Sequence[Run]) -> Run:
    """The median times and the worst peaks."""
    return Run(
        statistics.median(run.wall_seconds for run in runs),
        statistics.median(run.job_seconds for run in runs),
        max(run.host_peak for run in runs),
        max(run.device_peak for run in runs),
        max(run.resident_peak for run in runs),
    )


def measure_device(
    table: Table, args: argparse.Namespace, device: str, files: Sequence[SparseFile]
) -> None:
    tiny, small, large = files
    reduce(args, device, tiny)  # compiles the kernel and caches it
    # The large file is long enough to be its own average. It runs amid the others' rounds.
    schedule = [tiny, small] * args.rounds
    schedule.insert(len(schedule) // 2, large)
    runs = [(file, reduce(args, device, file)) for file in schedule]
    results = {file: summarise([run for of, run in runs if of is file]) for file in files}

    for file, run in results.items():
        fits = run.host_peak < HOST_LIMIT and run.device_peak <= args.device_memory
        peaks = (run.host_peak, run.device_peak, run.resident_peak)
        print(
            f"{device:9} {size_text(file.size):>5} {run.wall_seconds:7.2f} {run.job_seconds:7.2f}",
            f"{file.size / 1e9 / run.job_seconds:6.1f}",
            *(f"{peak / MIB:7.1f}" for peak in peaks),
            table.judge(fits),
        )

    # Left in, the fixed cost would flatter the large file.
    fixed = results[tiny].job_seconds
    base, pace = ((results[f].job_seconds - fixed) / (f.size / GIB) for f in (small, large))
    require(base > 0, f"{size_text(small.size)} is too little to time; raise --small")
    print(
        f"{device:9} s/GiB {pace:.4f} at {size_text(large.size)}, {base:.4f} at",
        f"{size_text(small.size)}: ratio {pace / base:.3f}, at most {LINEAR_LIMIT}",
        table.judge(pace / base <= LINEAR_LIMIT),
        flush=True,
    )


def measure(table: Table) -> None:
    flags = harness.parser(__doc__, rounds=3)
    flags.add_argument("--small", type=harness.size, default="10G", help="the first file's size")
    flags.add_argument("--large", type=harness.size, default="100G", help="the second's")
    flags.add_argument("--spacing", type=harness.size, default="2M", help="bytes for each value")
    flags.add_argument("--device-memory", type=harness.size, default="1G", help="the budget")
    flags.add_argument("--device", action="append", help="in place of the GPU; may be repeated")
    flags.add_argument("--dir", type=Path, help="put the files on this disk, not in memory")
    args = flags.parse_args()
    if not TINY < args.small < args.large:
        flags.error(f"--small must lie between {size_text(TINY)} and --large")
    devices = args.device or gpu_devices(args.build)
    if not devices:
        return

    where = "on disk, evicted while read" if args.dir else "in memory, where holes are never cached"
    print(f"Sparse files {where}. Every answer is checked.")
    print(f"Targets: host under {size_text(HOST_LIMIT)}, device {size_text(args.device_memory)}")
    print(f"{'':9} {'size':>5}  wall s   job s   GB/s    host  device RSS MiB", flush=True)
    with contextlib.ExitStack() as stack:
        files = [
            stack.enter_context(contextlib.closing(SparseFile(size, args.spacing, args.dir)))
            for size in (TINY, args.small, args.large)
        ]
        for device in devices:
            measure_device(table, args, device, files)


if __name__ == "__main__":
    harness.main(measure)
