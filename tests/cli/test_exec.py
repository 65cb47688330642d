"""ferry exec: a program runs as it would by itself. The interposers have tests of their own."""

import contextlib
import os
import pty
import pwd
import select
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import pytest
from harness import BINARY, PATIENCE, parse_json, refused, run, text

LIBRARY = BINARY.parent / "libexec" / "ferry" / "libferry-exec.so"
pytestmark = pytest.mark.skipif(
    LIBRARY.exists() and b"san_init" in LIBRARY.read_bytes(),
    reason="a sanitized library cannot go into a plain program",
)
NOTHING = b"ferry exec: saw no copies between the host and a GPU\n"
PYTHON = [sys.executable, "-S", "-c"]
WAYS = {"counted": ["--"], "quiet": ["--quiet", "--"], "nested": ["--", BINARY, "exec", "--"]}
every_way = pytest.mark.parametrize("way", WAYS.values(), ids=WAYS)
as_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

# Prints each signal as it comes. The last one has the highest number, so it comes last.
LISTENER = """
import os, signal
signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals() - {signal.SIGTSTP})
print(os.getpid(), flush=True)
while (number := signal.sigwait({2, 10, 15, signal.SIGRTMIN, signal.SIGRTMAX})) != signal.SIGRTMAX:
    print(int(number), flush=True)
"""


def listen(way, **options):
    command = [BINARY, "exec", *way, *PYTHON, LISTENER]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, **options)
    return process, int(process.stdout.readline())


def state_of(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]
    except OSError:
        return "Z"


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_streams_and_words_are_the_programs():
    script = 'cat; printf "%s|" "$@"; echo warning >&2'
    done = run("exec", "sh", "-c", script, "sh", "--help", "--", "", "--quiet", data=b"in ")
    assert done.stdout == b"in --help|--||--quiet|"
    assert done.stderr == b"warning\n" + NOTHING
    assert run("exec", "-q", "true").stderr == b""


@every_way
def test_the_ending_is_the_programs(way):
    for status in (0, 1, 2, 127, 255):
        assert run("exec", *way, "sh", "-c", f"exit {status}").returncode == status
    for number in (signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV, signal.SIGPIPE):
        script = f"ulimit -c 0; kill -{int(number)} $$"
        assert run("exec", *way, "sh", "-c", script).returncode == -number


@pytest.mark.parametrize("way", ["--", "--quiet"])
def test_a_program_that_cannot_start(way):
    Path("data").write_text("echo plain")
    Path("orphan").write_text("#!/no/such/shell\n")
    Path("orphan").chmod(0o755)
    for name, status, words in [
        ("no-such\nprogram", 127, b"on the PATH"),
        ("./absent", 127, b"No such file"),
        ("./orphan", 127, b"interpreter"),
        ("orphan", 127, b"interpreter"),
        ("./data", 126, b"Permission denied"),
        ("/", 126, b"Permission denied"),
    ]:
        done = run("exec", way, name, env={"PATH": f"/bin:{Path.cwd()}"})
        assert (done.returncode, done.stderr.count(b"\n")) == (status, 1)
        assert words in done.stderr
    Path("data").chmod(0o755)
    assert text("exec", way, "./data") == "plain\n"


@every_way
def test_signal_state_and_descriptors_are_inherited(way):
    def disturb():
        for number in (signal.SIGCHLD, signal.SIGPIPE, signal.SIGHUP):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR2, signal.SIGTERM})
        os.dup2(1, 7)
        os.close(0)

    for program in (["grep", "^Sig[BI]", "/proc/self/status"], ["ls", "/proc/self/fd"]):
        for before in (disturb, lambda: None):
            bare, under = (
                subprocess.check_output([*prefix, *program], preexec_fn=before, close_fds=False)
                for prefix in ([], [BINARY, "exec", *way])
            )
            assert under == bare


