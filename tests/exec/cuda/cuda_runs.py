"""Runs a program with and without `ferry exec`."""

import contextlib
import json
import os
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

FERRY = Path(os.environ.get("FERRY_BIN", "build/ferry")).resolve()
PROGRAMS = FERRY.parent / "tests/exec/cuda"
FAKE = {"LD_LIBRARY_PATH": str(FERRY.parent / "tests/fake/driver")}
HAS_GPU = Path("/dev/nvidiactl").exists()


@dataclass
class Outcome:
    output: str
    report: dict

    def count(self, **wanted):
        rows = self.report["copies"]
        return sum(row["count"] for row in rows if wanted.items() <= row.items())

    @property
    def taken(self):
        return self.count(accelerated=True)


def run(command, env=None, flags=(), least=4096, compare=True):
    """The program must succeed, and print the same either way. `least` forces the threshold."""
    env = {**os.environ, **(env or {}), "FERRY_EXEC_FROM": str(least or "")}
    with tempfile.TemporaryDirectory() as folder:
        report = Path(folder) / "report.json"
        prefixes = [[FERRY, "exec", "--quiet", "--report", report, *flags, "--"]] + [[]] * compare
        runs = [
            subprocess.Popen(
                [str(word) for word in (*prefix, *command)],
                env=env,
                cwd=folder,
                text=True,
                start_new_session=True,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
            for prefix in prefixes
        ]
        try:
            said = [each.communicate(timeout=300) for each in runs]
        finally:
            for each in runs:
                with contextlib.suppress(ProcessLookupError):
                    os.killpg(each.pid, signal.SIGKILL)
        assert runs[-1].returncode == 0, said[-1]
        assert runs[0].returncode == 0, said[0]
        assert said[0][0].splitlines() == said[-1][0].splitlines()
        return Outcome(said[0][0], json.loads(report.read_text())["result"])
