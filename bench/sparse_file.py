"""A sparse float32 file with values scattered throughout, and its exact statistics."""

import contextlib
import ctypes
import math
import os
import random
import struct
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path

ELEMENT = struct.Struct("=f")
LARGEST = 1 << 24  # float32 holds every integer up to this
SWEEP_SECONDS = 0.05


def _memory_file() -> int:
    """Portable builds of Python, such as conda's, lack os.memfd_create."""
    fd: int = ctypes.CDLL(None, use_errno=True).memfd_create(b"sparse", 0)
    if fd < 0:
        raise OSError(ctypes.get_errno(), "cannot make a file in memory; use --dir")
    return fd


class SparseFile:
    """Has no name, so it goes with the process; a child that inherits `fd` opens it as `path`.

    Reading a hole on a disk puts a page of zeros in the page cache, so a file that is small, or was
    read before, has an advantage over one that is not. With no `folder` the file is in memory
    (memfd), where holes read as zeros and are never cached. In a folder, read it within `uncached`.
    """

    def __init__(self, size: int, spacing: int, folder: Path | None) -> None:
        self.count = size // ELEMENT.size
        self.size = self.count * ELEMENT.size
        self.on_disk = folder is not None
        if folder is None:
            self.fd = _memory_file()
        else:
            self.fd, name = tempfile.mkstemp(dir=folder)
            os.unlink(name)
        self.path = f"/proc/self/fd/{self.fd}"

        self.values = self._scatter(max(2, spacing // ELEMENT.size))
        os.ftruncate(self.fd, self.size)
        for index, value in self.values.items():
            os.pwrite(self.fd, ELEMENT.pack(value), index * ELEMENT.size)
        os.fsync(self.fd)  # dirty pages cannot be evicted

    def _scatter(self, stride: int) -> dict[int, int]:
        """A non-zero whole number somewhere in each stride, and the extremes at the two ends."""
        chance = random.Random(self.count)
        values = {}
        for start in range(0, self.count, stride):
            index = chance.randrange(start, min(start + stride, self.count))
            values[index] = chance.choice((-1, 1)) * chance.randrange(1, LARGEST)
        return values | {0: -LARGEST, self.count - 1: LARGEST}

    def close(self) -> None:
        os.close(self.fd)

    def statistics(self) -> dict[str, float]:
        """Worked out in integers. The sum is exact in a double, whatever the order of addition."""
        total = sum(self.values.values())
        squares = sum(value * value for value in self.values.values())
        return {
            "sum": total,
            "min": -LARGEST,
            "max": LARGEST,
            "argmax": self.count - 1,
            "count_nonzero": len(self.values),
            "mean": total / self.count,
            "std": math.sqrt(squares * self.count - total * total) / self.count,
        }

    @contextlib.contextmanager
    def uncached(self) -> Iterator[None]:
        """Starts with none of the file in the page cache, and keeps evicting what a reader adds."""
        if not self.on_disk:
            yield
            return
        done = threading.Event()

        def evict() -> None:
            os.posix_fadvise(self.fd, 0, 0, os.POSIX_FADV_DONTNEED)

        def sweep() -> None:
            while not done.wait(SWEEP_SECONDS):
                evict()

        evict()
        sweeper = threading.Thread(target=sweep)
        sweeper.start()
        try:
            yield
        finally:
            done.set()
            sweeper.join()
