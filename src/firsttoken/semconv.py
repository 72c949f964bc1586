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
GEN_AI_REQUEST_REASONING_LEVEL = "gen_ai.request.reasoning.level"
GEN_AI_REQUEST_PREVIOUS_RESPONSE_ID = "gen_ai.request.previous_response.id"
GEN_AI_RESPONSE_ID = "gen_ai.response.id"
GEN_AI_RESPONSE_MODEL = "gen_ai.response.model"
GEN_AI_RESPONSE_FINISH_REASONS = "gen_ai.response.finish_reasons"
GEN_AI_RESPONSE_TIME_TO_FIRST_CHUNK = "gen_ai.response.time_to_first_chunk"
GEN_AI_USAGE_INPUT_TOKENS = "gen_ai.usage.input_tokens"
GEN_AI_USAGE_OUTPUT_TOKENS = "gen_ai.usage.output_tokens"
GEN_AI_USAGE_CACHE_READ_INPUT_TOKENS = "gen_ai.usage.cache_read.input_tokens"
GEN_AI_USAGE_CACHE_WRITE_INPUT_TOKENS = "gen_ai.usage.cache_write.input_tokens"
GEN_AI_USAGE_REASONING_OUTPUT_TOKENS = "gen_ai.usage.reasoning.output_tokens"
OPENAI_RESPONSE_SERVICE_TIER = "openai.response.service_tier"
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
FIRSTTOKEN_TIME_TO_FIRST_TEXT = "firsttoken.time_to_first_text"
FIRSTTOKEN_LOOP_BLOCKED = "firsttoken.loop_blocked"
FIRSTTOKEN_LOOP_BLOCKED_BY = "firsttoken.loop_blocked_by"
FIRSTTOKEN_BUFFERED = "firsttoken.buffered"
FIRSTTOKEN_CACHE_HIT = "firsttoken.cache_hit"
FIRSTTOKEN_CONNECTION_REUSED = "firsttoken.connection.reused"
FIRSTTOKEN_RETRY_REASONS = "firsttoken.retry_reasons"
FIRSTTOKEN_FALLBACK_FROM = "firsttoken.fallback_from"
FIRSTTOKEN_TIMED_FROM = "firsttoken.timed_from"

# Values of `firsttoken.timed_from`
FROM_REQUEST = "request"
FROM_SPEECH_END = "speech_end"
FROM_UNKNOWN = "unknown"

# The parts of a stream's wait for its first token
WAIT_SDK = "firsttoken.wait.sdk"
WAIT_RETRIES = "firsttoken.wait.retries"
WAIT_POOL = "firsttoken.wait.pool"
WAIT_CONNECT = "firsttoken.wait.connect"
WAIT_PROVIDER = "firsttoken.wait.provider"
WAIT_PROGRAM = "firsttoken.wait.program"

# The provider's own account of a call
SERVER_REQUEST_ID = "firsttoken.server.request_id"
SERVER_REGION = "firsttoken.server.region"
SERVER_UPSTREAM = "firsttoken.server.upstream"
SERVER_PROCESSING_TIME = "firsttoken.server.processing_time"
SERVER_QUEUE_TIME = "firsttoken.server.queue_time"
SERVER_LOAD_TIME = "firsttoken.server.load_time"
SERVER_PREFILL_TIME = "firsttoken.server.prefill_time"
SERVER_REQUESTS_LEFT = "firsttoken.server.requests_left"
SERVER_TOKENS_LEFT = "firsttoken.server.tokens_left"

# A stream's prompt, beside the recent ones to the same model
PROMPT_CHARACTERS = "firsttoken.prompt.characters"
PROMPT_REPEATED = "firsttoken.prompt.repeated"
PROMPT_REUSABLE = "firsttoken.prompt.reusable"
PROMPT_CHANGED_PART = "firsttoken.prompt.changed_part"
PROMPT_CHANGED_INDEX = "firsttoken.prompt.changed_index"
PROMPT_CHANGED_LINE = "firsttoken.prompt.changed_line"
PROMPT_MISS_REASON = "firsttoken.prompt.miss_reason"

# Values of `firsttoken.prompt.changed_part`
PART_TOOLS = "tools"
PART_SYSTEM = "system"
PART_MESSAGE = "message"

# A turn's span attributes
HTTP_ROUTE = "http.route"
TURN_OUTCOME = "firsttoken.turn.outcome"
TURN_TIME_TO_FIRST_WORD = "firsttoken.turn.time_to_first_word"
TURN_TIME_TO_FIRST_TEXT = "firsttoken.turn.time_to_first_text"
TURN_TIME_TO_FIRST_BYTE = "firsttoken.turn.time_to_first_byte"
TURN_TIME_TO_LEAVE = "firsttoken.turn.time_to_leave"
TURN_LONGEST_GAP = "firsttoken.turn.longest_gap"
TURN_UNSEEN_REASON = "firsttoken.turn.unseen_reason"
TURN_HUNG_UP = "firsttoken.turn.hung_up"
TURN_TIME_AFTER_HANG_UP = "firsttoken.turn.time_after_hang_up"
#: On a stream: the route of its turn.
ROUTE = "firsttoken.route"
TURN_CALLS = "firsttoken.turn.calls"
TURN_MODEL = "firsttoken.turn.model"
TURN_WAIT_EARLIER_CALLS = "firsttoken.turn.wait.earlier_calls"
TURN_WAIT_PROGRAM = "firsttoken.turn.wait.program"
TURN_WAIT_FIRST_TOKEN = "firsttoken.turn.wait.first_token"
TURN_WAIT_REASONING = "firsttoken.turn.wait.reasoning"
TURN_WAIT_DELIVERY = "firsttoken.turn.wait.delivery"

