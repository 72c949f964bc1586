"""Races in old SDKs. Each is an expected failure, by test and by exception."""

import pytest

from tests.support.sdks import older_than

#: For a test that reads one of LiteLLM's sync chat streams to its end.
litellm_copy_race = pytest.mark.xfail(
    older_than("litellm", "1.81"),
    reason="LiteLLM 1.80 copies a dictionary that its logging thread is changing",
    raises=pytest.RaisesExc(RuntimeError, match="dictionary .* during iteration"),
)


def races_of(driver):
    is_chat = driver.sdk == "litellm" and driver.name != "litellm-responses"
    return [litellm_copy_race] if is_chat and not driver.is_async else []
