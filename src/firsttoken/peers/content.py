"""Where the tools that we know put prompts and output, and what of their telemetry is safe to send.

Each release of a tool brings new attributes. So among a tool's attributes, text counts as content
unless its name says that it is something else, such as a model or an id.
"""

import functools
import json
import re
from collections.abc import Mapping
from typing import Any


def _any_of(patterns: str) -> str:
    return f"(?:{'|'.join(patterns.split())})"


#: The packages of model SDKs and frameworks. Their exceptions and their logs quote requests.
_PACKAGES = _any_of(
    r"""
    agent_framework agents agno anthropic autogen\w* cohere crewai dspy google.adk google.genai groq
    haystack ibm_watsonx_ai instructor langchain\w* langgraph litellm livekit llama_index mcp mellea
    mistralai ollama openai pydantic_ai semantic_kernel smolagents strands
    """
)
#: What OpenLLMetry and OpenTelemetry's own GenAI instrumentors are named after.
_INSTRUMENTED = _any_of(
    r"""
    agno alephalpha anthropic bedrock chromadb cohere crewai genai google_genai google_generativeai
    groq haystack lancedb langchain litellm llamaindex marqo mcp milvus mistralai ollama openai\w*
    pinecone qdrant replicate sagemaker together transformers vertexai voyageai watsonx weaviate
    writer
    """
)
_OTHER_SCOPES = _any_of(
    r"""
    agent_runtime botocore\.endpoint botocore\.parsers chat_history com\.anthropic gcp\.vertex
    langfuse langsmith llamaindex logfire\.anthropic logfire\.claude_agent_sdk logfire\.mcp
    logfire\.openai\w* mlflow openinference openlit opentelemetry\.util\.genai pydantic-ai traceloop
    """
)
_TOOL_SCOPE = re.compile(
    rf"(?:{_PACKAGES}|{_OTHER_SCOPES}|opentelemetry\.instrumentation\.{_INSTRUMENTED})\b",
    re.IGNORECASE,
)

#: Attributes that start so are a tool's on any span.
_NAMESPACES = _any_of(
    r"""
    adk agno anthropic crewai gcp\.gen_ai gcp\.vertex gen_ai haystack langfuse langgraph langsmith
    litellm lk llamaindex llm logfire mcp mellea mlflow openai openinference pydantic_ai smolagents
    strands traceloop watsonx weave
    """
)
_IN_NAMESPACE = re.compile(rf"{_NAMESPACES}\.")
#: A program may start its own names with these words, so they are a tool's only on its spans.
_COMMON_WORDS = frozenset(
    """
    agent annotation audio completion db document embedding evaluation image input memory message
    metadata output pinecone prompt request response retrieval sk tool tool_call workflow
    """.split()  # noqa: SIM905
)

#: These, and the names below them, are content on any span and whatever the value's type.
_CONTENT = re.compile(
    _any_of(
        r"""
        (?:input|output)\.(?:value|audio|documents|images)
        gen_ai\.(?:input|output)\.messages gen_ai\.(?:prompt(?!\.name$|\.version$)|completion)
        gen_ai\.system_instructions gen_ai\.tool\.call\.(?:arguments|result)
        gen_ai\.(?:task|tool|guardrail)\.(?:input|output) gen_ai\.retrieval\.(?:documents|query)
        llm\.(?:input_messages|output_messages|prompts|choices|prompt_template\.variables)
        embedding\.(?:embeddings|text) retrieval\.documents reranker\.(?:query|\w+_documents)
        tool\.(?:parameters|arguments) tool_call\.function\.arguments message\.contents?
        traceloop\.entity\.(?:input|output) traceloop\.prompt\.template_variables
        langfuse\.(?:observation|trace)\.(?:input|output) lk\.pii mlflow\.span(?:In|Out)puts
        http\.(?:request|response)\.body(?!\.size$) fastapi\.arguments\.(?:values|errors) url\.query
        all_messages_events final_result guardrail_response request_data response_data
        tool_arguments tool_response
        """
    )
    + r"(?:\.|$)"
)
#: The endings of the names under which a tool's text describes a call and does not quote it.
_DESCRIBES = re.compile(
    r"(?:^|[._])"
    + _any_of(
        r"""
        alias api_base effort encoding_formats environment escaped filepath fingerprint framework
        hash ids? kind label language level method modality mode model model_group name operation
        outcome path provider release role route status tags tier type version voice
        (?:finish|stop|close|disconnect)_reasons? (?:usage|cost)_details
        (?:llm|tts|realtime_model)_metrics (?:start|end)_time
        (?:gen_ai|llm|db)\.system (?:gen_ai|llm)\.user code\.function
        mlflow\.spanType mlflow\.chat\.tokenUsage
        """
    )
    + "$"
)
#: CrewAI gives a task's description as its name, if it has no other.
_TASK_NAMES = frozenset({"task_name", "tool.task_name"})
#: A request's settings as JSON. Instructions and tools may be among them.
_SETTINGS = frozenset(
    {
        "llm.invocation_parameters",
        "embedding.invocation_parameters",
        "langfuse.observation.model.parameters",
    }
)