# Values of a turn's outcome, besides `error`
TURN_ANSWERED = "answered"
TURN_LEFT = "left"
TURN_UNSEEN = "unseen"
TURN_NO_TEXT = "no_text"

UNSEEN_NOT_TEXT = "not_text"
UNSEEN_ENCODING = "encoding"
UNSEEN_BUFFERED = "buffered"
UNSEEN_AMBIGUOUS = "ambiguous"
UNSEEN_TOO_MUCH = "too_much"
UNSEEN_NO_MATCH = "no_match"

# A turn's events, and the attributes of the second besides the operation and the model
EVENT_FIRST_WORD = "firsttoken.first_word"
EVENT_TURN_CALL = "firsttoken.turn.call"
STREAMED = "streamed"
DURATION = "duration"
SPAN_ID = "span_id"

# The event of a step of a turn's wait, and its attributes besides `duration` and `state`
EVENT_TURN_STEP = "firsttoken.turn.step"
CODE_FUNCTION_NAME = "code.function.name"
CODE_FILE_PATH = "code.file.path"
CODE_LINE_NUMBER = "code.line.number"
LIBRARY = "library"
BLOCKS_LOOP = "blocks_loop"

# On the resource of each span in the trace file of `firsttoken run`
RUN_ID = "firsttoken.run.id"

# Langfuse's own span attribute, under FIRSTTOKEN_LANGFUSE
LANGFUSE_COMPLETION_START_TIME = "langfuse.observation.completion_start_time"

# Metrics
METRIC_OPERATION_DURATION = "gen_ai.client.operation.duration"
METRIC_TIME_TO_FIRST_CHUNK = "gen_ai.client.operation.time_to_first_chunk"
METRIC_TIME_PER_OUTPUT_CHUNK = "gen_ai.client.operation.time_per_output_chunk"
METRIC_TOKEN_USAGE = "gen_ai.client.token.usage"
METRIC_TIME_TO_FIRST_TOKEN = "firsttoken.time_to_first_token"
METRIC_TIME_TO_CANCEL = "firsttoken.time_to_cancel"
METRIC_TIME_PER_OUTPUT_TOKEN = "firsttoken.time_per_output_token"
METRIC_LONGEST_GAP = "firsttoken.longest_gap"
METRIC_STREAMS = "firsttoken.streams"
METRIC_STREAMS_OPEN = "firsttoken.streams.open"
METRIC_LONGEST_WAIT = "firsttoken.streams.longest_wait"
METRIC_WAIT_TIME = "firsttoken.wait.time"
METRIC_ATTEMPTS_FAILED = "firsttoken.attempts.failed"
METRIC_CACHE_TOKENS = "firsttoken.cache.tokens"
METRIC_TIME_TO_FIRST_WORD = "firsttoken.turn.time_to_first_word"
METRIC_TURNS = "firsttoken.turns"
METRIC_TURNS_OPEN = "firsttoken.turns.open"
METRIC_TURNS_LONGEST_WAIT = "firsttoken.turns.longest_wait"
METRIC_TURN_WAIT_TIME = "firsttoken.turn.wait.time"
METRIC_TURN_STEP_TIME = "firsttoken.turn.step.time"

# The sums that stand in for histograms under FIRSTTOKEN_METRICS=lean
METRIC_FIGURES_TIME = "firsttoken.figures.time"
METRIC_FIGURES_SAMPLES = "firsttoken.figures.samples"
METRIC_TOKENS = "firsttoken.tokens"

# The standard metrics under OTEL_SEMCONV_STABILITY_OPT_IN=gen_ai_latest_experimental
METRIC_INFERENCE_DURATION = "gen_ai.client.inference.duration"
METRIC_INFERENCE_TIME_TO_FIRST_CHUNK = "gen_ai.client.inference.time_to_first_chunk"
METRIC_INFERENCE_TIME_PER_OUTPUT_CHUNK = "gen_ai.client.inference.time_per_output_chunk"
METRIC_INFERENCE_INPUT_TOKENS = "gen_ai.client.inference.operation.input_tokens"
METRIC_INFERENCE_OUTPUT_TOKENS = "gen_ai.client.inference.operation.output_tokens"
METRIC_INFERENCE_USAGE_INPUT = "gen_ai.client.inference.usage.input_tokens"
METRIC_INFERENCE_USAGE_OUTPUT = "gen_ai.client.inference.usage.output_tokens"
METRIC_INFERENCE_USAGE_CACHE_READ = "gen_ai.client.inference.usage.cache_read.input_tokens"
METRIC_INFERENCE_USAGE_CACHE_WRITE = "gen_ai.client.inference.usage.cache_write.input_tokens"
METRIC_INFERENCE_USAGE_REASONING = "gen_ai.client.inference.usage.reasoning.output_tokens"

# Attributes of metrics
PART = "part"
REASON = "reason"
FIGURE = "figure"
#: On `METRIC_CACHE_TOKENS`: whether the provider read the tokens from its prompt cache.
CACHED = "cached"
GEN_AI_TOKEN_TYPE = "gen_ai.token.type"
GEN_AI_TOKEN_MODALITY = "gen_ai.token.modality"
FIRST_TOKEN = "first_token"
STATE = "state"
OTHER = "_OTHER"

# Values of `state`
STATE_WAITING = "waiting"
STATE_FLOWING = "flowing"
STATE_STALLED = "stalled"
STATE_PAUSED = "paused"

# Values of a step's `state`, besides `waiting`
STATE_RUNNING = "running"
STATE_QUEUED = "queued"
STATE_HELD_UP = "held_up"
