"""CPU added for each chunk and each call over the bare OpenAI SDK, fed from memory."""

import statistics
import sys
import time

import openai

from firsttoken import OpenAIInstrumentor
from tests.contract.driver import MESSAGES
from tests.support.script import answer
from tests.support.telemetry import Telemetry
from tests.support.wires import ChatWire

SHORT, LONG, ROUNDS = 2, 2002, 31


def seconds_per_call(chunks, calls):
    httpx = sys.modules.get("httpx2") or sys.modules["httpx"]
    body = ChatWire.response(*answer(chunks)).body
    transport = httpx.MockTransport(lambda _: httpx.Response(200, content=iter(body)))
    client = openai.OpenAI(api_key="none", http_client=httpx.Client(transport=transport))
    create = client.chat.completions.create
    began = time.process_time()
    for _ in range(calls):
        for _ in create(model="m", messages=MESSAGES, stream=True):
            pass
    return (time.process_time() - began) / calls


def costs():
    short, long = seconds_per_call(SHORT, 100), seconds_per_call(LONG, 2)
    return (long - short) / (LONG - SHORT), short


def main():
    bare, added = [], []
    for _ in range(ROUNDS):
        bare.append(costs())
        OpenAIInstrumentor().instrument(**Telemetry().providers)
        added.append([ours - theirs for ours, theirs in zip(costs(), bare[-1], strict=True)])
        OpenAIInstrumentor().uninstrument()
    for index, unit in enumerate(("chunk", "call")):
        sdk, ours = (statistics.median(row[index] for row in rows) for rows in (bare, added))
        print(f"per {unit}: SDK {sdk * 1e6:.1f} µs, added {ours * 1e6:.2f} µs ({ours / sdk:.1%})")


if __name__ == "__main__":
    main()
