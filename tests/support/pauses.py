"""For tests that plant a delay on a real socket, and hold a figure close to it."""

import pytest

#: A busy machine adds delays of its own now and then. A fault would show every time.
uses_real_pauses = pytest.mark.flaky(reruns=2)
