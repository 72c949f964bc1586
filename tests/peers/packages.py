import gc
import importlib
import os

import pytest

from tests.support.must_run import why_not


def require(*modules):
    """Import a peer's modules. Where one is absent the test skips, except in a peer's tox env."""
    load = (
        importlib.import_module if os.environ.get("FIRSTTOKEN_TEST_PEER") else pytest.importorskip
    )
    loaded = [load(module) for module in modules]
    # These are millions of objects, which each `gc.collect()` of a test would walk.
    if not _frozen.issuperset(modules):
        _frozen.update(modules)
        gc.collect()
        gc.freeze()
    return loaded[-1]


_frozen = set()


def require_installed(module):
    """For a peer that only a child process may import."""
    if reason := why_not(module):
        pytest.skip(reason)
