"""Which exceptions inside our code are the program's, and which are one warning."""

import enum
import functools
import signal
import struct

import pytest
from opentelemetry.sdk.trace.export import SimpleSpanProcessor, SpanExporter

import firsttoken
from firsttoken.interruptions import is_interruption

pytestmark = pytest.mark.skipif(not hasattr(signal, "SIGUSR1"), reason="needs a spare signal")


class Kind(enum.Enum):
    TEXT = "text"


class Late(Exception):
    pass


def decorated(function):
    @functools.wraps(function)
    def wrapper(*args):
        return function(*args)

    return wrapper


@pytest.fixture
def handle():
    before = signal.getsignal(signal.SIGUSR1)
    yield functools.partial(signal.signal, signal.SIGUSR1)
    signal.signal(signal.SIGUSR1, before)


def raise_from_c(_):
    """As a library in Rust does: its class is written in Python, and no `raise` runs."""
    (generator := (each for each in ())).close()
    generator.throw(Late)


ORDINARY = [Kind, raise_from_c, lambda data: struct.unpack("q", data), decorated(int)]


@pytest.mark.faults
@pytest.mark.parametrize("fail", ORDINARY, ids=["Enum", "from C", "struct", "decorated"])
def test_an_ordinary_error_does_not_reach_the_program(fail, handle, telemetry, warnings_logged):
    class Faulty(SpanExporter):
        def export(self, spans):
            fail(b"x")

    handle(decorated(lambda number, frame: None))
    telemetry.providers["tracer_provider"].add_span_processor(SimpleSpanProcessor(Faulty()))

    assert list(firsttoken.observe([b"x"], fail, **telemetry.providers)) == [b"x"]
    ours, opentelemetrys = warnings_logged
    assert ours.startswith("firsttoken failed while reading a chunk")
    assert "exporting" in opentelemetrys


def drops_its_arguments(number, frame):
    del number, frame
    raise Late


def takes_itself_out(number, frame):
    signal.signal(number, signal.SIG_IGN)
    raise Late


class Callable:
    def __call__(self, number, frame):
        del number, frame
        raise Late


@pytest.mark.parametrize(
    "handler", [drops_its_arguments, takes_itself_out, decorated(drops_its_arguments), Callable()]
)
def test_what_a_signal_handler_raises_reaches_the_program(handler, handle, telemetry):
    handle(handler)
    stream = firsttoken.observe(
        ["a"], lambda _: signal.raise_signal(signal.SIGUSR1), **telemetry.providers
    )

    with pytest.raises(Late):
        list(stream)
    assert telemetry.open_streams() == {}


@pytest.mark.parametrize(
    ("module", "name", "is_known"),
    [
        ("rq.timeouts", "BaseTimeoutException", True),
        ("billiard.exceptions", "SoftTimeLimitExceeded", True),
        ("huey.exceptions", "TaskTimeout", True),
        ("stopit.utils", "TimeoutException", True),
        ("httpx", "TimeoutException", False),
    ],
)
def test_a_timeout_class_counts_only_if_it_is_known_to_be_injected(module, name, is_known):
    base = type(name, (Exception,), {"__module__": module})

    assert is_interruption(type("Derived", (base,), {})()) is is_known
