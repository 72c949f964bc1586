"""Which requests are sampled: a route's first ones, and all of a route that has had a turn."""

import re

FIRST_REQUESTS = 20
_MOST_ROUTES = _MOST_PATHS = 1_000
#: A segment with a parameter, as Starlette, Flask, Django and Tornado write one.
_PARAMETER = re.compile(r"[{<(]")


class Route:
    requests = 0
    has_had_a_turn = False
    #: A worker that the question did not start has made a model call for it.
    hands_over = False

    @property
    def is_sampled(self) -> bool:
        return self.has_had_a_turn or self.requests < FIRST_REQUESTS

    @property
    def may_hand_over(self) -> bool:
        return self.hands_over or not self.has_had_a_turn


_routes: dict[tuple[str, str | None], Route] = {}
_PAST_THE_LIMIT = Route()
_PAST_THE_LIMIT.requests = FIRST_REQUESTS
# A request's route is not known as it arrives, so it is told from the paths that came before.
_by_path: dict[tuple[str, object], Route] = {}
#: By the method and the number of slashes, the templates that are no longer sampled.
_unsampled: dict[tuple[str, int], re.Pattern[str]] = {}


def named(method: str, template: str | None) -> Route:
    if (route := _routes.get((method, template))) is None:
        if len(_routes) >= _MOST_ROUTES:
            return _PAST_THE_LIMIT
        route = _routes.setdefault((method, template), Route())
    return route


def expected(method: str, path: object) -> Route | None:
    """The route that a request for this path is likely to take."""
    if (route := _by_path.get((method, path))) is None and _unsampled and isinstance(path, str):
        pattern = _unsampled.get((method, path.count("/")))
        return _PAST_THE_LIMIT if pattern and pattern.fullmatch(path) else None
    return route


def note_request(method: str, path: object, template: str | None) -> Route:
    route = named(method, template)
    if path:
        if len(_by_path) >= _MOST_PATHS:
            _by_path.clear()
        _by_path[method, path] = route
    if route is not _PAST_THE_LIMIT and not route.has_had_a_turn:
        route.requests += 1
        if route.requests == FIRST_REQUESTS:
            _list_unsampled()
    return route


def note_turn(method: str, template: str | None, *, was_handed_over: bool) -> None:
    if (route := named(method, template)) is not _PAST_THE_LIMIT:
        route.hands_over |= was_handed_over
        if not route.has_had_a_turn:
            route.has_had_a_turn = True
            _list_unsampled()


def _list_unsampled() -> None:
    global _unsampled
    shapes: dict[tuple[str, int], tuple[list[str], list[str]]] = {}
    for (method, template), route in _routes.copy().items():
        if template and (route.has_had_a_turn or not route.is_sampled):
            segments = f"/{template.lstrip('^/').rstrip('$')}".split("/")
            pattern = "/".join("[^/]*" if _PARAMETER.search(s) else re.escape(s) for s in segments)
            sampled, others = shapes.setdefault((method, len(segments) - 1), ([], []))
            if route.has_had_a_turn:
                sampled.append(f"(?!{pattern}$)")
            elif _PARAMETER.search(template):
                others.append(pattern)
    _unsampled = {
        shape: re.compile(f"{''.join(sampled)}(?:{'|'.join(others)})")
        for shape, (sampled, others) in shapes.items()
        if others
    }


def forget_all() -> None:
    for known in (_routes, _by_path, _unsampled):
        known.clear()
