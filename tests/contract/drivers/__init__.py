"""One module for each SDK, with a list named `DRIVERS`."""

import importlib
import pkgutil


def all_drivers():
    modules = (f"{__name__}.{module.name}" for module in pkgutil.iter_modules(__path__))
    return [driver for module in modules for driver in importlib.import_module(module).DRIVERS]
