import pytest

from firsttoken.prompts.comparison import forget_prompts


@pytest.fixture(autouse=True)
def _no_recent_prompts():
    forget_prompts()
