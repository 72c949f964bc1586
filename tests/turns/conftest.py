import pytest

from firsttoken.turns import open_turns
from firsttoken.turns.asking import askers, questions
from tests.support.must_run import need_sdk
from tests.turns.model_server import ObedientModel

pytest.register_assert_rewrite("tests.turns.running", "tests.turns.stage")

from tests.turns.stage import NamingModel, Stage  # noqa: E402


@pytest.fixture(scope="module")
def model():
    with ObedientModel() as server:
        yield server


@pytest.fixture(scope="module")
def naming_model():
    with NamingModel() as server:
        yield server


@pytest.fixture
def stage(naming_model, telemetry, instrument):
    openai = need_sdk("openai")
    instrument("OpenAIInstrumentor")
    questions.forget_all()
    askers.unclaimed_calls.clear()
    yield Stage(openai, naming_model, telemetry)
    open_turns.end_all()
    questions.forget_all()
