"""Only a tolerance on time is tried again."""

import sys

import pytest

from tests.support.program import ROOT, run

SOURCE = """
import collections, pytest
from tests.support.pauses import at_best, tolerance

tries = collections.Counter()

@pytest.fixture
def this_try(request):
    def count():
        tries[request.node.name] += 1
        return tries[request.node.name]
    return count

@pytest.fixture
def fails_once_at_its_end(request):
    yield
    assert tries[request.node.name] > 1

def late_until(last, number):
    with tolerance():
        assert number > last

def test_late_twice(this_try):
    late_until(2, this_try())

def test_always_late(this_try):
    late_until(99, this_try())

def test_wrong_once(this_try):
    assert this_try() > 1

def test_late_and_then_wrong_once(this_try):
    late_until(1, number := this_try())
    assert number > 1

def test_late_and_wrong_at_its_end(this_try, fails_once_at_its_end):
    late_until(1, this_try())

def test_a_figure_is_missing_once(this_try):
    with tolerance():
        assert {2: 0.1}[this_try()] < 1

def test_at_best_late_five_times(this_try):
    at_best(lambda: late_until(5, this_try()))

def test_at_best_always_late(this_try):
    at_best(lambda: late_until(99, this_try()))

def test_at_best_late_and_then_wrong_once(this_try):
    at_best(lambda: test_late_and_then_wrong_once(this_try))

def test_tries():
    print("TRIES", *(f"{name}={count}" for name, count in tries.items()))
"""


@pytest.fixture(scope="module")
def printed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pauses")
    (folder / "test_some.py").write_text(SOURCE)
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.pauses", "-rA", "--tb=line"]
    only_ours = {"PYTHONPATH": str(ROOT), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    return run(command, folder, only_ours).stdout


@pytest.mark.parametrize(
    ("name", "verdict", "tries"),
    [
        ("late_twice", "PASSED", 3),
        ("always_late", "FAILED", 3),
        ("wrong_once", "FAILED", 1),
        ("late_and_then_wrong_once", "FAILED", 1),
        ("late_and_wrong_at_its_end", "ERROR", 1),
        ("a_figure_is_missing_once", "FAILED", 1),
        ("at_best_late_five_times", "PASSED", 6),
        ("at_best_always_late", "FAILED", 6),
        ("at_best_late_and_then_wrong_once", "FAILED", 1),
    ],
)
def test_what_is_tried_again(printed, name, verdict, tries):
    assert f"{verdict} test_some.py::test_{name}" in printed
    assert f"test_{name}={tries}" in printed.partition("TRIES")[2].split()


def test_a_further_try_is_told(printed):
    assert "tried again for a tolerance on time: test_some.py::test_late_twice" in printed
