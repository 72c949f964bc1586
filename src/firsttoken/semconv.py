"""Every name that firsttoken emits. Durations are seconds unless the name ends in `_ms`."""

SCOPE = "firsttoken"

# Events, and their names under FIRSTTOKEN_EVENT_NAMES=plain
EVENT_FIRST_TOKEN = "gen_ai.first_token"
EVENT_CHUNK_RECEIVED = "gen_ai.chunk_received"
EVENT_STREAM_COMPLETE = "gen_ai.stream_complete"
PLAIN_EVENT_FIRST_TOKEN = "first_token"
PLAIN_EVENT_CHUNK_RECEIVED = "chunk_received"
PLAIN_EVENT_STREAM_COMPLETE = "stream_complete"

# Attributes of events
TTFB_MS = "ttfb_ms"
KIND = "kind"
CHUNK_INDEX = "chunk_index"
CHUNK_SIZE = "chunk_size"
TOKENS = "tokens"
TOKENS_ESTIMATED = "tokens_estimated"
TOTAL_CHUNKS = "total_chunks"
CHUNKS_RECEIVED = "chunks_received"
TOTAL_TOKENS = "total_tokens"
OUTCOME = "outcome"

# Values of `kind`
KIND_TEXT = "text"
KIND_REASONING = "reasoning"
KIND_TOOL_CALL = "tool_call"
KIND_REFUSAL = "refusal"
KIND_AUDIO = "audio"
KIND_IMAGE = "image"

# Values of `outcome`
OUTCOME_COMPLETE = "complete"
OUTCOME_CLOSED = "closed"
OUTCOME_ABANDONED = "abandoned"
OUTCOME_CANCELLED = "cancelled"
OUTCOME_TRUNCATED = "truncated"
OUTCOME_ERROR = "error"

# Standard span attributes
GEN_AI_OPERATION_NAME = "gen_ai.operation.name"
GEN_AI_PROVIDER_NAME = "gen_ai.provider.name"
GEN_AI_REQUEST_MODEL = "gen_ai.request.model"
GEN_AI_REQUEST_STREAM = "gen_ai.request.stream"
GEN_AI_REQUEST_MAX_TOKENS = "gen_ai.request.max_tokens"
GEN_AI_REQUEST_TEMPERATURE = "gen_ai.request.temperature"
GEN_AI_REQUEST_TOP_P = "gen_ai.request.top_p"
GEN_AI_REQUEST_TOP_K = "gen_ai.request.top_k"
GEN_AI_REQUEST_FREQUENCY_PENALTY = "gen_ai.request.frequency_penalty"
GEN_AI_REQUEST_PRESENCE_PENALTY = "gen_ai.request.presence_penalty"
GEN_AI_REQUEST_SEED = "gen_ai.request.seed"
GEN_AI_REQUEST_CHOICE_COUNT = "gen_ai.request.choice.count"
GEN_AI_RESPONSE_ID = "gen_ai.response.id"
GEN_AI_RESPONSE_MODEL = "gen_ai.response.model"
GEN_AI_RESPONSE_FINISH_REASONS = "gen_ai.response.finish_reasons"
GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
GEN_AI_USAGE_INPUT_TOKENS = "gen_ai.usage.input_tokens"
GEN_AI_USAGE_OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.cache_read.input_tokens"
GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS = "gen_ai.usage.cache_write.input_tokens"
GEN_AI_USAGE_REASONING_OUTPUT_TOKENS = "gen_ai.usage.reasoning.output_tokens"
SERVER_ADDRESS = "server.address"
SERVER_PORT = "server.port"
ERROR_TYPE = "error.type"

# Our span attributes
FIRSTTOKEN_OUTCOME = "firsttoken.outcome"
FIRSTTOKEN_RETRIES = "firsttoken.retries"
FIRSTTOKEN_TIME_TO_HEADERS = "firsttoken.time_to_headers"
FIRSTTOKEN_TIME_TO_FIRST_TOKEN = "firsttoken.time_to_first_token"
FIRSTTOKEN_TIME_TO_FIRST_ANSWER = "firsttoken.time_to_first_answer"
FIRSTTOKEN_TIME_PER_OUTPUT_TOKEN = "firsttoken.time_per_output_token"
FIRSTTOKEN_TIME_PER_CHUNK = "firsttoken.time_per_chunk"
FIRSTTOKEN_LONGEST_GAP = "firsttoken.longest_gap"
FIRSTTOKEN_STALLS = "firsttoken.stalls"
FIRSTTOKEN_APP_TIME = "firsttoken.app_time"
FIRSTTOKEN_APP_TIME_BEFORE_FIRST_TOKEN = "firsttoken.app_time_before_first_token"

# Langfuse's own span attribute, under FIRSTTOKEN_LANGFUSE
LANGFUSE_COMPLETION_START_TIME = "langfuse.observation.completion_start_time"

# Metrics
METRIC_OPERATION_DURATION = "gen_ai.client.operation.duration"
METRIC_TIME_TO_FIRST_CHUNK = "gen_ai.client.operation.time_to_first_chunk"
METRIC_TIME_PER_OUTPUT_CHUNK = "gen_ai.client.operation.time_per_output_chunk"
METRIC_TOKEN_USAGE = "gen_ai.client.token.usage"
METRIC_TIME_TO_FIRST_TOKEN = "firsttoken.time_to_first_token"
METRIC_TIME_PER_OUTPUT_TOKEN = "firsttoken.time_per_output_token"
METRIC_LONGEST_GAP = "firsttoken.longest_gap"
METRIC_STREAMS = "firsttoken.streams"
METRIC_STREAMS_OPEN = "firsttoken.streams.open"

# Attributes of metrics
GEN_AI_TOKEN_TYPE = "gen_ai.token.type"
FIRST_TOKEN = "first_token"
STATE = "state"
OTHER = "_OTHER"

# Values of `state`
STATE_WAITING = "waiting"
STATE_FLOWING = "flowing"
STATE_STALLED = "stalled"
STATE_PAUSED = "paused"
