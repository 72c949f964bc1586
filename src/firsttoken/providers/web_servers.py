"""Web servers and frameworks: where a user's request can first be seen.

A server's hook is outside all middleware, so their buffering shows, and it serves any framework.
Under other servers, a framework's own outermost method does. The outermost hook makes the turn.
"""

import functools
from collections.abc import Iterator
from typing import Any

from firsttoken.guard import guarded
from firsttoken.patching.hooks import Hook
from firsttoken.providers.session import Session
from firsttoken.turns import asgi, served, wsgi

# A method that runs once the application is loaded, so also if that is what switches us on, and
# the attribute that then holds the application.
_SERVERS = (
    ("uvicorn.server", "Server.startup", "config.loaded_app", asgi.serve),
    ("gunicorn.workers.sync", "SyncWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.gthread", "ThreadWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.ggevent", "GeventWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.geventlet", "EventletWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.gasgi", "ASGIWorker.run", "asgi", asgi.serve),
)
_FRAMEWORKS = (
    ("starlette.applications", "Starlette", asgi.serve),
    ("litestar.app", "Litestar", asgi.serve),
    ("quart.app", "Quart", asgi.serve),
    ("django.core.handlers.asgi", "ASGIHandler", asgi.serve),
    ("django.core.handlers.wsgi", "WSGIHandler", wsgi.serve),
    ("flask.app", "Flask", wsgi.serve),
)


def hooks(session: Session) -> Iterator[Hook]:
    served.watch_server_spans()
    for module, name, path, serve in _SERVERS:
        wrapper = functools.partial(_before_serving, session, path, serve)
        yield Hook(module, name, wrapper, optional=True)
    for module, name, serve in _FRAMEWORKS:
        wrapper = functools.partial(_on_request, session, serve)
        yield Hook(module, f"{name}.__call__", wrapper, optional=True)
    name = "BaseHandler.resolve_request"
    yield Hook("django.core.handlers.base", name, served.on_django_route, optional=True)


def _on_request(session: Session, serve: Any, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return serve(session.get_pipeline, wrapped, *args, **kwargs)


def _before_serving(
    session: Session, path: str, serve: Any, wrapped: Any, server: Any, args: Any, kwargs: Any
) -> Any:
    _wrap_application(session, path, serve, server)
    return wrapped(*args, **kwargs)


@guarded("wrapping a web application")
def _wrap_application(session: Session, path: str, serve: Any, server: Any) -> None:
    *owners, name = path.split(".")
    holder = functools.reduce(getattr, owners, server)
    application = getattr(holder, name)

    def handle(*args: Any) -> Any:
        if session.has_ended:
            return application(*args)
        return serve(session.get_pipeline, application, *args)

    async def handle_async(scope: Any, receive: Any, send: Any) -> Any:
        return await handle(scope, receive, send)

    setattr(holder, name, handle_async if serve is asgi.serve else handle)