_QUOTING_ERROR = re.compile(
    rf"^[ |]*{_PACKAGES}\.[\w.]+(?::|$)"  # An exception's type, alone or in a traceback.
    r"|\blitellm\.\w+Error: "
    r"|\bError code: \d+ - "  # The SDKs of OpenAI, Anthropic and Groq, before the response's body.
    r"|\bwhen calling the (?:Converse|InvokeModel|InvokeAgent|Retrieve)"  # Bedrock.
    r"|\d validation errors?\b",  # Pydantic and FastAPI, which go on to quote the input.
    re.MULTILINE,
)


@functools.lru_cache(maxsize=1024)
def is_tool(scope: str) -> bool:
    """Whether a tracer or a logger of this name belongs to a tool or an SDK that we know."""
    return _TOOL_SCOPE.match(scope) is not None


@functools.lru_cache(maxsize=4096)
def is_tools_name(name: str) -> bool:
    """Whether an attribute or an event of this name is a tool's, wherever it is."""
    return _IN_NAMESPACE.match(name) is not None


def may_be_tools_name(name: str) -> bool:
    """Whether an attribute of this name is the tool's, given that it is on a tool's span."""
    first_word, dot, _ = name.partition(".")
    return not dot or first_word in _COMMON_WORDS


@functools.lru_cache(maxsize=4096)
def is_content(name: str) -> bool:
    return _CONTENT.match(name) is not None


@functools.lru_cache(maxsize=4096)
def _describes(name: str) -> bool:
    return name not in _TASK_NAMES and _DESCRIBES.search(name) is not None


def safe_value(name: str, value: Any) -> Any:
    """What may be sent of an attribute of a tool's, or None."""
    if name in _SETTINGS:
        return _model_and_numbers(value)
    if isinstance(value, (int, float)) or (_describes(name) and not isinstance(value, Mapping)):
        return value
    return None


def _model_and_numbers(settings: Any) -> str | None:
    """`firsttoken report` reads the model of a failed call from here."""
    try:
        pairs = json.loads(settings).items()
    except (ValueError, TypeError, AttributeError):
        return None
    return json.dumps({k: v for k, v in pairs if k == "model" or isinstance(v, (int, float))})


def is_quoting_error(text: object) -> bool:
    """Whether text tells of an error of a kind whose message repeats a request or a reply."""
    return isinstance(text, str) and _QUOTING_ERROR.search(text) is not None


def safe_span_name(scope: str, name: str) -> str:
    """Both instrumentors of CrewAI name a span after a task's description, which is its prompt."""
    if scope.endswith(".instrumentation.crewai") or ".instrumentation.crewai." in scope:
        if name.endswith(".task"):
            return "crewai.task"
        if name.endswith(".execute"):
            return "Agent.execute"
    return name


#: What the report reads on other tools' spans. None of it can hold a prompt or an output.
OUTLINE_ATTRIBUTES = frozenset(
    {
        "gen_ai.system",
        "llm.model_name",
        "llm.provider",
        "llm.request.model_name",
        "llm.system",
        "llm.token_count.completion",
        "llm.token_count.completion_details.reasoning",
        "llm.token_count.prompt",
        "openinference.span.kind",
    }
)
OUTLINE_EVENTS = frozenset({"First Token Stream Event"})

#: The request as JSON, which can hold instructions and tools. The report reads two of its fields.
OUTLINE_REQUEST = "llm.invocation_parameters"
OUTLINE_REQUEST_FIELDS = {"model": str, "stream": bool}
