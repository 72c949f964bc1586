"""The template of a request's route, from what its framework has noted. Never the path itself."""

from collections.abc import Mapping
from typing import Any


def route_in_scope(scope: Mapping[str, Any]) -> str | None:
    """For Starlette, FastAPI and Litestar."""
    if isinstance(template := scope.get("path_template"), str):
        return template
    # FastAPI keeps the prefixes of included routers apart from the route.
    included = (scope.get("fastapi") or {}).get("effective_route_context")
    route = scope.get("route")
    if hasattr(route, "routes"):  # It is a mount, and what is mounted has named no route.
        return f"{_mount_point(scope, '')}/{{path}}"
    for holder in (getattr(included, "starlette_route", None), included, route):
        if template := getattr(holder, "path_format", None):
            return _mount_point(scope, template) + str(template)
    return None


def _mount_point(scope: Mapping[str, Any], template: str) -> str:
    """Starlette notes only the path that a mount matched, so its parameters are put back."""
    root = scope.get("root_path", "")
    segments = root[len(scope.get("app_root_path", root)) :].split("/")
    for name, value in scope.get("path_params", {}).items():
        if f"{{{name}}}" not in template:
            if str(value) not in segments:
                return "/*"
            segments = [f"{{{name}}}" if each == str(value) else each for each in segments]
    return "/".join(segments)


def route_in_environ(environ: Mapping[str, Any]) -> str | None:
    """For Flask and Bottle."""
    rule = getattr(environ.get("werkzeug.request"), "url_rule", None) or environ.get("bottle.route")
    template = getattr(rule, "rule", None)
    return template if isinstance(template, str) else None
