"""Puts wrappers in place with wrapt, and takes them out without disturbing anyone else's."""

import contextlib
import copy
import functools
import inspect
import pkgutil
import weakref
from collections.abc import Callable
from types import CellType, FunctionType, MethodType
from typing import Any

import wrapt

#: wrapt's convention: the wrapped function, its instance, and the arguments of the call.
Wrapper = Callable[[Any, Any, tuple[Any, ...], dict[str, Any]], Any]
Undo = Callable[[], None]
#: Whether a call with these keyword arguments may be of interest.
KeywordTest = Callable[[dict[str, Any]], object]

_MISSING = object()
_MOST_SHAPES = 64
_gates: "weakref.WeakSet[Any]" = weakref.WeakSet()


class _ModuleFunction(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    """Can be copied and pickled like the function that it stands for; wrapt's own cannot."""

    def __init__(self, function: Any, wrapper: Wrapper, switch: Any, path: str) -> None:
        super().__init__(function, wrapper, switch)
        self._self_path = path

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: object) -> Any:
        return self

    def __reduce_ex__(self, protocol: object) -> Any:
        return pkgutil.resolve_name, (self._self_path,)


class _BoundMethod(wrapt.BoundFunctionWrapper):  # type: ignore[type-arg]
    """Is copied and pickled as the method that it stands for is: by its owner and its name."""

    def __copy__(self) -> Any:
        return self

    def __deepcopy__(self, memo: Any) -> Any:
        instance = self._self_instance
        return self if instance is None else getattr(copy.deepcopy(instance, memo), self.__name__)

    def __reduce_ex__(self, protocol: object) -> Any:
        if self._self_instance is None:
            return pkgutil.resolve_name, (f"{self.__module__}:{self.__qualname__}",)
        return getattr, (self._self_instance, self.__name__)


class _Method(wrapt.FunctionWrapper):  # type: ignore[type-arg]
    __bound_function_wrapper__ = _BoundMethod


def looking_like(original: Any, wrapper: Any) -> Any:
    """Give a bare function the name, the documentation and the signature of the one it wraps."""
    functools.update_wrapper(wrapper, original)
    # `inspect.getfullargspec` does not follow `__wrapped__`, and respx relies on it. A built-in
    # function may have no signature, and from Python 3.14 reading one evaluates its annotations.
    with contextlib.suppress(ValueError, TypeError, NameError):
        wrapper.__signature__ = inspect.signature(original)
    return wrapper


def replace(owner: Any, name: str, replacement: object) -> Undo:
    """Set an attribute. Undoing leaves it alone if another tool has replaced it since."""
    original = vars(owner).get(name, _MISSING)
    setattr(owner, name, replacement)

    def undo() -> None:
        if vars(owner).get(name) is not replacement:
            return
        if original is _MISSING:
            delattr(owner, name)
        else:
            setattr(owner, name, original)

    return undo


def wrap(
    owner: Any,
    name: str,
    wrapper: Wrapper,
    only_if: KeywordTest | None = None,
    *,
    unmarked: bool = False,
) -> Undo:
    """Wrap a method or a module's function. One that cannot be taken out is switched off.

    A call whose keyword arguments fail `only_if` skips the wrapper. That cannot be arranged
    beneath some other tools' wrappers, so the wrapper has to make the same check. With
    `only_if`, an `unmarked` wrapper has no `__wrapped__`, for code that acts on seeing one.
    """
    switch: Any = [True]  # wrapt passes over a wrapper whose switch is false, as an empty list is.
    above = _lowest_wrapper_of_others(vars(owner).get(name))
    original = inspect.getattr_static(owner, name) if above is None else above.__wrapped__
    if only_if is None:
        wrapper = _as_strict_as(original, wrapper)
    if inspect.ismodule(owner):
        wrapped: Any = _ModuleFunction(original, wrapper, switch, f"{owner.__name__}:{name}")
    elif only_if is not None and type(original) is FunctionType:
        wrapped = _gated(original, wrapper, only_if, switch)
        if unmarked and not hasattr(original, "__wrapped__"):
            del wrapped.__wrapped__
    else:
        wrapped = _Method(original, wrapper, switch)
    if above is None:
        restore = replace(owner, name, wrapped)
    else:
        above.__wrapped__ = wrapped

    def undo() -> None:
        switch.clear()
        if above is None:
            restore()
        elif vars(owner).get(name) is wrapped:
            setattr(owner, name, original)
        elif above.__wrapped__ is wrapped:
            above.__wrapped__ = original

    return undo


