"""Every test runs in an empty folder. One that takes `device` runs on each device in turn."""

import pytest

pytest.register_assert_rewrite("harness", "reference")

from harness import BINARY, chosen_devices, present_devices  # noqa: E402


def pytest_configure():
    if not BINARY.is_file():
        raise pytest.UsageError(f"{BINARY} does not exist; build it, or set FERRY_BIN")


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        metafunc.parametrize("device", chosen_devices(), indirect=True)


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def device(request):
    """A device that can run kernels."""
    info = present_devices().get(request.param)
    if info is None:
        pytest.skip(f"{request.param} is absent")
    if info["copy_only"]:
        pytest.skip(info["copy_only"])
    return request.param


@pytest.fixture
def full_device(device):
    """A device that can compute every statistic."""
    if not present_devices()[device]["doubles"]:
        pytest.skip(f"{device} has no doubles")
    return device


@pytest.fixture
def accelerator(full_device):
    """The same, but not the plain CPU."""
    if full_device == "cpu":
        pytest.skip("cpu is what the others are compared with")
    return full_device
