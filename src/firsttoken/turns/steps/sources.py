"""Tells whose code a frame runs, from the names of its file and its module."""

import enum
import functools
import os
import re
import sys
import sysconfig
from pathlib import PurePath
from types import FrameType
from typing import NamedTuple

from firsttoken.stack import is_within

_MOST_FILES = 20_000
_INSTALLED = re.compile(r"[\\/](site|dist)-packages[\\/]")
_STANDARD_LIBRARY = os.path.dirname(os.__file__) + os.sep
_SCRIPTS = sysconfig.get_path("scripts") + os.sep

#: These only pass a call on.
_WRAPPERS = ("firsttoken", "wrapt", "contextlib", "functools", "opentelemetry.instrumentation")
#: What code waits with. Their frames tell what kind of wait it is.
_PRIMITIVES = ("asyncio", "anyio", "uvloop", "threading", "queue", "concurrent", "selectors")
#: These call a route's code, so an installed package that they call is the application.
_SERVING = (
    *("uvicorn", "gunicorn", "hypercorn", "daphne", "granian", "werkzeug", "starlette", "fastapi"),
    *("flask", "quart", "litestar", "channels", "socketio", "engineio", "tornado", "asgiref"),
    *("django.core", "django.views", "django.utils", "django.middleware", "django.contrib"),
    *("aiohttp.web", "aiohttp.web_app", "aiohttp.web_protocol", "aiohttp.web_middlewares"),
)


class Role(enum.Enum):
    PROGRAM = enum.auto()
    INSTALLED = enum.auto()
    SERVING = enum.auto()
    STANDARD = enum.auto()
    PRIMITIVE = enum.auto()
    #: A wrapper, or code that was generated and has no file.
    UNNAMED = enum.auto()


class Source(NamedTuple):
    role: Role
    module: str
    package: str
    #: Relative to the import root.
    file: str


_sources: dict[object, Source] = {}
#: The installed packages that are known to hold a route's function.
applications: set[str] = set()


def note_endpoint(module: object) -> None:
    if isinstance(module, str) and (package := _application_of(module)):
        applications.add(package)


@functools.lru_cache(maxsize=256)
def _application_of(module: str) -> str | None:
    return None if _is_in(module, _SERVING + _WRAPPERS) else module.partition(".")[0]


def source_of(frame: FrameType) -> Source:
    file = frame.f_code.co_filename
    if (source := _sources.get(file)) is not None:
        return source
    name = frame.f_globals.get("__name__")
    module = name if type(name) is str else ""
    # Code of any module can have been compiled from a `<string>`.
    key = (file, module) if file.startswith("<") else file
    if (source := _sources.get(key)) is None:
        if len(_sources) >= _MOST_FILES:
            _sources.clear()
        source = _sources[key] = _describe(file, module)
    return source


def _is_in(module: str, packages: tuple[str, ...]) -> bool:
    return any(is_within(module, package) for package in packages)


def _describe(file: str, module: str) -> Source:
    if file.startswith("<"):
        role = Role.PROGRAM if module == "__main__" else Role.UNNAMED
        if file.startswith("<frozen ") and not _is_in(module, _WRAPPERS):
            role = Role.STANDARD
        return Source(role, module, module.partition(".")[0], file)
    module, relative = _names(PurePath(os.path.normpath(file)), module)
    return Source(_role(file, module), module, module.partition(".")[0], relative)


def _names(path: PurePath, module: str) -> tuple[str, str]:
    """A script, or a file that a framework has loaded by its path, is named after the file."""
    if module == "__main__":
        spec = getattr(sys.modules.get("__main__"), "__spec__", None)
        module = getattr(spec, "name", module)
    parts = module.split(".") + (["__init__"] if path.stem == "__init__" else [])
    if parts[-1] != path.stem:
        return path.stem, path.name
    return module, "/".join(path.parts[1 if path.anchor else 0 :][-len(parts) :])


def _role(file: str, module: str) -> Role:
    if _is_in(module, _WRAPPERS):
        return Role.UNNAMED
    is_installed = bool(_INSTALLED.search(file)) or file.startswith(_SCRIPTS)
    if not is_installed and not file.startswith(_STANDARD_LIBRARY):
        return Role.PROGRAM
    if _is_in(module, _PRIMITIVES):
        return Role.PRIMITIVE
    if _is_in(module, _SERVING):
        return Role.SERVING
    return Role.INSTALLED if is_installed else Role.STANDARD
