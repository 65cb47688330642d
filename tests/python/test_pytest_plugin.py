"""The fixture assert_image, in projects of its own."""

import importlib.util
import os
import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ferry

Image = pytest.importorskip("PIL.Image")

HEADER = """
import io, os, pathlib, numpy as np, pytest
from PIL import Image
pixels = np.random.default_rng(0).integers(0, 200, (20, 30, 3), np.uint8)
pixels[3, 7] += int(os.environ.get("STEP", 0))
def encoded():
    Image.fromarray(pixels).save(stream := io.BytesIO(), "PNG")
    return stream.getvalue()
"""
KINDS = """
def saved(name):
    Image.fromarray(pixels).save(name)
    return name
KINDS = {
    "array": lambda: pixels,
    "buffer": lambda: memoryview(pixels),
    "floats": lambda: pixels / 255,
    "pil": lambda: Image.fromarray(pixels),
    "bytes": encoded,
    "stream": lambda: io.BytesIO(encoded()),
    "path": lambda: pathlib.Path(saved("shot.png")),
    "bmp": lambda: saved("shot.bmp"),
}
@pytest.mark.parametrize("kind", KINDS)
def test_it(assert_image, kind):
    assert_image(KINDS[kind]())
"""
REFERENCES, FAILURES = Path("references/test_page"), Path("ferry-failures/test_page")


@pytest.fixture
def project(pytester, monkeypatch, tmp_path):
    ferry.copy(tmp_path / "probe.png", np.zeros((1, 1), np.uint8))  # without libpng, this skips
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    monkeypatch.chdir(pytester.path)

    def run(body, *words, step=0):
        monkeypatch.setenv("STEP", str(step))
        pytester.makepyfile(test_page=HEADER + body)
        return pytester.runpytest_inprocess("-p", "pytest_ferry", "--tb=short", *words)

    return run


def test_the_life_of_a_reference(project):
    missing = project(KINDS)
    missing.assert_outcomes(failed=8)
    missing.stdout.fnmatch_lines(["*no reference yet", "*--ferry-update*"])
    assert not REFERENCES.exists()

    written = project(KINDS, "--ferry-update")
    written.assert_outcomes(passed=8)
    written.stdout.fnmatch_lines(["*images written: 8*", "*/test_it?array?.png"])
    before = {path: path.read_bytes() for path in REFERENCES.iterdir()}
    assert len(before) == 8
    project(KINDS).assert_outcomes(passed=8)
    assert not list(FAILURES.iterdir())

    changed = project(KINDS, step=50)
    changed.assert_outcomes(failed=8)
    changed.stdout.fnmatch_lines(["*1 of 600 pixels*(3, 7)", "*difference: */test_it*.diff.png"])
    assert before == {path: path.read_bytes() for path in REFERENCES.iterdir()}
    actual, reference, picture = (
        np.array(Image.open(path), int)
        for path in (
            FAILURES / "test_it[pil].actual.png",
            REFERENCES / "test_it[pil].png",
            FAILURES / "test_it[pil].diff.png",
        )
    )
    assert (actual - reference)[3, 7].tolist() == [50] * 3
    assert np.argwhere(np.ptp(picture, axis=2)).tolist() == [[3, 7]]

    project(KINDS, "--ferry-update", step=50).assert_outcomes(passed=8)
    project(KINDS, step=50).assert_outcomes(passed=8)


def test_an_update_keeps_a_reference_that_passes(project):
    body = "def test_it(assert_image): assert_image(pixels, perceptual=True)"
    project(body, "--ferry-update")
    project(body, "--ferry-update", step=1).stdout.fnmatch_lines(["*images written: 0*"])
    project(body, step=1).assert_outcomes(passed=1)


def test_damage_never_becomes_a_reference(project):
    body = "def test_it(assert_image): assert_image(encoded()%s)"
    project(body % "", "--ferry-update")
    reference = REFERENCES / "test_it.png"
    good = reference.read_bytes()
    project(body % "[:-99]", "--ferry-update").assert_outcomes(failed=1)
    project(body % ", atol=-1", "--ferry-update", step=9).assert_outcomes(failed=1)
    assert reference.read_bytes() == good
    for damaged in (good[:-99], b"version 1 of a large file's pointer", b""):
        reference.write_bytes(damaged)
        project(body % "").assert_outcomes(failed=1)
        project(body % "", "--ferry-update").assert_outcomes(passed=1)
        assert reference.read_bytes() == good


def test_an_update_changes_nothing_through_a_link(project):
    body = "def test_a(assert_image): assert_image(pixels)\n"
    project(body, "--ferry-update")
    shared = REFERENCES / "test_a.png"
    good = shared.read_bytes()
    (REFERENCES / "test_b.png").symlink_to(shared.name)
    body += "def test_b(assert_image): assert_image(pixels)"
    project(body, "--ferry-update").assert_outcomes(passed=2)
    result = project(body, "--ferry-update", step=9)
    result.assert_outcomes(failed=2)
    result.stdout.fnmatch_lines(["E*cannot update *test_a.png: *test_b.png is a symbolic link*"])
    assert shared.read_bytes() == good

    (REFERENCES / "test_b.png").unlink()
    REFERENCES.rename("elsewhere")
    REFERENCES.symlink_to("../elsewhere")
    project(body, "--ferry-update", step=9).assert_outcomes(failed=2)
    assert [path.read_bytes() for path in REFERENCES.iterdir()] == [good]


