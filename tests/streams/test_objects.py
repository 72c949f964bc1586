import gc
import weakref

from firsttoken.config import load_settings
from firsttoken.facts import Request
from firsttoken.providers.session import Session
from firsttoken.streams.objects import watch_stream
from firsttoken.tracing.sending import hand_over
from tests.support.telemetry import COMPLETE, event


def test_a_class_that_is_made_for_one_stream_goes_with_it(telemetry):
    def open_stream():
        words = iter("ab")

        class Stream:
            def __iter__(self):
                return self

            def __next__(self):
                return next(words)

        return Stream()

    session = Session("", load_settings({}), telemetry.providers)
    call = session.start_call(Request("chat"), lambda chunk, _: chunk)
    stream = hand_over(call, watch_stream, open_stream())
    assert list(stream) == ["a", "b"]
    kind = weakref.ref(type(stream))
    del stream
    gc.collect()

    assert kind() is None
    assert event(telemetry.span, COMPLETE).attributes["total_chunks"] == 2