def _as_strict_as(original: Any, wrapper: Wrapper) -> Wrapper:
    """An `async def` rejects bad arguments as it is called, and names itself if it is not awaited.

    Our wrappers call it only once they are awaited, so this makes up for both.
    """
    if type(original) is not FunctionType or not original.__code__.co_flags & inspect.CO_COROUTINE:
        return wrapper

    accepted: set[tuple[object, ...]] = set()

    def strict(wrapped: Any, instance: Any, args: Any, kwargs: Any) -> Any:
        # Whether arguments fit depends only on their number and their names.
        if (shape := (len(args), *kwargs)) not in accepted:
            wrapped(*args, **kwargs).close()  # None of its code runs.
            if len(accepted) < _MOST_SHAPES:
                accepted.add(shape)
        ours = wrapper(wrapped, instance, args, kwargs)
        ours.__name__, ours.__qualname__ = original.__name__, original.__qualname__
        return ours

    return strict


def _gated(original: Any, wrapper: Wrapper, only_if: KeywordTest, switch: list[bool]) -> Any:
    """Wrap with a bare function. wrapt would make an object for each call, even a skipped one."""

    def method(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        if only_if(kwargs) and switch:
            return wrapper(MethodType(original, instance), instance, args, kwargs)
        return original(instance, *args, **kwargs)

    async def async_method(instance: Any, /, *args: Any, **kwargs: Any) -> Any:
        if only_if(kwargs) and switch:
            return await wrapper(MethodType(original, instance), instance, args, kwargs)
        return await original(instance, *args, **kwargs)

    is_async = inspect.iscoroutinefunction(original)
    gate = looking_like(original, async_method if is_async else method)
    _gates.add(gate)
    return gate


def _lowest_wrapper_of_others(target: Any) -> Any:
    """The innermost wrapper that another tool has put around a function, if there is one.

    Ours goes beneath it, because a tool that leaves takes off the top wrapper, whoever owns that.
    """
    lowest = None
    while isinstance(target, wrapt.FunctionWrapper):
        # We know a wrapper of our own by its switch: no other tool uses a list for that.
        if isinstance(getattr(target, "_self_enabled", None), list):
            break
        lowest, target = target, target.__wrapped__
    return lowest


def closure_cell(function: Any, variable: str) -> CellType | None:
    """The cell in which a decorator keeps `variable`, however often `function` is wrapped since."""
    while function is not None:
        if type(function) is FunctionType and function.__closure__:
            cells = dict(zip(function.__code__.co_freevars, function.__closure__, strict=True))
            if variable in cells:
                return cells[variable]
        function = getattr(function, "__wrapped__", None)
    return None


def wrap_cell(cell: CellType, wrapper: Wrapper) -> Undo:
    """Wrap the function inside a decorator, which every alias of the decorated name reaches."""
    switch: Any = [True]
    original = cell.cell_contents
    wrapped = cell.cell_contents = wrapt.FunctionWrapper(
        original, _as_strict_as(original, wrapper), switch
    )

    def undo() -> None:
        switch.clear()
        if cell.cell_contents is wrapped:
            cell.cell_contents = original

    return undo


class Rebound:
    """Stands for an attribute that keeps a bound method, and swaps in our wrapper of that method.

    Anything else that it keeps, such as a test's patch of the method, stays as it is.
    """

    def __init__(self, method: str, wrapped: Any) -> None:
        self._attribute, self._wrapped = f"_{method}", wrapped
        self._original = inspect.unwrap(wrapped)

    def __set__(self, resource: Any, bound: Any) -> None:
        vars(resource)[self._attribute] = bound

    def __delete__(self, resource: Any) -> None:
        del vars(resource)[self._attribute]

    def __get__(self, resource: Any, owner: object = None) -> Any:
        if resource is None:
            return self
        state = resource.__dict__
        if self._attribute not in state:
            raise AttributeError(self._attribute)
        bound = state[self._attribute]
        if type(bound) is not MethodType or (function := bound.__func__) is self._wrapped:
            return bound
        # A wrapper from before the last `uninstrument` has been switched off.
        if type(function) is FunctionType and function in _gates:
            function = function.__wrapped__  # type: ignore[attr-defined]
        return self._wrapped.__get__(bound.__self__) if function is self._original else bound
