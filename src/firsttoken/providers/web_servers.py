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
from firsttoken.turns.asking.work import follow_work
from firsttoken.turns.servers import aiohttp, asgi, served, tornado, wsgi, wsgi_sockets
from firsttoken.turns.servers.stand_ins import ServedApplication

_UVICORN_HTTP = ("h11_impl", "httptools_impl", "zttp_impl", "zttp_h2_impl")
_UVICORN_SOCKETS = {
    "websockets_impl": "WebSocketProtocol",
    "websockets_sansio_impl": "WebSocketsSansIOProtocol",
    "wsproto_impl": "WSProtocol",
}
# A method that runs once the application is loaded, so also if that is what switches us on, and
# the attribute that then holds the application.
_SERVERS = (
    ("gunicorn.workers.sync", "SyncWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.gthread", "ThreadWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.ggevent", "GeventWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.geventlet", "EventletWorker.run", "wsgi", wsgi.serve),
    ("gunicorn.workers.gasgi", "ASGIWorker.run", "asgi", asgi.serve),
    ("daphne.server", "Server.run", "application", asgi.serve),
)
_FRAMEWORKS = (
    ("starlette.applications", "Starlette", asgi.serve),
    ("litestar.app", "Litestar", asgi.serve),
    ("quart.app", "Quart", asgi.serve),
    ("channels.routing", "ProtocolTypeRouter", asgi.serve),
    ("django.core.handlers.asgi", "ASGIHandler", asgi.serve),
    ("django.core.handlers.wsgi", "WSGIHandler", wsgi.serve),
    ("flask.app", "Flask", wsgi.serve),
)


def hooks(session: Session) -> Iterator[Hook]:
    served.watch_server_spans()
    follow_work()
    serve_asgi = functools.partial(_serve, session, asgi.serve)
    for module in _UVICORN_HTTP:
        wrapper = functools.partial(_on_uvicorn_request, serve_asgi)
        name = "RequestResponseCycle.run_asgi"
        yield Hook(
            f"uvicorn.protocols.http.{module}", name, wrapper, optional=True, only_if=_always
        )
    for module, name in _UVICORN_SOCKETS.items():
        wrapper = functools.partial(_before_serving, "app", serve_asgi)
        module = f"uvicorn.protocols.websockets.{module}"
        yield Hook(module, f"{name}.run_asgi", wrapper, optional=True, only_if=_always)
    for module, name, path, serve in _SERVERS:
        wrapper = functools.partial(
            _before_serving, path, functools.partial(_serve, session, serve)
        )
        yield Hook(module, name, wrapper, optional=True)
    for module, name, serve in _FRAMEWORKS:
        wrapper = functools.partial(_on_request, session, serve)
        yield Hook(module, f"{name}.__call__", wrapper, optional=True)
    name = "BaseHandler.resolve_request"
    yield Hook("django.core.handlers.base", name, served.on_django_route, optional=True)
    yield Hook("channels.routing", "URLRouter.__call__", served.on_channels_route, optional=True)
    yield from aiohttp.hooks(session.get_pipeline_of_turns)
    yield from tornado.hooks(session.get_pipeline_of_turns)
    yield from wsgi_sockets.hooks()


def _on_request(session: Session, serve: Any, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    return serve(session.get_pipeline_of_turns, wrapped, *args, **kwargs)


def _always(_: object) -> bool:
    """As a hook's `only_if`, this makes its wrapper a bare function, which costs less."""
    return True


def _serve(session: Session, serve: Any, application: Any, *args: Any, **kwargs: Any) -> Any:
    if session.has_ended:
        return application(*args, **kwargs)
    return serve(session.get_pipeline_of_turns, application, *args, is_server=True, **kwargs)


def _on_uvicorn_request(serve: Any, wrapped: Any, _: Any, args: Any, kwargs: Any) -> Any:
    if len(args) != 1:
        return wrapped(*args, **kwargs)
    return wrapped(functools.partial(serve, args[0]), **kwargs)


def _before_serving(
    attribute: str, serve: Any, wrapped: Any, server: Any, args: Any, kwargs: Any
) -> Any:
    _wrap_application(attribute, serve, server)
    return wrapped(*args, **kwargs)


@guarded("wrapping a web application")
def _wrap_application(attribute: str, serve: Any, server: Any) -> None:
    setattr(server, attribute, ServedApplication(getattr(server, attribute), serve))
