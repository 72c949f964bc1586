"""The counter from which a dashboard works out the cached share of the input."""

import pytest

import firsttoken
from tests.support.script import Finish, Opening, Usage, words


@pytest.mark.parametrize("metrics", ["full", "lean"])
def test_it_divides_the_input_of_the_streams_that_tell_of_the_cache(
    ask, instrument, telemetry, monkeypatch, metrics
):
    monkeypatch.setenv("FIRSTTOKEN_METRICS", metrics)
    instrument("OpenAIInstrumentor")
    for usage in (Usage(input=100, cached=80), Usage(input=50, cached=0), None):
        list(ask(Opening(), *words(), Finish(usage)))
    with firsttoken.start_generation(model="silent", **telemetry.providers) as generation:
        generation.set_usage(input_tokens=1000)

    points = telemetry.points("firsttoken.cache.tokens")
    assert sorted((x.attributes["cached"], x.value) for x in points) == [(False, 70), (True, 80)]
