"""Runs our code once the program has imported a module."""

import sys
from collections.abc import Callable
from typing import Any

import wrapt


def after_import(module: str, hook: Callable[[Any], object]) -> None:
    """The hook is given the module, at once if that has been imported already."""
    wrapt.register_post_import_hook(hook, module)


def _let_others_wrap_the_loader() -> None:
    """Other import hooks, such as marimo's, assign a wrapper to a loader's `exec_module`.

    wrapt's stand-in for the loader would pass that on to the real loader, and the two would then
    call each other for ever. It keeps an assignment for itself if its class has that name.
    """
    stand_in: Any = getattr(sys.modules.get("wrapt.importer"), "_ImportHookChainedLoader", None)
    for name in ("create_module", "exec_module"):
        if method := getattr(stand_in, f"_self_{name}", None):
            setattr(stand_in, name, method)


_let_others_wrap_the_loader()
