"""An environment fails if the tests that it exists for are skipped."""

import sys

import pytest

from tests.support.program import ROOT, run

PASSES = "def test_passes(): pass\n"
HEAD = "import pytest\nfrom tests.support.must_run import *\n"


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.must_run", "--must-run"]
    only_ours = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return run([*command, *arguments], folder, only_ours)


@pytest.mark.parametrize(
    ("source", "options", "problem"),
    [
        (PASSES, [], None),
        (PASSES + "def test_old(): pytest.skip(does_not_apply('too old'))", [], None),
        (PASSES + "def test_other(): need_sdk('absent')", ["--sdk", "json"], None),
        (PASSES + "def test_own(): need_sdk('absent')", ["--sdk", "absent"], "needs absent"),
        (PASSES + "def test_peer(): pytest.importorskip('absent')", [], "could not import"),
        ("def test_old(): pytest.skip(does_not_apply('too old'))", [], "no test passed in"),
        ("def test_data(): pytest.skip(no_outside_data('set DATA'))", [], None),
    ],
)
def test_which_skips_fail_a_run(source, options, problem, tmp_path):
    (tmp_path / "test_some.py").write_text(HEAD + source)
    done = run_pytest(tmp_path, *options, "test_some.py")

    assert done.returncode == (1 if problem else 0), done.stdout
    assert problem is None or problem in done.stdout.partition("--must-run: ")[2]


def test_missing_outside_data_does_not_excuse_a_whole_folder(tmp_path):
    (tmp_path / "folder").mkdir()
    source = "def test_data(): pytest.skip(no_outside_data('set DATA'))"
    (tmp_path / "folder" / "test_some.py").write_text(HEAD + source)
    done = run_pytest(tmp_path, "folder")

    assert done.returncode == 1, done.stdout
    assert "--must-run: no test passed in folder" in done.stdout
