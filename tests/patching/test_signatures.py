"""Test doubles such as respx read the signatures of the methods that we wrap."""

import contextlib
import importlib
import inspect
import sys

import firsttoken
from firsttoken.patching import on_demand
from tests.contract.drivers import all_drivers
from tests.support.must_run import need_sdk
from tests.support.script import answer


def callables_of_others():
    """Each function and method outside firsttoken, by its module or class and its name."""
    owners = {}
    for name, module in list(sys.modules.items()):
        if inspect.ismodule(module) and not name.startswith(("firsttoken", "tests")):
            classes = [each for each in vars(module).values() if issubclass(type(each), type)]
            owners.update((id(owner), owner) for owner in (module, *classes))
    return {
        (id(owner), name): (owner, member)
        for owner in owners.values()
        for name, member in list(vars(owner).items())
        if callable(member)
    }


def as_inspected(owner, member):
    """The two ways to read a signature. Only the first looks beneath a decorator."""
    is_method = inspect.isclass(owner) and hasattr(member, "__get__")
    function = member.__get__(None, owner) if is_method else member
    return inspect.signature(function), inspect.getfullargspec(function)


def import_everything_hooked(instrumentor):
    for module in (instrumentor._module, *instrumentor._other_modules):
        with contextlib.suppress(ImportError):
            importlib.import_module(module)
    for hook in instrumentor._optional:
        with contextlib.suppress(ImportError):
            importlib.import_module(hook.module)


async def test_every_hook_shows_the_signature_that_it_wraps(instrument, server):
    """Hooks are found by what `uninstrument` changes, so a new kind of hook is covered too."""
    need_sdk("httpx")
    names = [name for name in firsttoken.__all__ if name.endswith("Instrumentor")]
    instrumentors = [instrument(name) for name in names]
    for instrumentor in instrumentors:
        import_everything_hooked(instrumentor)
    # Some hooks go in only when a stream first needs them.
    for driver in all_drivers():
        if driver.installed:
            await driver.run(server, *answer())
    with_us = callables_of_others()
    for instrumentor in instrumentors:
        instrumentor.uninstrument()
    on_demand.undo_all()

    hooks, wrong = set(), []
    for (_, name), (owner, hook) in with_us.items():
        original = inspect.getattr_static(owner, name, hook)
        if original is not hook:
            hooks.add(f"{owner.__name__}.{name}")
            if as_inspected(owner, hook) != as_inspected(owner, original):
                wrong.append(f"{owner.__name__}.{name}")

    assert {"ConnectionPool.handle_request", "Trace.__init__"} <= hooks
    assert wrong == []
