"""Finds the recorded provider streams, which are kept outside the project."""

import os
from pathlib import Path

import pytest

from tests.support.must_run import no_outside_data

VARIABLE = "FIRSTTOKEN_TEST_RECORDINGS"


def recordings(*dialects):
    """Test parameters: the path of each recording in these dialects, or one skip that says why."""
    folder = os.environ.get(VARIABLE)
    if not folder:
        reason = no_outside_data(f"set {VARIABLE} to a folder of recorded provider streams")
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    paths = [path for name in dialects for path in sorted(Path(folder, name).glob("*"))]
    assert paths, f"{VARIABLE} names a folder with no recordings of {dialects}"
    return [pytest.param(path, id=f"{path.parent.name}/{path.stem}") for path in paths]
