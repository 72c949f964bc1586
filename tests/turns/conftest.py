import pytest

from tests.turns.model_server import ObedientModel

pytest.register_assert_rewrite("tests.turns.running")


@pytest.fixture(scope="module")
def model():
    with ObedientModel() as server:
        yield server
