"""What the report reads on other tools' spans. None of it can hold a prompt or an output."""

ATTRIBUTES = frozenset(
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
EVENTS = frozenset({"First Token Stream Event"})

#: The request as JSON, which can hold instructions and tools. The report reads two of its fields.
REQUEST = "llm.invocation_parameters"
REQUEST_FIELDS = {"model": str, "stream": bool}
