"""The body of scripts/demo: one reduction on every usable device, side by side.

Usage: demo.py FERRY [FILE] [FERRY_OPTION...]
"""

import json
import random
import shlex
import struct
import subprocess
import sys
import tempfile
import time
from array import array
from pathlib import Path
from typing import Any

STATISTICS = "sum,min,max,mean,std"
MIB = 1 << 20
GENERATED_BYTES = 512 * MIB
LEAST_BUDGET = MIB // 4

Json = dict[str, Any]


class FerryError(Exception):
    """The message of a command that failed."""


def call(command: list[str]) -> Json:
    done = subprocess.run([*command, "--json"], capture_output=True, text=True, check=False)
    if done.returncode:
        raise FerryError(done.stderr.strip() or f"ferry ended with status {done.returncode}")
    reply: Json = json.loads(done.stdout)
    return reply


def generate(path: Path) -> None:
    """Writes float32 noise. Python draws numbers slowly, so rotations of one block are repeated."""
    source = random.Random(1)
    block = array("f", (source.gauss(100, 15) for _ in range(MIB // 4)))
    order = "<" if sys.byteorder == "little" else ">"
    fields = {"descr": f"{order}f4", "fortran_order": False, "shape": (GENERATED_BYTES // 4,)}
    header = repr(fields).ljust(117) + "\n"
    with path.open("wb") as file:
        file.write(b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header)) + header.encode())
        for _ in range(GENERATED_BYTES // MIB):
            cut = source.randrange(len(block))
            file.write(block[cut:] + block[:cut])


def size_text(size: float) -> str:
    for unit in ("bytes", "KiB", "MiB", "GiB"):
        if size < 1024:
            return f"{size:.4g} {unit}"
        size /= 1024
    return f"{size:.4g} TiB"


def has_option(options: list[str], name: str) -> bool:
    return any(option.split("=")[0] == name for option in options)


def usable_devices(ferry: str) -> dict[str, str]:
    """Names by id. Says why any other is left out, and what to install for it."""
    machine = call([ferry, "devices"])["result"]
    usable = {}
    for device in machine["devices"]:
        if device["copy_only"]:
            print(f"Not on {device['id']}: {device['copy_only']}")
        elif not device["doubles"]:
            print(f"Not on {device['id']}: it has no 64-bit floating point")
        else:
            usable[device["id"]] = device["name"]
    for backend in machine["backends"]:
        if not backend["available"]:
            print(f"Not through {backend['name']}: {backend['reason']}")
    return usable


def run_on(command: list[str], name: str) -> Json:
    """Prints one row of the table, and returns the result."""
    seconds = []
    for _ in range(2):
        start = time.perf_counter()
        reply = call(command)
        seconds.append(time.perf_counter() - start)
    devices = reply["run"]["devices"]
    ids = ",".join(device["id"] for device in devices) or "none"
    peak = max((device["peak_memory"] for device in devices), default=0)
    print(f"{ids:10}{seconds[0]:9.3f} s{seconds[1]:9.3f} s{size_text(peak):>16}   {name}")
    result: Json = reply["result"]
    return result


def compare(ferry: str, path: Path, options: list[str]) -> int:
    size = path.stat().st_size
    command = [ferry, "reduce", STATISTICS, str(path), *options]
    if not has_option(options, "--device-memory"):
        command += ["--device-memory", f"{max(size // 16, LEAST_BUDGET) // 1024}K"]
    if has_option(options, "--device"):
        runs = [(command, "")]
    else:
        runs = [([*command, "--device", id_], name) for id_, name in usable_devices(ferry).items()]

    print(
        f"\nferry {shlex.join(command[1:])}\non {size_text(size)}, twice on each device.", end=" "
    )
    print("Times are of the whole process; the first may compile kernels.\n")
    print(f"{'device':10}{'first':>11}{'second':>11}{'device memory':>16}")
    results = [run_on(*run) for run in runs]

    # As text, so that -0.0 differs from 0.0.
    if len({json.dumps(result) for result in results}) > 1:
        print("\nThe answers DIFFER, which is a fault in ferry:")
        for (run, _), result in zip(runs, results, strict=True):
            print(f"  {run[-1]:10}{json.dumps(result):.400}")
        return 1
    print(f"\nAll {len(results)} answers are identical:" if results[1:] else "\nThe answer:")
    for statistic, value in results[0].items():
        print(f"  {statistic:6}{json.dumps(value):.200}")
    return 0


def main() -> int:
    ferry, *options = sys.argv[1:]
    try:
        if options and (options[0] == "-" or not options[0].startswith("-")):
            path = Path(options[0])
            if not path.is_file():
                raise FerryError(f"demo: {path} is not a regular file, which each device can read")
            return compare(ferry, path, options[1:])
        with tempfile.TemporaryDirectory(prefix="ferry-demo-") as folder:
            path = Path(folder, "noise.npy")
            generate(path)
            return compare(ferry, path, options)
    except (FerryError, OSError) as error:
        print(error, file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