@every_way
def test_a_pipe_ends_when_the_program_closes_it(way):
    command = [BINARY, "exec", *way, "sh", "-c", "exec >&-; read line"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert select.select([process.stdout], [], [], PATIENCE)[0]
        assert process.stdout.read() == b""
        assert process.poll() is None


@every_way
@pytest.mark.parametrize("send", [os.kill, os.killpg])
def test_each_signal_arrives_once(way, send):
    process, _ = listen(way, process_group=0)
    # Real-time signals are queued, so a second one could not merge with the first.
    for number in (signal.SIGINT, signal.SIGUSR1, signal.SIGTERM, *[signal.SIGRTMIN] * 3):
        send(process.pid, number)
        assert int(process.stdout.readline()) == number
    process.send_signal(signal.SIGRTMAX)
    assert process.communicate(timeout=PATIENCE)[0] == b""
    assert process.returncode == 0


def listen_with_children():
    process, program = listen(["--"], process_group=0)
    process.send_signal(signal.SIGUSR1)  # once it is passed on, the command has all its children
    assert int(process.stdout.readline()) == signal.SIGUSR1
    children = []
    for entry in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if os.getpgid(int(entry.name)) == process.pid != int(entry.name):
                children.append(int(entry.name))
    assert program in children
    return process, children


@pytest.mark.parametrize("pattern", [b"\0exec\0", b"sigwait"])
def test_a_signal_to_all_with_some_command_line_arrives_once(pattern):
    process, children = listen_with_children()
    for pid in [*children, process.pid]:
        if pattern in Path(f"/proc/{pid}/cmdline").read_bytes():
            os.kill(pid, signal.SIGRTMIN)
    process.send_signal(signal.SIGRTMAX)
    assert process.communicate(timeout=PATIENCE)[0] == b"%d\n" % signal.SIGRTMIN


def test_a_signal_to_the_children_does_not_hide_the_commands_next():
    process, children = listen_with_children()
    for pid in children:
        os.kill(pid, signal.SIGTERM)
    assert int(process.stdout.readline()) == signal.SIGTERM
    for pid in children:
        wait_until(lambda pid=pid: f"ShdPnd:\t{0:016}" in Path(f"/proc/{pid}/status").read_text())
    process.terminate()
    process.send_signal(signal.SIGRTMAX)
    assert process.communicate(timeout=PATIENCE)[0] == b"%d\n" % signal.SIGTERM


def test_only_the_program_has_its_name():
    process, children = listen_with_children()
    names = [Path(f"/proc/{pid}/cmdline").read_text().split("\0")[0] for pid in children]
    process.kill()
    process.communicate()
    assert sorted(names) == [sys.executable, "witness"]


def test_a_signal_to_the_parent_goes_to_the_caller():
    script = f'trap "echo told" USR1; "{BINARY}" exec sh -c \'kill -USR1 $PPID; sleep 0.3\''
    assert subprocess.check_output(["sh", "-c", script]) == b"told\n"


@every_way
def test_nothing_outlives_a_kill(way):
    process, program = listen(way, stderr=subprocess.PIPE)
    process.kill()
    assert process.communicate(timeout=PATIENCE) == (b"", b"")
    wait_until(lambda: state_of(program) == "Z")


@every_way
@pytest.mark.parametrize("to", ["group", "program"])
def test_stopping_and_continuing(way, to):
    process, program = listen(way, process_group=0)
    target = -process.pid if to == "group" else program
    for number in (signal.SIGTSTP, signal.SIGSTOP, signal.SIGTSTP):
        os.kill(target, number)
        assert os.WSTOPSIG(os.waitpid(process.pid, os.WUNTRACED)[1]) == number
        wait_until(lambda: state_of(program) == "T")
        os.kill(target, signal.SIGCONT)
        assert os.WIFCONTINUED(os.waitpid(process.pid, os.WCONTINUED)[1])
        process.send_signal(signal.SIGUSR1)
        assert int(process.stdout.readline()) == signal.SIGUSR1
    process.send_signal(signal.SIGRTMAX)
    assert process.communicate(timeout=PATIENCE)[0] == b""


def test_the_terminal_is_the_programs():
    pid, terminal = pty.fork()
    if not pid:
        script = "import os\nassert os.tcgetpgrp(0) == os.getpgrp()" + LISTENER
        os.execv(BINARY, [BINARY, "exec", *PYTHON, script])
    with open(terminal, "r+b", buffering=0) as screen:
        assert screen.readline().strip().isdigit()
        screen.write(b"\x03")
        assert screen.readline() == b"^C2\r\n"
        os.kill(pid, signal.SIGRTMAX)
        assert screen.readline().strip() == NOTHING.strip()
        assert os.waitpid(pid, 0)[1] == 0


@every_way
def test_the_library_is_preloaded_once_and_starts_no_driver(way):
    script = "echo $LD_PRELOAD; cat /proc/$$/maps /proc/$PPID/maps"
    printed = text("exec", *way, "sh", "-c", script, env={"LD_PRELOAD": "libm.so.6 libc.so.6"})
    assert printed.splitlines()[0] == f"libm.so.6:libc.so.6:{LIBRARY}"
    assert "libOpenCL" not in printed
    assert "libcuda" not in printed


def install(prefix):
    for source, folder in [(BINARY, "bin"), (LIBRARY, "libexec/ferry")]:
        (prefix / folder).mkdir(parents=True)
        shutil.copy(source, prefix / folder)
    return prefix / "bin" / "ferry"


@pytest.fixture
def open_folder():
    """One that other users can read."""
    with tempfile.TemporaryDirectory() as name:
        os.chmod(name, 0o755)
        yield Path(name)


@pytest.mark.parametrize("name", ["plain", "a b", "a:b", "$LIB"])
@pytest.mark.parametrize("user", [None, pytest.param(65534, marks=as_root)])
def test_it_runs_from_any_path(open_folder, name, user):
    command = [install(open_folder / name), "exec", "--quiet", "--"]
    script = "echo $LD_PRELOAD; grep -m1 libferry-exec /proc/self/maps"
    done = subprocess.run(
        [*command, *command, "sh", "-c", script], capture_output=True, user=user, cwd="/", text=True
    )
    assert (done.returncode, done.stderr) == (0, "")
    alias, mapped = done.stdout.splitlines()
    assert mapped.endswith(f"{name}/libexec/ferry/{LIBRARY.name}")
    assert Path(alias).parent.exists() == (name == "plain")


@pytest.mark.parametrize("place", [".", "libexec", f"libexec/ferry/{LIBRARY.name}"])
@pytest.mark.parametrize("by", ["mode", pytest.param("owner", marks=as_root)])
def test_a_library_that_others_can_replace_is_refused(open_folder, place, by):
    command = install(open_folder)
    if by == "mode":
        (open_folder / place).chmod(0o757)
    else:
        os.chown(open_folder / place, 65534, -1)
    done = subprocess.run([command, "exec", "echo", "ran"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (2, "")
    assert f"another user can write to {open_folder / place};" in done.stderr


def is_loaded(command):
    done = subprocess.run([command, "exec", "-q", "true"], capture_output=True, text=True)
    assert (done.returncode, "another user can write" in done.stderr) in [(0, False), (2, True)]
    return done.returncode == 0


@as_root
def test_a_group_may_write_only_if_it_holds_nobody_else(open_folder):
    command = install(open_folder)
    (open_folder / "libexec").chmod(0o775)
    is_alone = all(user.pw_gid or not user.pw_uid for user in pwd.getpwall())
    for group, safe in [(0, is_alone), (pwd.getpwnam("nobody").pw_gid, False), (54321, False)]:
        for path in (command, open_folder / "libexec"):
            os.chown(path, -1, group)
        assert is_loaded(command) == safe


@pytest.mark.parametrize(("kind", "rights"), [(2, 7), (8, 7), (2, 5)])
def test_an_access_control_list_counts(open_folder, kind, rights):
    command = install(open_folder)
    owner, group, mask, others = (1, 7, -1), (4, 5, -1), (16, 7, -1), (32, 5, -1)
    entries = sorted([owner, group, mask, others, (kind, rights, 54321)])
    value = struct.pack("<I", 2) + b"".join(struct.pack("<HHi", *each) for each in entries)
    try:
        os.setxattr(open_folder / "libexec", "system.posix_acl_access", value)
    except OSError:
        pytest.skip("the file system has no access control lists")
    assert is_loaded(command) == (rights == 5)


def test_a_link_that_others_can_replace_is_refused(open_folder):
    command = install(open_folder)
    folder = open_folder / "libexec" / "ferry"
    (folder / LIBRARY.name).rename(open_folder / LIBRARY.name)
    (folder / LIBRARY.name).symlink_to(open_folder / LIBRARY.name)
    assert is_loaded(command)
    folder.chmod(0o757)
    assert not is_loaded(command)


def test_a_missing_library_is_named(tmp_path):
    done = subprocess.run([shutil.copy(BINARY, tmp_path), "exec", "true"], capture_output=True)
    assert done.returncode == 2
    assert LIBRARY.name.encode() in done.stderr


def test_the_report():
    assert run("exec", "--report", "r.json", "sh", "-c", "cd /; kill $$").returncode == -15
    result = parse_json(Path("r.json").read_bytes())["result"]
    assert result.pop("seconds") > 0
    assert result == {"copies": [], "link": None, "estimate": None, "advice": []}
    assert parse_json(run("exec", "--report", "/dev/stdout", "true").stdout)
    assert os.listdir() == ["r.json"]


def test_a_program_that_cannot_start_leaves_no_old_report():
    Path("r.json").write_text("old")
    assert run("exec", "--report", "r.json", "./absent").returncode == 127
    assert parse_json(Path("r.json").read_bytes())["result"]["copies"] == []


def test_a_report_that_fails_late_keeps_the_programs_failure():
    for status, expected in [(0, 2), (5, 5)]:
        os.mkdir("gone")
        done = run("exec", "--report", "gone/r.json", "sh", "-c", f"rmdir gone; exit {status}")
        assert done.returncode == expected
        assert b"gone/r.json" in done.stderr


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("exec", "needs a program"),
        ("exec --observe --", "needs a program"),
        ("exec --obsreve echo", "did you mean '--observe'"),
        ("exec --report - echo", "standard output is the program's"),
        ("exec --report absent/r.json echo", "cannot write absent/r.json"),
        ("plan exec echo", "not a job"),
    ],
)
def test_bad_lines(line, words):
    assert words in refused(*line.split())
