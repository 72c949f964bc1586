import pytest

from tests.support.plain_http import INSTRUMENTORS


@pytest.fixture
def switch_on(instrument):
    """Switches on every HTTP library at once, as `opentelemetry-instrument` does."""
    return lambda **options: [instrument(name, **options) for name in INSTRUMENTORS]


@pytest.fixture
def plain(switch_on):
    return switch_on()
