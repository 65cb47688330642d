"""ferry exec: a program that would have led its process group can act as the leader."""

import os
import pty
import signal
import subprocess

import pytest
from harness import BINARY, PATIENCE
from test_exec import PYTHON, every_way, pytestmark, state_of, wait_until  # noqa: F401

# Starts a job as a shell does, in a group of its own that has the terminal.
SHELL = """
import os, signal, sys
if not (job := os.fork()):
    os.setpgrp()
    signal.signal(signal.SIGTTOU, signal.SIG_IGN)
    os.tcsetpgrp(0, os.getpid())
    signal.signal(signal.SIGTTOU, signal.SIG_DFL)
    os.execv(sys.argv[1], sys.argv[1:])
sys.exit(os.waitpid(job, os.WUNTRACED)[1] != 0)
"""
ASK = "print('got', input().upper())"


def start(way, *program, **options):
    """The program prints the number of its worker."""
    command = [BINARY, "exec", *way, *program]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, process_group=0, **options)
    return process, int(process.stdout.readline())


@every_way
@pytest.mark.parametrize(
    "program",
    [
        ["timeout", str(PATIENCE), *PYTHON, ASK],
        [*PYTHON, f"import os; os.setpgrp(); {ASK}"],
        [*PYTHON, f"import os; os.setpgid(os.getpid(), 0); os.tcsetpgrp(0, os.getpid()); {ASK}"],
        ["bash", "--norc", "-ic", '[[ $- == *m* ]] && "$@"; exit', "bash", *PYTHON, ASK],
    ],
    ids=["timeout", "setpgrp", "tcsetpgrp", "shell"],
)
def test_a_leader_keeps_the_terminal(way, program):
    pid, terminal = pty.fork()
    if not pid:
        os.execv(PYTHON[0], [*PYTHON, SHELL, BINARY, "exec", *way, *program])
    with open(terminal, "r+b", buffering=0) as screen:
        screen.write(b"word\n")
        assert os.waitpid(pid, 0)[1] == 0
        assert [screen.readline() for _ in "ab"] == [b"word\r\n", b"got WORD\r\n"]


@every_way
@pytest.mark.parametrize("kill", ["kill -- -$$", '"$@" "import os; os.kill(-$$, 15)"'])
def test_a_script_ends_its_group(way, kill):
    script = f"trap : TERM; sleep 600 & echo $!; read -r; {kill}; exit 7"
    process, worker = start(way, "bash", "-c", script, "bash", *PYTHON, stdin=subprocess.PIPE)
    wait_until(lambda: os.readlink(f"/proc/{worker}/exe").endswith("sleep"))
    process.communicate(timeout=PATIENCE)
    assert process.returncode == 7
    wait_until(lambda: state_of(worker) == "Z")


@every_way
@pytest.mark.parametrize(
    ("move", "group", "number"),
    [
        ("os.setpgrp()", None, signal.SIGKILL),
        ("os.setpgrp()", "os.getpid()", signal.SIGTERM),
        ("os.setpgid(0, os.getpid())", None, signal.SIGTERM),
    ],
)
def test_a_signal_to_the_job_reaches_a_leaders_workers(way, move, group, number):
    script = f"""import os, subprocess
{move}
worker = subprocess.Popen(["sleep", "600"], process_group={group})
print(worker.pid, flush=True)
worker.wait()"""
    process, worker = start(way, *PYTHON, script)
    os.killpg(process.pid, number)
    process.communicate(timeout=PATIENCE)
    wait_until(lambda: state_of(worker) == "Z")


@every_way
@pytest.mark.parametrize("place", [{}, {"process_group": 0}, {"start_new_session": True}])
def test_group_calls_answer_as_they_do_without_the_command(way, place):
    script = """import os
before = os.getpgrp()
for call in lambda: os.killpg(os.getpid(), 0), lambda: os.killpg(-2, 0), os.setpgrp:
    try:
        call()
        print(os.getpgrp() == before)
    except OSError as error:
        print(error)"""
    bare, under = (
        subprocess.check_output([*prefix, *PYTHON, script], **place)
        for prefix in ([], [BINARY, "exec", *way])
    )
    assert under == bare
