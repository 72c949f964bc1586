"""The template of a request's route, from what its framework has noted. Never the path itself."""

from collections.abc import Mapping
from typing import Any

#: Ends the route of a request to a mounted application, until that names a route of its own.
_REST_OF_A_MOUNT = "/{path}"
#: Stands for mounts whose templates cannot be found.
_UNKNOWN_MOUNT = "/*"
_MOST_REMEMBERED_MOUNTS = 256
_MOST_MIDDLEWARE = 16

_mount_templates: dict[tuple[int, str], str] = {}


def route_in_scope(scope: Mapping[str, Any]) -> str | None:
    """For Starlette, FastAPI, Litestar and LangGraph's server."""
    if isinstance(template := scope.get("path_template"), str):
        return template
    route = scope.get("route")
    if isinstance(route, str):
        return None if shows_a_parameter(route, scope) else _mount_point(scope) + route
    if hasattr(route, "routes"):  # It is a mount, and what is mounted has named no route.
        return _mount_point(scope) + _REST_OF_A_MOUNT
    # FastAPI keeps the prefixes of included routers apart from the route.
    included = (scope.get("fastapi") or {}).get("effective_route_context")
    for holder in (getattr(included, "starlette_route", None), included, route):
        if template := getattr(holder, "path_format", None):
            return _mount_point(scope) + str(template)
    return mount + _REST_OF_A_MOUNT if (mount := _mount_point(scope)) else None


def shows_a_parameter(route: str, scope: Mapping[str, Any]) -> bool:
    """Whether what other code calls the route is in truth the path of a route with parameters."""
    return bool(scope.get("path_params")) and str(scope.get("path")).endswith(route)


def _mount_point(scope: Mapping[str, Any]) -> str:
    """Starlette notes only the path that the mounts matched, so their templates are looked up."""
    root = scope.get("root_path", "")
    if not (matched := root[len(scope.get("app_root_path", root)) :]):
        return ""
    key = id(router := scope.get("router")), matched
    if (template := _mount_templates.get(key)) is None:
        template = _templates_of_mounts(router, matched) or _UNKNOWN_MOUNT
        if template == matched and len(_mount_templates) < _MOST_REMEMBERED_MOUNTS:
            _mount_templates[key] = template
    return template


def _templates_of_mounts(application: Any, matched: str) -> str | None:
    """The joined templates of the nested mounts that match exactly this path."""
    for _ in range(_MOST_MIDDLEWARE):
        if application is None or hasattr(application, "routes"):
            break
        application = getattr(application, "app", None)
    for mount in getattr(application, "routes", ()):
        if not hasattr(mount, "routes"):
            continue
        if not hasattr(mount, "path_regex"):  # It routes by the host, and takes none of the path.
            template, rest = "", matched
        elif found := mount.path_regex.match(f"{matched}/"):
            template = mount.path_format.removesuffix("/{path}")
            rest = f"/{found['path']}"[:-1]
        else:
            continue
        inner = _templates_of_mounts(mount.app, rest) if rest else ""
        if inner is not None:
            return template + inner
    return None


def route_in_environ(environ: Mapping[str, Any]) -> str | None:
    """For Flask and Bottle."""
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None) or environ.get("bottle.route")
    template = getattr(rule, "rule", None)
    return template if isinstance(template, str) else None
