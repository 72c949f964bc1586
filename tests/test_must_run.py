"""An environment fails if the tests that it exists for are skipped."""

import re
import sys

import pytest

from tests.support.program import ROOT, run

PASSES = "def test_passes(): pass\n"
HEAD = "import pytest\nfrom tests.support.must_run import *\n"


def run_pytest(folder, *arguments):
    command = [sys.executable, "-m", "pytest", "--must-run"]
    command += ["-p", "tests.support.must_run", "-p", "tests.support.suites"]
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
        (PASSES + "def test_data(): pytest.skip(no_outside_data('set DATA'))", [], None),
        ("def test_data(): pytest.skip(no_outside_data('set DATA'))", [], "no test passed in"),
    ],
)
def test_which_skips_fail_a_run(source, options, problem, tmp_path):
    (tmp_path / "some").mkdir()
    (tmp_path / "some" / "test_some.py").write_text(HEAD + source)
    done = run_pytest(tmp_path, *options, "--suites", "some")

    assert done.returncode == (1 if problem else 0), done.stdout
    assert problem is None or problem in done.stdout.partition("--must-run: ")[2]


def test_an_environment_runs_its_suites_and_imports_no_other_file(tmp_path):
    files = {
        "folder/test_plain.py": PASSES + '@pytest.mark.only_in("other")\ndef test_no(): assert 0',
        "folder/test_needy.py": 'pytestmark = [pytest.mark.only_in("other")]\nimport absent',
        "test_marked.py": '@pytest.mark.also_in("named")\n' + PASSES + "def test_no(): assert 0",
        "test_unrelated.py": "import absent",
    }
    (tmp_path / "folder").mkdir()
    for name, source in files.items():
        (tmp_path / name).write_text(HEAD + source)
    done = run_pytest(tmp_path, "--suites", "folder named misspelt")

    assert "2 passed, 2 deselected" in done.stdout
    assert re.findall("--must-run: (.*)", done.stdout) == ["no test passed in misspelt"]
    assert done.returncode == 1
