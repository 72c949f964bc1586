"""Why a turn's first word was not seen to leave, in words."""

from firsttoken import semconv

#: By the value of `firsttoken.turn.unseen_reason`.
REASONS = {
    semconv.UNSEEN_NOT_TEXT: "the response is not text",
    semconv.UNSEEN_ENCODING: "the response has an encoding that cannot be read",
    semconv.UNSEEN_BUFFERED: "an adapter outside the application collects the body",
    semconv.UNSEEN_AMBIGUOUS: "the text that left may be another turn's",
    semconv.UNSEEN_TOO_MUCH: "too much was written to search it all",
    semconv.UNSEEN_NO_MATCH: "nothing that was written matches the model's text",
}
