"""Prints the spans of real calls to a loopback server, 15% of which one cause slows.

Each model or route is named after its causes. Slow calls run in threads, beside the quick ones.
"""

import json
import socket
import ssl
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import ollama
import openai
from opentelemetry import trace

import firsttoken
from firsttoken.distro.otlp_json import encode_line
from tests.support import sdks
from tests.support.script import Finish, Opening, Reasoning, Text, Usage, sse, words
from tests.support.server import Pause, Response, ScriptedServer, refusal
from tests.support.telemetry import Telemetry
from tests.support.wires import ChatWire

COUNT, SLOWED, DELAY = 60, 9, 1.5
OF_STREAMS = (
    *("sdk", "retries", "pool", "connect", "program", "provider", "provider_queue", "model_load"),
    *("prompt_length", "cache_miss"),
)
OF_TURNS = ("turn_program", "earlier_calls", "reasoning", "delivery")
TWO_CAUSES = "pool and retries"
_SLOW_HOST = "slow.localhost"


class Provider(ScriptedServer):
    """The request's one message names what is to go wrong with it, and for how long."""

    def answer(self, request):
        fault, seconds = json.loads(request.body)["messages"][0]["content"].split()
        pause = Pause(float(seconds))
        if request.path == "/api/chat":
            last = {"message": {"role": "assistant", "content": "Hello"}, "done": True}
            last["load_duration"] = round(pause.seconds * 1e9)
            return Response([pause, json.dumps(last).encode() + b"\n"])
        if fault == "retries" and request.headers["x-stainless-retry-count"] == "0":
            refused = refusal(429)
            refused.headers["retry-after-ms"] = str(pause.seconds * 1000)
            return refused
        usage = Usage(
            50_000 if fault == "prompt_length" else 2000, 7, 1024 * (fault != "cache_miss")
        )
        is_late = fault in ("provider", "provider_queue", "prompt_length", "cache_miss")
        steps = [pause] * is_late + [Reasoning("Hm"), pause] * (fault == "reasoning")
        response = ChatWire.response(Opening(), *steps, Text("Hello"), Finish(usage))
        if fault == "buffered":
            whole = ChatWire.response(Opening(), *words(40), Finish(usage)).body
            response.body = [pause, b"".join(whole)]
        if fault == "provider_queue":
            told = {"choices": [], "x_groq": {"usage": {"queue_time": pause.seconds}}}
            response.body.insert(-1, sse(told))
        return response


class Program:
    def __init__(self, url):
        self._url = url
        self._client = sdks.openai_client(url, retries=1)
        self._local = ollama.Client(url)
        self._tls = ssl.create_default_context()

    def stream(self, model, fault="none", seconds=0.0):
        client = self._client
        if model == "model_load":
            return list(self._local.chat(model, _messages(fault, seconds), stream=True))
        if fault == "sdk":
            client = client.with_options(api_key=lambda: time.sleep(seconds) or "key")
        elif fault == "connect":
            client = client.with_options(base_url=self._url.replace("127.0.0.1", _SLOW_HOST))
        elif fault == "pool":
            client = self._with_a_full_pool(seconds)
        chunks = _create(client, model, fault, seconds)
        time.sleep(seconds * (fault == "program"))
        return list(chunks)

    def _with_a_full_pool(self, seconds):
        limits = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=1)
        http = openai.DefaultHttpxClient(verify=self._tls, limits=limits)
        client = self._client.with_options(http_client=http)
        ThreadPoolExecutor().submit(list, _create(client, "other", "provider", seconds))
        return client

    def turn(self, route, fault="none", seconds=0.0):
        with firsttoken.start_turn(route):
            time.sleep(seconds * (fault == "turn_program"))
            if fault == "earlier_calls":
                self.stream("other", "provider", seconds)
            for chunk in _create(self._client, "other", fault, seconds):
                if chunk.choices and chunk.choices[0].delta.content:
                    time.sleep(seconds * (fault == "delivery"))
                    firsttoken.record_first_word()


def _messages(fault, seconds):
    return [{"role": "user", "content": f"{fault} {seconds}"}]


def _create(client, model, fault, seconds):
    messages = _messages(fault, seconds)
    return client.chat.completions.create(model=model, messages=messages, stream=True)


def _resolve_slowly(host, *rest, resolve=socket.getaddrinfo, **options):
    time.sleep(DELAY * (host == _SLOW_HOST))
    return resolve("127.0.0.1", *rest, **options)


def main():
    telemetry = Telemetry()
    trace.set_tracer_provider(telemetry.tracer_provider)
    firsttoken.OpenAIInstrumentor().instrument()
    firsttoken.OllamaInstrumentor().instrument()
    socket.getaddrinfo = _resolve_slowly
    planted = {TWO_CAUSES: {"pool": 2 * DELAY, "retries": DELAY}}
    planted |= {cause: {cause: DELAY} for cause in (*OF_STREAMS, *OF_TURNS)}
    with Provider() as server, ThreadPoolExecutor(200) as threads:
        program, slow = Program(server.url), []
        for name, faults in (planted | {"healthy": {}}).items():
            call = program.turn if name in OF_TURNS else program.stream
            waiting = [each for each in faults.items() for _ in range(SLOWED)]
            for _ in range(COUNT - len(waiting)):
                call(name)
                if waiting:
                    slow.append(threads.submit(call, name, *waiting.pop()))
        for each in slow:
            each.result()
        list(
            threads.map(
                lambda n: time.sleep(n / 20) or program.stream("buffered", "buffered", DELAY),
                range(10),
            )
        )
    sys.stdout.buffer.writelines(map(encode_line, telemetry.spans))


if __name__ == "__main__":
    main()
