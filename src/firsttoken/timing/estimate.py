"""Token estimates, for streams whose provider gives no count."""

# Most servers send one token a chunk, and a token rarely averages more than this many bytes.
_MOST_BYTES_PER_SINGLE_TOKEN = 6
_BYTES_PER_BATCHED_TOKEN = 3.5
# A tool call is framed by tokens that are generated but never sent.
_TOKENS_AROUND_TOOL_CALL = 8


def estimate_tokens(content_chunks: int, size: int, tool_calls: int = 0) -> int:
    """The likely number of tokens in `size` bytes of output."""
    batched = size > content_chunks * _MOST_BYTES_PER_SINGLE_TOKEN
    tokens = round(size / _BYTES_PER_BATCHED_TOKEN) if batched else content_chunks
    return tokens + tool_calls * _TOKENS_AROUND_TOOL_CALL
