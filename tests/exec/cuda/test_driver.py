"""The CUDA interposer against the bare driver: the fake one, and the real one if there is a GPU."""

import os
import re
import subprocess
import sys

import pytest
from cuda_runs import FAKE, HAS_GPU, PROGRAMS, run

SEED = int(os.environ.get("FERRY_TEST_SEED", "1"))
WAYS = ["dlsym", "default", "proc", "proc2", "lazy.so", "eager.so"]
needs_gpu = pytest.mark.skipif(not HAS_GPU, reason="no NVIDIA GPU")


@pytest.fixture(params=["fake", pytest.param("real", marks=needs_gpu)])
def driver(request):
    return FAKE if request.param == "fake" else {}


def scenario(name, env, way="dlsym", **options):
    way = PROGRAMS / way if way.endswith(".so") else way
    return run([PROGRAMS / "program", way, *name.split()], env, **options)


def clean(name, env, **options):
    outcome = scenario(name, env, **options)
    assert "misuse" not in outcome.output
    return outcome


@pytest.mark.parametrize("way", WAYS)
def test_every_entry_point_is_served_however_it_is_found(driver, way):
    outcome = clean("every_form", driver, way=way)
    assert outcome.taken == outcome.count() >= 38


def test_a_program_that_is_linked_to_the_driver_is_served(driver):
    assert run([PROGRAMS / "linked"], driver).taken == 1


@pytest.mark.parametrize(
    ("seed", "threads", "context"), [(0, 1, "primary"), (1, 3, "primary"), (2, 2, "own")]
)
def test_random_sequences_give_what_the_bare_driver_gives(driver, seed, threads, context):
    steps, size = (120, 2 << 20) if driver is FAKE else (150, (4 << 20) if seed else (64 << 20))
    outcome = clean(f"random {3 * SEED + seed} {steps} {size} {threads} {context}", driver)
    assert outcome.output.count("context kept: 1") == threads
    assert min(outcome.count(accelerated=True, direction=way) for way in ("up", "down")) > 10


def test_pinned_and_managed_memory_go_to_the_driver(driver):
    outcome = clean("special_memory", driver)
    assert (outcome.taken, outcome.count(memory="pinned"), outcome.count()) == (0, 2, 4)


def test_a_pinned_page_is_told_from_its_neighbours(driver):
    outcome = clean("pinned_neighbour", driver)
    assert (outcome.count(memory="pinned"), outcome.count()) == (2, 12)


def test_the_driver_words_the_error_for_bad_arguments(driver):
    outcome = scenario("bad_arguments", driver)
    assert outcome.output.count("): 1\n") >= 9
    assert outcome.taken == 0


def test_nothing_is_taken_during_a_capture_and_all_is_afterwards(driver):
    assert scenario("capture", driver).taken == 2


def test_an_upload_does_not_wait_for_a_stream_that_waits_for_the_host(driver):
    outcome = clean("gate", driver)
    assert (outcome.taken, outcome.count(accelerated=False, direction="up")) == (3, 1)


def test_contexts_end_when_the_program_ends_them(driver):
    outcome = clean("lifetimes", driver)
    assert outcome.output == "primary active: 0\n" * 5
    assert outcome.taken == 10


def test_a_context_that_ended_unseen_is_not_touched_again(driver):
    assert clean("unseen_ending", driver).taken >= 2


def test_forks(driver):
    outcome = clean("forks", driver)
    assert (outcome.output, outcome.taken) == ("child: 0\n" * 2, 6)


def test_a_full_card_is_left_alone():
    outcome = clean("full_card", FAKE)
    assert (outcome.output, outcome.taken) == ("taken: 0\n", 0)


def test_a_fresh_destination_can_still_be_resized(driver):
    assert clean("fresh_pages", driver).taken == 3


def test_a_mapped_file_gives_the_bytes_of_the_mapping_and_keeps_its_locks(driver):
    outcome = clean("mapped_files", driver)
    assert (outcome.output, outcome.taken) == ("locked: 1\n", 14)


def test_a_mapping_of_a_containers_file_outlasts_a_write_to_it(driver):
    outcome = clean("overlaid_file", driver)
    if not outcome.output:
        pytest.skip("cannot mount an overlay")
    assert (outcome.output, outcome.taken) == ("same\n", 2)


def test_a_mapped_file_is_read_without_faulting_it_in(driver):
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 11):
        pytest.skip("the kernel cannot be asked about one mapping")
    assert int(clean("unread_mapping", driver, compare=False).output) < 50


def test_the_driver_makes_the_copy_whichever_call_of_ferry_fails():
    outcome = scenario("faults", FAKE, compare=False)
    assert outcome.taken >= 4
    assert outcome.count(accelerated=False) > 20


@pytest.mark.parametrize("machine", [{"FAKE_VERSION": "14000"}, {"FAKE_INTEGRATED": "1"}])
def test_a_newer_driver_and_a_gpu_without_a_link_are_left_alone(machine):
    outcome = clean("plain", FAKE | machine)
    assert (outcome.taken, outcome.count()) == (0, 2)


def test_a_few_copies_are_not_worth_starting_for(driver):
    outcome = clean("plain", driver, least=0)
    assert (outcome.taken, outcome.count()) == (0, 2)


def test_ferry_starts_for_a_copy_that_pays_for_it(driver):
    outcome = clean("lone_copies", driver, least=0)
    assert (outcome.taken, outcome.count(accelerated=True, direction="up")) == (2, 1)


def test_ferry_has_its_turns_once_it_has_started(driver):
    outcome = clean("many_copies", driver, least=0)
    assert outcome.count() == 100
    assert 8 <= outcome.taken <= 37


def test_observing_takes_nothing(driver):
    outcome = clean("plain", driver, flags=["--observe"])
    assert (outcome.taken, outcome.report["estimate"]["count"]) == (0, 2)


def test_the_copies_of_a_programs_own_ferry_are_not_seen(driver):
    assert run([PROGRAMS / "with_ferry"], driver).count() == 0


def test_lookups_keep_their_meaning_and_find_no_driver():
    code = f"import ctypes; ctypes.CDLL({str(PROGRAMS / 'lookups.so')!r}).look_up()"
    lines = run([sys.executable, "-c", code]).output.splitlines()
    found = [line.split(": ")[1].split(";")[0].split("/")[-1] for line in lines]
    own, libc = "lookups.so", "libc.so.6"
    assert found == ["none", "none", own, own, "none", libc, "none", "none"]


@pytest.mark.parametrize("work", ["fork_and_look_up", "fork_beside_a_lister"])
def test_a_child_can_look_up_whatever_other_threads_did_at_the_fork(work):
    code = f"import ctypes; ctypes.CDLL({str(PROGRAMS / 'lookups.so')!r}).{work}()"
    assert run([sys.executable, "-S", "-c", code], compare=False).output == "0\n"


@pytest.mark.parametrize("before", ["thread", "load"])
def test_a_library_that_a_forked_child_uses_is_served(driver, before):
    outcome = clean("plain", driver | {"BEFORE_FORK": before}, way="lazy.so")
    assert outcome.taken == 2


def test_a_program_with_address_sanitizer_starts(tmp_path):
    build = ["cc", "-fsanitize=address", "-xc", "-", "-o", tmp_path / "program"]
    source = '#include <stdio.h>\nint main(void) { puts("started"); }'
    if subprocess.run(build, input=source, text=True, check=False).returncode:
        pytest.skip("the compiler has no AddressSanitizer")
    assert run([tmp_path / "program"]).output == "started\n"
