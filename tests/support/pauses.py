"""For tests that plant a delay on a real socket, and hold a figure close to it.

A busy machine adds delays of its own, so a tolerance on time may be tried again. Nothing else may:
an outcome, a count or an order must hold on every try, or a race that loses half of them would
pass. This module is also the pytest plugin that gives the further tries.
"""

import contextlib

import pytest
from _pytest.runner import runtestprotocol

TRIES_OF_A_TEST = 3
#: The assertions on time that have failed in this try.
_misses = []
_FAILED_ON_TIME_ALONE = pytest.StashKey[bool]()


@contextlib.contextmanager
def tolerance():
    """Holds assertions that a busy machine can break, and no others.

    If one fails, the test still runs to its end. It is tried again only if all the rest has held.
    """
    try:
        yield
    except AssertionError as miss:
        _misses.append(miss)


def at_best(check, tries=6):
    """Calls `check` until it misses no tolerance, for a test that is slow to set up again."""
    earlier = len(_misses)
    for _ in range(tries):
        del _misses[earlier:]
        result = check()
        if len(_misses) == earlier:
            return result
    raise _misses.pop()


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    if _misses:
        item.stash[_FAILED_ON_TIME_ALONE] = True
        raise _misses[0]
    return result


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    where = {"nodeid": item.nodeid, "location": item.location}
    item.ihook.pytest_runtest_logstart(**where)
    for earlier_tries in range(TRIES_OF_A_TEST):
        _misses.clear()
        item.stash[_FAILED_ON_TIME_ALONE] = False
        reports = runtestprotocol(item, log=False, nextitem=nextitem)
        reports[0].earlier_tries = earlier_tries
        # Fixtures check outcomes too, as they are torn down.
        if not (item.stash[_FAILED_ON_TIME_ALONE] and reports[-1].passed):
            break
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(**where)
    return True


def pytest_terminal_summary(terminalreporter):
    for report in terminalreporter.stats.get("", ()):
        if getattr(report, "earlier_tries", 0):
            terminalreporter.line(f"tried again for a tolerance on time: {report.nodeid}")