def test_an_update_respects_permissions(project):
    body = "def test_it(assert_image): assert_image(pixels)"
    project(body, "--ferry-update")
    reference = REFERENCES / "test_it.png"
    for step, mode in enumerate([0o640, 0o444], 1):
        reference.chmod(mode)
        old = reference.read_bytes()
        project(body, "--ferry-update", step=step)
        assert reference.stat().st_mode & 0o777 == mode
        assert (reference.read_bytes() != old) == os.access(reference, os.W_OK)


def test_options_serve_every_comparison(project):
    body = "def test_it(assert_image): assert_image(pixels, ignore=iter([(%d, 3, 1, 1)]), %s)"
    project(body % (7, "diff='own.png'"), "--ferry-update").assert_outcomes(passed=1)
    project(body % (7, ""), "--ferry-update", step=9).stdout.fnmatch_lines(["*written: 0*"])
    result = project(body % (0, "diff='own.png'"), step=9)
    result.stdout.fnmatch_lines(["E*differs*1 of 599 pixels*"])
    assert ferry.compare("own.png", FAILURES / "test_it.diff.png").equal


def test_another_size_fails_with_a_picture(project):
    body = "def test_it(assert_image): assert_image(pixels%s)"
    project(body % "", "--ferry-update")
    project(body % "[:15]", "--ferry-failures=out").stdout.fnmatch_lines(["E*not have the shape*"])
    assert Image.open("out/test_page/test_it.diff.png").size == (30, 20)


def test_every_image_has_a_file_of_its_own(project):
    body = """
@pytest.mark.parametrize("word", ["a/b", "a_b", "../..", "x" * 300, "x" * 301])
def test_it(assert_image, word):
    for i, name in enumerate([None, None, "../up", "a:b"]):
        assert_image(pixels + i, name=name)
    with pytest.raises(ValueError, match="already has"):
        assert_image(pixels, name="a:b")
class TestOne:
    def test_it(self, assert_image): assert_image(pixels)
class TestTwo:
    def test_it(self, assert_image): assert_image(pixels + 1)
"""
    project(body, "--ferry-update").assert_outcomes(passed=7)
    assert len(list(REFERENCES.glob("*.png"))) == 22
    project(body).assert_outcomes(passed=7)


def test_a_name_may_be_a_number_or_come_from_a_file(project):
    body = """
def test_it(assert_image):
    for name in (0, pathlib.Path("a/b"), os.fsdecode(bytes([255]))):
        assert_image(pixels, name=name)
"""
    project(body, "--ferry-update").assert_outcomes(passed=1)
    names = {path.stem for path in REFERENCES.iterdir()}
    assert names == {"test_it@0", "test_it@a%2Fb", "test_it@%FF"}


def test_it_loads_without_the_types_of_pytest_7(monkeypatch):
    monkeypatch.delattr(pytest, "Parser")
    assert "assert_image" in runpy.run_module("pytest_ferry")


@pytest.mark.skipif(not importlib.util.find_spec("xdist"), reason="pytest-xdist is not installed")
def test_workers_of_xdist(project, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ferry.__file__).parents[1]), prepend=os.pathsep)
    result = project(KINDS, "-p", "xdist.plugin", "-n2", "--ferry-update")
    result.assert_outcomes(passed=8)
    result.stdout.fnmatch_lines(["*images written: 8*"])
    project(KINDS).assert_outcomes(passed=8)


def test_other_projects_import_nothing(monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(ferry.__file__).parents[1]), prepend=os.pathsep)
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    monkeypatch.delenv("PYTEST_ADDOPTS", raising=False)
    Path("test_other.py").write_text(
        "import sys\ndef test_it(): assert not {'ferry', 'numpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-m", "pytest", "-p", "pytest_ferry"], check=True)
    assert not Path("ferry-failures").exists()


PAGE_FIXTURE = """
import shutil
@pytest.fixture
def page():
    api = pytest.importorskip("playwright.sync_api")
    with api.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
"""
MANUAL = (Path(__file__).resolve().parents[2] / "docs" / "pytest.md").read_text()


@pytest.mark.parametrize(
    ("name", "module"),
    [("gradient", "numpy"), ("invoice", "playwright.sync_api"), ("chart", "matplotlib.figure")],
)
def test_the_examples_of_the_manual(project, name, module):
    pytest.importorskip(module)
    if name == "invoice" and not shutil.which("chromium"):
        pytest.skip("chromium is absent")
    blocks = re.findall(r"^```python\n(.*?)^```", MANUAL, re.M | re.S)
    assert len(blocks) == 3
    example = PAGE_FIXTURE + next(block for block in blocks if f"def test_{name}(" in block)
    project(example).assert_outcomes(failed=1)
    project(example, "--ferry-update").assert_outcomes(passed=1)
    project(example).assert_outcomes(passed=1)
