"""Plays a stream on made-up clock readings."""

from firsttoken.facts import Reply, Request
from firsttoken.timing.measure import Result, measure
from firsttoken.timing.timeline import Timeline

START, PARSING = 100.0, 0.0001


def played(arrivals, *, late=0.0, work=0.0, parsing=PARSING, finish="stop", listener=None, **said):
    """`arrivals` pairs the time at which each chunk reaches the socket with its output.

    The program begins to read after `late`, and spends `work` on each chunk.
    """
    line, now, reply = Timeline(START, stall_seconds=2), START + late, Reply()
    line.stop_waiting(START)
    line.on_output = listener
    for at, output in arrivals:
        line.asked = now
        now = max(now, START + at) + parsing
        line.arrive(now, output)
        now += work
    vars(reply).update(said)
    reply.finish(finish)
    return Result(Request("chat"), reply, line, measure(line, now, waits_known=True), 1)


def spaced(outputs, start, gap):
    return [(start + number * gap, output) for number, output in enumerate(outputs)]


def words(count, start=0.3, gap=0.04):
    return spaced(["word "] * count, start, gap)
