import asyncio
import gc
import importlib
import inspect
import logging
import os

import pytest
from hypothesis import HealthCheck, settings

import firsttoken
from firsttoken.guard import forget_warnings
from firsttoken.telemetry import open_streams
from tests.contract.drivers import all_drivers
from tests.support import ollama
from tests.support.known_races import races_of
from tests.support.server import ScriptedServer
from tests.support.telemetry import Telemetry

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

for _name in list(os.environ):
    ours = _name.startswith("FIRSTTOKEN_") and not _name.startswith("FIRSTTOKEN_TEST_")
    if ours or _name.startswith(("OTEL_", "MELLEA_", "OPENAI_", "ANTHROPIC_")):
        del os.environ[_name]
# Tables are fitted to the terminal, and the manual shows them at this width.
os.environ["COLUMNS"] = "100"
# LiteLLM otherwise reaches for the network when it is imported.
os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
os.environ["LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS"] = "True"
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
# Its background threads log a traceback for each made-up model that they cannot price.
os.environ["LITELLM_LOG"] = "CRITICAL"


def pytest_generate_tests(metafunc):
    """Run each test that takes `driver` once for every installed driver that its mark allows."""
    if "driver" not in metafunc.fixturenames:
        return
    wanted = metafunc.config.getoption("sdk")
    drivers = [d for d in all_drivers() if (d.sdk in wanted if wanted else d.installed)]
    for mark in metafunc.definition.iter_markers("drivers"):
        only = mark.kwargs.get("only", lambda _: True)
        drivers = [driver for driver in drivers if driver.has(*mark.args) and only(driver)]
    names = [f"{d.name}-{'async' if d.is_async else 'sync'}" for d in drivers]
    cases = [pytest.param(driver, marks=races_of(driver)) for driver in drivers]
    metafunc.parametrize("driver", cases, ids=names)


@pytest.hookimpl(tryfirst=True)
def pytest_pyfunc_call(pyfuncitem):
    """Run each async test in an event loop of its own."""
    if not inspect.iscoroutinefunction(pyfuncitem.obj):
        return None
    names = inspect.signature(pyfuncitem.obj).parameters
    asyncio.run(pyfuncitem.obj(**{name: pyfuncitem.funcargs[name] for name in names}))
    return True


class _Log(logging.Handler):
    def __init__(self):
        super().__init__(logging.WARNING)
        self.messages = []

    def emit(self, record):
        self.messages.append(record.getMessage())


@pytest.fixture(autouse=True)
def warnings_logged(request):
    """What we and OpenTelemetry logged. Any of it fails a test that is not marked `faults`."""
    log = _Log()
    loggers = [logging.getLogger(name) for name in ("firsttoken", "opentelemetry")]
    forget_warnings()
    for logger in loggers:
        logger.addHandler(log)
    yield log.messages
    open_streams.abandon_all()
    for logger in loggers:
        logger.removeHandler(log)
    if not request.node.get_closest_marker("faults"):
        assert log.messages == []


def _collect_and_freeze():
    """The SDKs and the suite are millions of objects, which each collection would walk."""
    gc.collect()
    gc.freeze()


@pytest.fixture
def server():
    # LiteLLM shares one pool among tests, and httpcore deadlocks if a stream that an earlier test
    # dropped is collected while the pool is locked.
    _collect_and_freeze()
    with ScriptedServer() as running:
        yield running


@pytest.fixture
def telemetry():
    return Telemetry()


@pytest.fixture
def instrument(telemetry):
    """Switches on the instrumentor of this name, until the test ends."""
    used = []

    def switch_on(name, **options):
        instrumentor = getattr(firsttoken, name)()
        if instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.uninstrument()
        instrumentor.instrument(**{**telemetry.providers, **options})
        used.append(instrumentor)
        return instrumentor

    yield switch_on
    for instrumentor in used:
        if instrumentor.is_instrumented_by_opentelemetry:
            instrumentor.uninstrument()


@pytest.fixture
def instrumented(driver, instrument):
    instrumentor = instrument(driver.instrumentor)
    importlib.import_module(driver.sdk)
    _collect_and_freeze()
    return instrumentor


@pytest.fixture(scope="session")
def ollama_url(tmp_path_factory):
    if not os.environ.get("FIRSTTOKEN_TEST_REAL_MODEL"):
        pytest.skip("needs Ollama and a downloaded model: run `tox -e real-model`")
    with ollama.serving(tmp_path_factory.mktemp("ollama")) as url:
        yield url
