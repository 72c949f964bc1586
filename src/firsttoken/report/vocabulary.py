"""What both sources look for in a span, ours or another tool's. In each tuple the first wins."""

from firsttoken import semconv

FIRST_TOKEN_EVENTS = (semconv.EVENT_FIRST_TOKEN, semconv.PLAIN_EVENT_FIRST_TOKEN)
CHUNK_EVENTS = (semconv.EVENT_CHUNK_RECEIVED, semconv.PLAIN_EVENT_CHUNK_RECEIVED)
COMPLETE_EVENTS = (semconv.EVENT_STREAM_COMPLETE, semconv.PLAIN_EVENT_STREAM_COMPLETE)
OPENINFERENCE_EVENT = "First Token Stream Event"

OPENINFERENCE_KIND = "openinference.span.kind"
#: The request as JSON. On a failed call it is OpenInference's only record of the model.
OPENINFERENCE_REQUEST = "llm.invocation_parameters"
REQUESTED_MODEL = (semconv.GEN_AI_REQUEST_MODEL, "llm.request.model_name")
ANSWERING_MODEL = ("llm.model_name", semconv.GEN_AI_RESPONSE_MODEL)
PROVIDER = (semconv.GEN_AI_PROVIDER_NAME, "gen_ai.system", "llm.provider", "llm.system")
INPUT_TOKENS = (semconv.GEN_AI_USAGE_INPUT_TOKENS, "llm.token_count.prompt")
OUTPUT_TOKENS = (semconv.GEN_AI_USAGE_OUTPUT_TOKENS, "llm.token_count.completion")
REASONING_TOKENS = (
    semconv.GEN_AI_USAGE_REASONING_OUTPUT_TOKENS,
    "llm.token_count.completion_details.reasoning",
)
#: Operations that hold model calls without being one.
NOT_A_CALL = ("invoke_agent", "invoke_workflow", "execute_tool")
#: Where to look for a name that a user groups or selects by, if not under that name.
ALIASES = {"provider": PROVIDER, semconv.HTTP_ROUTE: (semconv.ROUTE, semconv.HTTP_ROUTE)}
SERVICE = "service.name"
PROCESS = "service.instance.id"

# Where a stream's time to first token came from. Of two spans of one call, the earlier here wins.
OURS = "firsttoken"
OPENINFERENCE = "openinference"
ATTRIBUTE = "time_to_first_chunk"
NO_FIRST_TOKEN = "no_first_token"
UNTIMED = "untimed"
MARKERS = (OURS, OPENINFERENCE, ATTRIBUTE, NO_FIRST_TOKEN, UNTIMED)

#: Other tools say only whether a call failed.
UNKNOWN = "unknown"
OUTCOMES = (
    semconv.OUTCOME_COMPLETE,
    semconv.OUTCOME_CLOSED,
    semconv.OUTCOME_ABANDONED,
    semconv.OUTCOME_CANCELLED,
    semconv.OUTCOME_TRUNCATED,
    semconv.OUTCOME_ERROR,
    UNKNOWN,
)

#: Why a first word was not seen to leave, by the value of `firsttoken.turn.unseen_reason`.
UNSEEN_REASONS = {
    semconv.UNSEEN_NOT_TEXT: "the response is not text",
    semconv.UNSEEN_ENCODING: "the response has an encoding that cannot be read",
    semconv.UNSEEN_BUFFERED: "an adapter outside the application collects the body",
    semconv.UNSEEN_AMBIGUOUS: "the text that left may be another turn's",
    semconv.UNSEEN_TOO_MUCH: "too much was written to search it all",
    semconv.UNSEEN_NO_MATCH: "nothing that was written matches the model's text",
}
TURN_OUTCOMES = (
    semconv.TURN_ANSWERED,
    semconv.TURN_LEFT,
    semconv.OUTCOME_ERROR,
    semconv.TURN_UNSEEN,
    semconv.TURN_NO_TEXT,
    UNKNOWN,
)
#: The parts of a turn's wait, in the order in which they pass, and their attributes.
TURN_PARTS = {
    "earlier_calls": semconv.TURN_WAIT_EARLIER_CALLS,
    "program": semconv.TURN_WAIT_PROGRAM,
    "first_token": semconv.TURN_WAIT_FIRST_TOKEN,
    "reasoning": semconv.TURN_WAIT_REASONING,
    "delivery": semconv.TURN_WAIT_DELIVERY,
}
#: A turn whose first word was not seen has no delivery.
UNSEEN_PARTS = tuple(TURN_PARTS)[:-1]
#: The same for a stream's wait.
STREAM_PARTS = {
    "sdk": semconv.WAIT_SDK,
    "retries": semconv.WAIT_RETRIES,
    "pool": semconv.WAIT_POOL,
    "connect": semconv.WAIT_CONNECT,
    "provider": semconv.WAIT_PROVIDER,
    "program": semconv.WAIT_PROGRAM,
}
#: Numbers, texts and flags that findings read from a stream as they are, by their column.
CAUSE_NUMBERS = {
    **{f"part_{part}": key for part, key in STREAM_PARTS.items()},
    "load_time": semconv.SERVER_LOAD_TIME,
    "queue_time": semconv.SERVER_QUEUE_TIME,
    "cached_tokens": semconv.GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS,
    "prefill_time": semconv.SERVER_PREFILL_TIME,
    "prompt_characters": semconv.PROMPT_CHARACTERS,
    "repeated": semconv.PROMPT_REPEATED,
    "reusable": semconv.PROMPT_REUSABLE,
    "changed_index": semconv.PROMPT_CHANGED_INDEX,
    "changed_line": semconv.PROMPT_CHANGED_LINE,
}
CAUSE_TEXTS = {
    "loop_blocked_by": semconv.FIRSTTOKEN_LOOP_BLOCKED_BY,
    "retry_reasons": semconv.FIRSTTOKEN_RETRY_REASONS,
    "changed_part": semconv.PROMPT_CHANGED_PART,
    "miss_reason": semconv.PROMPT_MISS_REASON,
}
CAUSE_FLAGS = {
    "buffered": semconv.FIRSTTOKEN_BUFFERED,
    "reused": semconv.FIRSTTOKEN_CONNECTION_REUSED,
}

#: The input tokens at which each size of prompt begins.
PROMPT_SIZES = (0, *(1000 * 2**power for power in range(9)))

#: How many levels up the spans of one call can nest.
MOST_NESTING = 3
#: Two tools' spans, side by side, are one call if they start in the same or adjacent such slots.
SAME_START_NS = 100_000_000
#: A duration in seconds, or a count, from here on is taken for damage.
ABSURD = 1e12
