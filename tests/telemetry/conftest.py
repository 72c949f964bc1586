import pytest

from tests.support.must_run import need_sdk
from tests.support.script import answer
from tests.support.sdks import openai_client
from tests.support.wires import ChatWire


@pytest.fixture
def ask(server):
    """Opens a chat stream of these steps, or of a short answer."""
    need_sdk("openai")
    with openai_client(server.url) as client:

        def open_stream(*steps, response=None):
            server.queue(response or ChatWire.response(*(steps or answer())))
            return client.chat.completions.create(model="m", messages=[], stream=True)

        yield open_stream


@pytest.fixture
def exported(telemetry):
    """Gives our metrics that have points, by name."""

    def collect():
        (resource,) = telemetry.reader.get_metrics_data().resource_metrics
        ours = (scope for scope in resource.scope_metrics if scope.scope.name == "firsttoken")
        return {metric.name: metric for scope in ours for metric in scope.metrics}

    return collect
