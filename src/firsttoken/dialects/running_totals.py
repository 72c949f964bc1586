"""For dialects whose chunks say how many tokens have been generated so far."""

from firsttoken.facts import Reply
from firsttoken.timing.output import ChunkOutput, as_output, is_output


class RunningReply(Reply):
    """A running total is not the usage until the stream has finished."""

    #: The tokens that earlier content chunks held; None once one came without a total.
    streamed: int | None = 0
    has_answer = False

    def counted(self, output: ChunkOutput, total: int | None) -> ChunkOutput:
        """`output`, with its number of tokens if the totals tell it."""
        if not output or not is_output(output):
            return output or None
        self.has_answer = True
        before, self.streamed = self.streamed, total
        if before is None or total is None or total <= before:
            return output
        return as_output(output)._replace(tokens=total - before)
