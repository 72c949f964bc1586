"""What a model says, in no dialect. A `Wire` turns a script into one dialect's bytes."""

import json
from dataclasses import dataclass

from tests.support.server import Response

MODEL = "test-model"
RESPONSE_ID = "response-1"
RESPONSE_MODEL = "test-model-0613"


class Opening:
    """Whatever the dialect sends before any output."""


@dataclass
class Text:
    text: str


@dataclass
class Reasoning:
    text: str


@dataclass
class Tool:
    name: str = "look_up"
    arguments: str = '{"city": "Oslo"}'


@dataclass
class Usage:
    """`input` includes `cached`."""

    input: int = 30
    output: int = 7
    cached: int = 0


@dataclass
class Finish:
    """The provider's finish, and all that follows it."""

    usage: Usage | None = None
    at_limit: bool = False


@dataclass
class Failure:
    """An error sent inside the stream."""

    message: str = "the model fell over"


def words(count=3):
    return [Text(f"w{number} ") for number in range(count)]


def answer(count=3):
    return [Opening(), *words(count), Finish(Usage())]


def sse(data, event=None):
    name = f"event: {event}\n" if event else ""
    return f"{name}data: {data if isinstance(data, str) else json.dumps(data)}\n\n".encode()


class Wire:
    """Made anew for each response. Has a method for each kind of step, which yields bytes."""

    content_type = "text/event-stream"

    @classmethod
    def response(cls, *steps, **options):
        wire, body = cls(), []
        for step in steps:
            if isinstance(step, (Opening, Text, Reasoning, Tool, Finish, Failure)):
                body.extend(getattr(wire, type(step).__name__.lower())(step))
            else:
                body.append(step)
        return Response(body, content_type=cls.content_type, **options)
