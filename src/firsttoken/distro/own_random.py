"""Keeps OpenTelemetry off the program's global `random`.

The SDK draws on it for ids and exemplars, and the exporters for the jitter of their retries. That
changes what a seeded program draws next, and seeding again repeats trace ids.
"""

import os
import random
import sys
from types import SimpleNamespace

_PACKAGES = ("opentelemetry.sdk.", "opentelemetry.exporter.")


def give_to_opentelemetry() -> None:
    """Only the ids have a setting for this, so each loaded module's own import is replaced."""
    generator = random.Random()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=generator.seed)
    names = [name for name in random.__all__ if hasattr(generator, name)]
    methods = {name: getattr(generator, name) for name in names}
    stand_ins = {id(getattr(random, name)): method for name, method in methods.items()}
    stand_ins[id(random)] = SimpleNamespace(**{**vars(random), **methods})
    for module_name, module in sys.modules.copy().items():
        if module_name.startswith(_PACKAGES):
            for name, value in vars(module).copy().items():
                if id(value) in stand_ins:
                    setattr(module, name, stand_ins[id(value)])
