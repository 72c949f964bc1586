"""The instrumentors, apart from their hooks.

Every instrumented program loads this at start-up. It loads a provider's file, and all that the file
needs, only when it imports that SDK.
"""

from collections.abc import Iterable

from firsttoken.patching.hooks import Hook
from firsttoken.providers.instrumentor import Instrumentor
from firsttoken.providers.session import Session


class AnthropicInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `anthropic` package."""

    _module = "anthropic"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.anthropic import hooks

        return hooks(session)


class BedrockInstrumentor(Instrumentor):
    """Instruments streaming calls to Bedrock made with `boto3` or `aiobotocore`."""

    _module = "botocore.client"
    _distribution = "botocore"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.bedrock import hooks

        return hooks(session)


class CohereInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `cohere` package."""

    _module = "cohere"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.cohere import hooks

        return hooks(session)


class GoogleGenAIInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `google-genai` package."""

    _module = "google.genai"
    _distribution = "google-genai"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.google_genai import hooks

        return hooks(session)


class GroqInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `groq` package."""

    _module = "groq"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.groq import hooks

        return hooks(session)


class LiteLLMInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `litellm` package, to any provider."""

    _module = "litellm"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.litellm import hooks

        return hooks(session)


class MistralInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `mistralai` package."""

    _module = "mistralai"
    # From release 2 it is a namespace package, whose import runs no hook.
    _other_modules = (
        *("mistralai.client", "mistralai.azure.client", "mistralai.gcp.client"),
        *("mistralai_azure", "mistralai_gcp"),
    )

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.mistral import hooks

        return hooks(session)


class OllamaInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `ollama` package."""

    _module = "ollama"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.ollama import hooks

        return hooks(session)


class OpenAIInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `openai` package."""

    _module = "openai"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.openai import hooks

        return hooks(session)


class TransformersInstrumentor(Instrumentor):
    """Instruments `generate` calls of the `transformers` package that have a streamer."""

    # Not the package itself: it loads this module, and with it torch, only when a model needs it.
    _module = "transformers.generation.utils"
    _distribution = "transformers"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.transformers import hooks

        return hooks(session)


class TurnInstrumentor(Instrumentor):
    """Times each user's request to a web server, until the first word of its answer leaves."""

    _module = "uvicorn.server"
    _other_modules = (
        *(f"gunicorn.workers.{x}" for x in ("sync", "gthread", "ggevent", "geventlet", "gasgi")),
        *(f"django.core.handlers.{x}" for x in ("base", "asgi", "wsgi")),
        *("starlette.applications", "flask.app", "quart.app", "litestar.app"),
        *("daphne.server", "channels.routing", "aiohttp.web_protocol", "tornado.web"),
    )

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.web_servers import hooks

        return hooks(session)


class WatsonxInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `ibm-watsonx-ai` package."""

    _module = "ibm_watsonx_ai"
    _distribution = "ibm-watsonx-ai"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.providers.watsonx import hooks

        return hooks(session)


class AiohttpInstrumentor(Instrumentor):
    """Instruments the streams and sockets of models that are opened with `aiohttp`, and no SDK."""

    _module = "aiohttp"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.http.aiohttp import hooks
        from firsttoken.sockets.aiohttp import hooks as socket_hooks

        yield from hooks(lambda: session.get_pipeline())
        yield from socket_hooks(session.start_call_until_ended)


class HttpxInstrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `httpx` or `httpx2`, and no SDK."""

    _module = "httpx"
    _other_modules = ("httpx2",)

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.http.httpx import hooks

        return hooks(lambda: session.get_pipeline())


class RequestsInstrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `requests`, and no SDK."""

    _module = "requests"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.http.requests import hooks

        return hooks(lambda: session.get_pipeline())


class Urllib3Instrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `urllib3`, and no SDK."""

    _module = "urllib3"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.http.urllib3 import hooks

        return hooks(lambda: session.get_pipeline())


class WebsocketsInstrumentor(Instrumentor):
    """Instruments the responses of models on sockets that are opened with `websockets`."""

    _module = "websockets"

    def _hooks(self, session: Session) -> Iterable[Hook]:
        from firsttoken.sockets.websockets import hooks

        return hooks(session.start_call_until_ended)
