"""Every test runs in an empty folder. One that takes `device` runs on each device in turn.

The package comes from PYTHONPATH, as in `PYTHONPATH=build/python pytest tests/python`, or is the
installed one. A test that needs a library which ferry was built without is skipped. A run in which
every test is skipped exits with 77.
"""

import os

import pytest

import ferry

SKIPPED = 77


def pytest_generate_tests(metafunc):
    if "device" in metafunc.fixturenames:
        names = os.environ.get("FERRY_TEST_DEVICES", "cpu").split(",")
        cases = [pytest.param(name, marks=pytest.mark.on_device) for name in names]
        metafunc.parametrize("device", cases, indirect=True)


def pytest_sessionfinish(session, exitstatus):
    outcomes = session.config.pluginmanager.get_plugin("terminalreporter").stats
    if exitstatus == 0 and outcomes.get("skipped") and not outcomes.get("passed"):
        session.exitstatus = SKIPPED


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_makereport(call):
    error = call.excinfo and call.excinfo.value
    if isinstance(error, NotImplementedError) and "ferry was built without" in str(error):
        with pytest.raises(pytest.skip.Exception) as call.excinfo:
            pytest.skip(str(error))


@pytest.fixture(autouse=True)
def _in_empty_folder(tmp_path, monkeypatch):
    if folders := os.environ.get("PYTHONPATH"):  # for the processes that a test starts
        monkeypatch.setenv("PYTHONPATH", ":".join(map(os.path.abspath, folders.split(":"))))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def device(request):
    try:
        ferry.pool_usage(request.param)
    except ferry.DeviceError as error:
        pytest.skip(str(error))
    return request.param


@pytest.fixture
def fake_driver(monkeypatch):
    """The test must break none of the driver's rules, and leave nothing in the pool."""
    import standins

    yield
    monkeypatch.undo()
    standins.driver.fake_inject(standins.Fault())
    ferry.synchronize()
    for index in 0, 1:
        standins.call("cuCtxSynchronize", device=index)
    ferry.empty_cache()
    assert standins.driver.fake_misuse() is None
    assert ferry.pool_usage("cuda:0") == ferry.pool_usage("cuda:1") == (0, 0)
