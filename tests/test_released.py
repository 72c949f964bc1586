"""The two promises to users of a release: its names still work, and its trace files still open.

Each folder of FIRSTTOKEN_TEST_RELEASED holds one release's `public_surface.txt`, a `traces.jsonl`
that it wrote, and its `report.json` of that file.
"""

import inspect
import json
import os
from importlib import metadata
from pathlib import Path

import pytest

from firsttoken.cli.main import main
from firsttoken.cli.reading import has_extra
from tests.support.must_run import no_outside_data
from tests.test_public_surface import surface

VARIABLE = "FIRSTTOKEN_TEST_RELEASED"


def releases():
    if not (folder := os.environ.get(VARIABLE)):
        reason = no_outside_data(f"set {VARIABLE} to a folder with a subfolder for each release")
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    found = sorted(path for path in Path(folder).iterdir() if path.is_dir())
    assert found, f"{VARIABLE} names a folder with no releases"
    return [pytest.param(path, id=path.name) for path in found]


each_release = pytest.mark.parametrize("release", releases())


def promises(text):
    """Each promise by its section, owner and name, with its parameters if it has any."""
    found, section, owner = {}, "", ""
    for line in filter(None, text.splitlines()):
        if line.startswith("# "):
            section = line
        elif not line.startswith(" "):
            owner = line
        for item in line.split() if section == "# bucket bounds" else [line.strip()]:
            name, _, rest = item.partition("(") if section == "# python names" else (item, "", "")
            found[section, owner if line.startswith(" ") else "", name] = rest and f"({rest}"
    return found


def parameters(signature):
    return list(inspect.signature(eval(f"lambda {signature[1:-1]}: None")).parameters.values())


def still_callable(before, now):
    """Whether each call that fitted the first signature fits the second, and means the same."""
    old, new = parameters(before), parameters(now)
    positional = [each for each in old if each.kind <= each.POSITIONAL_OR_KEYWORD]
    added = [each for each in new if each not in old]
    return (
        new[: len(positional)] == positional
        and all(each in new for each in old)
        and all(each.default is not each.empty or str(each).startswith("*") for each in added)
    )


def broken_promises(released, current):
    now = promises(current)
    return [
        key
        for key, signature in promises(released).items()
        if key not in now or (signature != now[key] and not still_callable(signature, now[key]))
    ]


def differences(stored, current, place=""):
    """Where `current` lacks a key of `stored`, or has another value for it."""
    if isinstance(stored, dict) and isinstance(current, dict):
        for key, value in stored.items():
            yield from differences(value, current.get(key, ...), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(current, list) and len(stored) == len(current):
        for index, pair in enumerate(zip(stored, current, strict=True)):
            yield from differences(*pair, f"{place}[{index}]")
    elif current != (pytest.approx(stored, rel=1e-9) if type(stored) is float else stored):
        yield place


@each_release
def test_each_released_name_still_works(release):
    assert broken_promises((release / "public_surface.txt").read_text(), surface()) == []
    for entry in metadata.distribution("firsttoken").entry_points:
        assert callable(entry.load())


@each_release
@pytest.mark.skipif(not has_extra(), reason="needs the report extra")
def test_a_released_trace_file_gives_the_released_report(release, capsys):
    assert main(["report", "--json", str(release / "traces.jsonl")]) == 0

    stored = json.loads((release / "report.json").read_text())
    assert list(differences(stored, json.loads(capsys.readouterr().out))) == []


@pytest.mark.parametrize(
    ("now", "is_broken"),
    [
        ("class A\n    end(self, outcome=None, *, why=None)\n    more()", False),
        ("class A\n    end(self, outcome='complete')", True),
        ("class A\n    end(self, why=None, outcome=None)", True),
        ("class A\n    end(self, outcome=None, *, why)", True),
        ("class A\nclass B\n    end(self, outcome=None)", True),
    ],
)
def test_an_addition_is_no_break_and_a_change_is(now, is_broken):
    before = "# python names\nclass A\n    end(self, outcome=None)"

    assert bool(broken_promises(before, f"# python names\n{now}")) == is_broken


def test_a_new_key_is_no_difference_and_a_lost_or_changed_one_is():
    stored = {"a": [{"b": 0.5, "c": None}], "d": 1}

    assert list(differences(stored, {"a": [{"b": 0.5, "c": None, "new": 1}], "d": 1})) == []
    assert list(differences(stored, {"a": [{"b": 0.6}], "d": 1})) == [".a[0].b", ".a[0].c"]
