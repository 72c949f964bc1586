"""An OTLP receiver on loopback that keeps its connections alive, as a real one does."""

import threading
from collections import Counter
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest


def _text(holder, key):
    return next((pair.value.string_value for pair in holder.attributes if pair.key == key), None)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        body = self.rfile.read(int(self.headers["content-length"]))
        self.server.requests.append((self.path, body, self.client_address))
        if self.path == self.server.hangs_on:
            self.server.closing.wait()
            return
        self.server.closing.wait(self.server.delay)
        self.send_response(200)
        self.send_header("content-length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Collector(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(self, hangs_on=None, delay=0):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{self.server_port}"}
        self.requests, self.hangs_on, self.closing = [], hangs_on, threading.Event()
        self.delay = delay
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def spans(self):
        return [
            span
            for path, body, _ in self.requests
            if path == "/v1/traces"
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    def outcomes(self):
        return sorted((span.name, _text(span, "firsttoken.outcome")) for span in self.spans())

    def totals(self, name):
        """A metric's count by model: the latest of each connection, and so process, summed."""
        latest = {}
        for path, body, sender in self.requests:
            if path == "/v1/metrics":
                latest[sender] = ExportMetricsServiceRequest.FromString(body).resource_metrics
        totals = Counter()
        for resources in latest.values():
            for metric in (m for r in resources for s in r.scope_metrics for m in s.metrics):
                if metric.name == name:
                    for point in metric.sum.data_points:
                        totals[_text(point, "gen_ai.request.model")] += point.as_int
                    for point in metric.histogram.data_points:
                        totals[_text(point, "gen_ai.request.model")] += point.count
        return dict(totals)

    def assert_has(self, turns=0, **counts):
        """Just these finished streams of each model, as spans and in both kinds of metric."""
        expected = [(f"chat {model}", "complete") for model in Counter(counts).elements()]
        assert self.outcomes() == sorted(expected + [("turn", None)] * turns), self.outcomes()
        for name in ("firsttoken.time_to_first_token", "firsttoken.streams"):
            assert self.totals(name) == counts, (name, self.totals(name))

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
