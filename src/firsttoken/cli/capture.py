"""`firsttoken capture`: the spans that a running service exports, into a local trace file."""

import argparse
import contextlib
import re
import signal
import sys
import threading
import time
from collections import Counter
from typing import TYPE_CHECKING, Any

from firsttoken.cli.errors import CommandError
from firsttoken.cli.report import report_of_run
from firsttoken.cli.run import add_out_option, prepare_out, summary_of
from firsttoken.cli.terminal import printable

if TYPE_CHECKING:
    from firsttoken.cli.receiver.server import Receiver

_SECONDS = {"": 1, "s": 1, "m": 60, "h": 3600}
_MOST_CAUSES_SHOWN = 20
_POLL_SECONDS = 0.1


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "capture",
        help="write the spans that a running service exports to a trace file",
        description="Listen for OTLP over HTTP, and write its spans to a trace file, until Ctrl-C.",
    )
    add_out_option(parser, "firsttoken-traces.jsonl")
    parser.add_argument(
        "--host", default="127.0.0.1", help="the address to listen on (default: %(default)s)"
    )
    parser.add_argument(
        "--port", type=int, default=4318, help="0 takes any free one (default: %(default)s)"
    )
    parser.add_argument("--duration", metavar="TIME", help="stop after, say, 90s, 10m or 1h")
    parser.set_defaults(handle=_handle)


class _Refusals:
    """Shows each cause once, as an exporter repeats its mistake every few seconds."""

    def __init__(self) -> None:
        self.causes: Counter[str] = Counter()
        self._lock = threading.Lock()

    def tell(self, cause: str) -> None:
        with self._lock:
            if cause not in self.causes and len(self.causes) >= _MOST_CAUSES_SHOWN:
                cause = "another cause"
            self.causes[cause] += 1
            if self.causes[cause] == 1:
                _say(f"Refused a request: {cause.rstrip('.')}.")


def _handle(arguments: argparse.Namespace) -> int:
    seconds = _seconds(arguments.duration)
    refusals = _Refusals()
    with _listen(arguments, refusals) as receiver:
        offset = prepare_out(arguments.out)
        _serve(receiver, seconds, str(arguments.out))
    refused = refusals.causes.total()
    _say(f"Took {receiver.spans} span(s), and refused {refused} request(s).")
    if receiver.spans:
        print(summary_of(arguments.out, offset), flush=True)
        if report := report_of_run(arguments.out, offset):
            print(f"\n{report}")
    else:
        _say("Check the service's OTLP endpoint, and that its protocol is HTTP and not gRPC.")
    return 0


def _seconds(duration: str | None) -> float:
    if duration is None:
        return float("inf")
    found = re.fullmatch(r"([0-9]{1,9}(?:\.[0-9]+)?) ?([smh]?)", duration.strip())
    if not found or not float(found[1]):
        raise CommandError(f"--duration {duration!r} is not a time such as 90s, 10m or 1h.")
    return float(found[1]) * _SECONDS[found[2]]


def _listen(arguments: argparse.Namespace, refusals: _Refusals) -> "Receiver":
    # Not at the top, where every other command would wait for protobuf.
    from firsttoken.cli.receiver.server import Receiver

    host, port = arguments.host.strip("[]"), arguments.port
    if not host:  # A socket would take that for every address.
        raise CommandError("--host is empty. Name an address, such as 127.0.0.1.")
    if not 0 <= port <= 65535:
        raise CommandError(f"--port {port} is not from 0 to 65535.")
    try:
        return Receiver(host, port, str(arguments.out), refusals.tell)
    except (OSError, TypeError) as error:
        cause = getattr(error, "strerror", None) or error
        message = f"cannot listen on {host} port {port}: {cause}. Choose another --host or --port."
        raise CommandError(message) from error


def _serve(receiver: "Receiver", seconds: float, out: str) -> None:
    """Until the time is up, or SIGINT or SIGTERM comes."""
    received: list[int] = []
    deadline = time.monotonic() + seconds
    receiver.timeout = _POLL_SECONDS
    with contextlib.ExitStack() as restoring:
        for number in (signal.SIGINT, signal.SIGTERM):
            before = signal.signal(number, lambda number, _: received.append(number))
            restoring.callback(signal.signal, number, before)
        host, port = receiver.socket.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        _say(f"Listening on {url} for OTLP, and writing spans to {out}. Ctrl-C stops.")
        while not received and time.monotonic() < deadline:
            receiver.handle_request()


def _say(text: str) -> None:
    print(printable(text), file=sys.stderr, flush=True)
