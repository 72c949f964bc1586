"""Keeps a warning of an SDK's pointed at the program, although our wrappers stand in between.

`warnings.warn(stacklevel=2)` blames the caller, and Python shows a `DeprecationWarning` only if
that is the program. It passes over the frames of one kind: those whose file name has the words of
its own import machinery. So the code of our wrappers gets a name that has them, and that leads to
the same file once it is normalised.
"""

import os
from types import CodeType, FunctionType, ModuleType

_DETOUR = os.path.join("skipped_like_importlib_bootstrap", os.pardir)


def hide_from_warnings(module: ModuleType) -> None:
    classes = [each for each in vars(module).values() if isinstance(each, type)]
    for owner in (module, *classes):
        for member in vars(owner).values():
            member = getattr(member, "__wrapped__", member)
            if type(member) is FunctionType and member.__code__.co_filename == module.__file__:
                member.__code__ = _renamed(member.__code__)


def _renamed(code: CodeType) -> CodeType:
    folder, name = os.path.split(code.co_filename)
    inner = [_renamed(each) if type(each) is CodeType else each for each in code.co_consts]
    return code.replace(co_filename=os.path.join(folder, _DETOUR, name), co_consts=tuple(inner))
