"""A pytest plugin by which a tox environment selects its tests: `--suites "contract openai"`.

A test is in the suite of each folder that holds it, and in those that its `also_in` marks name.
A test with an `only_in` mark needs packages that few environments have, and is in no other suite.
"""

import re

import pytest

_MARK_IN_SOURCE = re.compile(r"mark\.(?:also|only)_in\(([^)]*)\)")


def pytest_addoption(parser):
    parser.addoption(
        "--suites", type=str.split, default=[], help="run only these suites, separated by spaces"
    )


def pytest_configure(config):
    config.addinivalue_line("markers", "also_in(*suites): it is in these, and in its folder's")
    config.addinivalue_line("markers", "only_in(*suites): it is in these, and in no other")


def _folders(path, config):
    return set(path.relative_to(config.rootpath).parent.parts)


def suites_of(item):
    def named_by(mark):
        return {suite for each in item.iter_markers(mark) for suite in each.args}

    return named_by("only_in") or named_by("also_in") | _folders(item.path, item.config)


def pytest_ignore_collect(collection_path, config):
    """Marks are read from the source, since a file of another suite may be slow to import."""
    wanted = set(config.getoption("suites"))
    if not wanted or not collection_path.match("test_*.py"):
        return None
    source = collection_path.read_text(encoding="utf-8")
    suites = set(re.findall(r'"([^"]+)"', " ".join(_MARK_IN_SOURCE.findall(source))))
    if not re.search(r"^pytestmark = (\[[^]]*)?pytest\.mark\.only_in", source, re.MULTILINE):
        suites |= _folders(collection_path, config)
    return None if suites & wanted else True


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    if wanted := set(config.getoption("suites")):
        for item in items:
            item.user_properties += [("suite", suite) for suite in sorted(suites_of(item) & wanted)]
        config.hook.pytest_deselected(
            items=[each for each in items if not suites_of(each) & wanted]
        )
        items[:] = [each for each in items if suites_of(each) & wanted]
