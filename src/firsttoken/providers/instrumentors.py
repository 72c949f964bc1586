"""The instrumentors, apart from their hooks.

Every instrumented program loads this at start-up. It loads a provider's file, and all that the file
needs, only when it imports that SDK.
"""

from firsttoken.providers.instrumentor import Instrumentor


class AnthropicInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `anthropic` package."""

    _module = "anthropic"


class BedrockInstrumentor(Instrumentor):
    """Instruments streaming calls to Bedrock made with `boto3` or `aiobotocore`."""

    _provider = "bedrock"
    _module = "botocore.client"
    _distribution = "botocore"


class CohereInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `cohere` package."""

    _module = "cohere"


class GoogleGenAIInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `google-genai` package."""

    _provider = "google_genai"
    _module = "google.genai"
    _distribution = "google-genai"


class GroqInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `groq` package."""

    _module = "groq"


class LiteLLMInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `litellm` package, to any provider."""

    _module = "litellm"


class MistralInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `mistralai` package."""

    _provider = "mistral"
    _module = "mistralai"
    # From release 2 it is a namespace package, whose import runs no hook.
    _other_modules = (
        *("mistralai.client", "mistralai.azure.client", "mistralai.gcp.client"),
        *("mistralai_azure", "mistralai_gcp"),
    )


class OllamaInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `ollama` package."""

    _module = "ollama"


class OpenAIInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `openai` package."""

    _module = "openai"


class TransformersInstrumentor(Instrumentor):
    """Instruments `generate` calls of the `transformers` package that have a streamer."""

    _provider = "transformers"
    # Not the package itself: it loads this module, and with it torch, only when a model needs it.
    _module = "transformers.generation.utils"
    _distribution = "transformers"


class TurnInstrumentor(Instrumentor):
    """Times each user's request to a web server, until the first word of its answer leaves."""

    _provider = "web_servers"
    _module = "uvicorn.server"
    _other_modules = (
        *(f"gunicorn.workers.{x}" for x in ("sync", "gthread", "ggevent", "geventlet", "gasgi")),
        *(f"django.core.handlers.{x}" for x in ("base", "asgi", "wsgi")),
        *("starlette.applications", "flask.app", "quart.app", "litestar.app"),
        *("daphne.server", "channels.routing", "aiohttp.web_protocol", "tornado.web"),
    )


class WatsonxInstrumentor(Instrumentor):
    """Instruments streaming calls made with the `ibm-watsonx-ai` package."""

    _provider = "watsonx"
    _module = "ibm_watsonx_ai"
    _distribution = "ibm-watsonx-ai"


class AiohttpInstrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `aiohttp`, and no SDK."""

    _module = "aiohttp"


class HttpxInstrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `httpx` or `httpx2`, and no SDK."""

    _module = "httpx"
    _other_modules = ("httpx2",)


class RequestsInstrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `requests`, and no SDK."""

    _module = "requests"


class Urllib3Instrumentor(Instrumentor):
    """Instruments the streams of models that are requested with `urllib3`, and no SDK."""

    _module = "urllib3"
