"""A pytest plugin that fails an environment whose tests were skipped, and so checked nothing.

With `--must-run`, each suite that is asked for needs a test that passed, and a test may be skipped
only for a reason that `does_not_apply` or `no_outside_data` gave.
"""

import importlib.util

import pytest

_DOES_NOT_APPLY = "does not apply: "
_NO_OUTSIDE_DATA = "needs outside data: "
_ALLOWED = (_DOES_NOT_APPLY, _NO_OUTSIDE_DATA, "got empty parameter set")

#: The modules that `--sdk` names.
chosen_sdks = []


def does_not_apply(reason):
    """The reason for a skip that no installation could avoid, as when a release lacks an API."""
    return _DOES_NOT_APPLY + reason


def no_outside_data(reason):
    """The reason for a skip on a machine without the data that is kept outside the project."""
    return _NO_OUTSIDE_DATA + reason


def why_not(sdk):
    """The reason to skip a test of this SDK's module, or None."""
    try:
        if importlib.util.find_spec(sdk):
            return None
    except ModuleNotFoundError:
        pass
    is_another = chosen_sdks and sdk not in chosen_sdks
    return does_not_apply(f"{sdk} is not the SDK under test") if is_another else f"needs {sdk}"


def need_sdk(sdk):
    if reason := why_not(sdk):
        pytest.skip(reason, allow_module_level=True)
    return importlib.import_module(sdk)


def needs_sdk(sdk):
    reason = why_not(sdk)
    return pytest.mark.skipif(reason is not None, reason=reason or "")


def pytest_addoption(parser):
    parser.addoption("--must-run", action="store_true", help="fail if the tests named are skipped")
    parser.addoption(
        "--sdk",
        action="append",
        help="run the contract suite for this SDK's module only, and fail if it is not installed",
    )


def pytest_configure(config):
    chosen_sdks[:] = config.getoption("sdk") or ()
    if config.getoption("must_run") and not hasattr(config, "workerinput"):
        config.pluginmanager.register(_Ledger(config.getoption("suites")))


class _Ledger:
    def __init__(self, suites):
        self.unproven, self.problems = set(suites), []

    def pytest_runtest_logreport(self, report):
        if report.passed and report.when == "call":
            self.unproven -= {suite for name, suite in report.user_properties if name == "suite"}
        self.pytest_collectreport(report)

    def pytest_collectreport(self, report):
        if report.skipped and not hasattr(report, "wasxfail"):
            reason = report.longrepr[2].removeprefix("Skipped: ")
            if not reason.startswith(_ALLOWED):
                self.problems.append(f"{report.nodeid} was skipped: {reason}")

    def pytest_sessionfinish(self, session):
        if not session.config.option.collectonly:
            self.problems += [f"no test passed in {suite}" for suite in sorted(self.unproven)]
        if self.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter):
        for problem in self.problems[:20]:
            terminalreporter.line(f"--must-run: {problem}", red=True)
