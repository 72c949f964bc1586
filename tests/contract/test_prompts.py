"""Every SDK that sends a prompt in a request has it compared."""

import pytest

from firsttoken.prompts.comparison import forget_prompts
from tests.contract.driver import PROMPT
from tests.support.script import answer

LISTED = ("openai", "anthropic", "litellm", "google", "bedrock", "ollama")


def is_compared(driver):
    return driver.name.startswith(LISTED) or not driver.has("sdk")


def figures(span):
    found, prefix = span.attributes, "firsttoken.prompt."
    return {name.removeprefix(prefix): found[name] for name in found if name.startswith(prefix)}


def sends_a_prompt(driver):
    return is_compared(driver) and not any(word in driver.name for word in ("speech", "transcri"))


@pytest.mark.drivers("http", only=sends_a_prompt)
async def test_a_prompt_is_new_once_and_then_reusable(driver, instrumented, server, telemetry):
    forget_prompts()
    await driver.run(server, *answer())
    await driver.run(server, *answer())

    assert [figures(span) for span in telemetry.streams] == [
        {"characters": len(PROMPT), "repeated": 0.0, "reusable": 0.0},
        {"characters": len(PROMPT), "repeated": 1.0, "reusable": 1.0},
    ]
