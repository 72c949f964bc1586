"""LlamaIndex, tested at 0.14. Its instrumentors file each span under an id of the framework's."""

from firsttoken.stack import callers, module_of, variable


def id_of_model_call() -> object:
    """The id is a local variable of the code that calls the SDK, so calls cannot be mixed up."""
    frames = (frame for frame in callers() if module_of(frame) == "llama_index.core.llms.callbacks")
    return next(filter(None, (variable(frame, "span_id") for frame in frames)), None)
