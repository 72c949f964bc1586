"""Made-up spans whose true figures are known, shaped as firsttoken and other tools shape theirs."""

import itertools
import json
import random

START = 1_772_355_600 * 10**9  # 2026-03-01T09:00:00Z
HOSTILE = [
    "<script>window.hacked=1</script>",
    "</script><img src=x onerror='window.hacked=1'>",
    "<a href='#x'>link</a> %{x} {by:String} \\",
    "=1+1",
    "'; DROP TABLE otel_traces; --",
    "\x1b[31mred\x1b]0;title\x07\r\n\u202e",
]
_numbers = itertools.count(1)


def encoded(attributes):
    def value(item):
        if isinstance(item, list):
            return {"arrayValue": {"values": [value(each) for each in item]}}
        kind = {str: "string", bool: "bool", int: "int", float: "double"}[type(item)]
        return {f"{kind}Value": str(item) if kind == "int" else item}

    return [{"key": k, "value": value(v)} for k, v in attributes.items() if v is not None]


def span(attributes, events=(), *, at=0.0, lasts=1.0, parent=None, failed=False):
    """`events` holds names, seconds from the start, and attributes."""
    number, start = next(_numbers), START + round(at * 1e9)
    return {
        "traceId": parent["traceId"]
        if parent
        else f"{number * 0x9E3779B97F4A7C15**2 % 2**128:032x}",
        "spanId": f"{number * 0x9E3779B97F4A7C15 % 2**64:016x}",
        **({"parentSpanId": parent["spanId"]} if parent else {}),
        "name": "chat",
        "kind": 3,
        "startTimeUnixNano": str(start),
        "endTimeUnixNano": str(start + round(lasts * 1e9)),
        "attributes": encoded(attributes),
        "events": [
            {"timeUnixNano": str(start + round(x * 1e9)), "name": name, "attributes": encoded(told)}
            for name, x, told in events
        ],
        "status": {"code": 2} if failed else {},
    }


def ours(ttft, model="m", *, outcome="complete", chunks=(), more=None, events=(), **options):
    """With `ttft` None, a stream that had no first token."""
    lasts = options.setdefault("lasts", (ttft or 0) + 1)
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.request.stream": True,
        "server.address": "api.example.com",
        "server.port": 443,
        "firsttoken.outcome": outcome,
        "firsttoken.retries": 0,
        "firsttoken.app_time": 0.000482719,
    }
    events = list(events)
    if ttft is not None:
        attributes |= {
            "gen_ai.response.id": "chatcmpl-0123456789abcdefghijklmnopqrs",
            "gen_ai.response.model": f"{model}-0613",
            "gen_ai.response.finish_reasons": ["stop"],
            "gen_ai.response.time_to_first_chunk": ttft,
            "gen_ai.usage.input_tokens": 30,
            "gen_ai.usage.output_tokens": 51,
            "firsttoken.time_to_first_token": ttft,
            "firsttoken.time_to_first_answer": ttft,
            "firsttoken.time_to_headers": ttft * 0.25,
            "firsttoken.app_time_before_first_token": ttft * 0.05,
            "firsttoken.time_per_output_token": 0.02,
            "firsttoken.time_per_chunk": 0.02,
            "firsttoken.longest_gap": 0.1,
            "firsttoken.stalls": 0,
        }
        events.append(("gen_ai.first_token", ttft, {"kind": "text", "ttfb_ms": ttft * 1000}))
    events += [("gen_ai.chunk_received", x, {"chunk_index": n}) for n, x in enumerate(chunks, 1)]
    totals = {"outcome": outcome, "total_chunks": 54, "chunks_received": 54, "total_tokens": 51}
    events.append(("gen_ai.stream_complete", lasts, totals))
    failed = outcome in ("error", "truncated")
    return span(attributes | (more or {}), events, failed=failed, **options)


def parted(parts, model="m", *, more=None, **options):
    """A stream whose wait is the sum of these parts."""
    parts = dict.fromkeys(("sdk", "retries", "pool", "connect", "provider", "program"), 0.0) | parts
    told = {f"firsttoken.wait.{part}": seconds for part, seconds in parts.items()}
    told["firsttoken.app_time_before_first_token"] = parts["program"]
    return ours(sum(filter(None, parts.values())), model, more=told | (more or {}), **options)


def turn(wait, route="/chat", *, outcome="answered", parts=None, more=None, events=(), **options):
    """`wait` runs to the first word, or to the hang-up. What `parts` leave of it is the model's."""
    attributes = {"http.route": route, "firsttoken.turn.outcome": outcome}
    events = list(events)
    if outcome in ("answered", "unseen"):
        parts = dict.fromkeys(("earlier_calls", "program", "reasoning"), 0.0) | (parts or {})
        if outcome == "answered":
            parts.setdefault("delivery", 0.0)
            attributes["firsttoken.turn.time_to_first_word"] = wait
            events.append(("firsttoken.first_word", wait, {}))
        parts["first_token"] = wait - sum(parts.values())
        attributes |= {f"firsttoken.turn.wait.{part}": each for part, each in parts.items()}
        attributes["firsttoken.turn.time_to_first_text"] = wait - parts.get("delivery", 0)
        attributes |= {"firsttoken.turn.model": "m", "firsttoken.turn.calls": 1}
    elif outcome == "left":
        attributes["firsttoken.turn.time_to_leave"] = wait
    elif outcome == "error":
        attributes["error.type"] = "TimeoutError"
    options.setdefault("lasts", wait + 2)
    made = span(attributes | (more or {}), events, failed=outcome == "error", **options)
    return made | {"name": f"turn {route}" if route else "turn", "kind": 1}


def openinference(ttft, model="m", *, more=None, stream=True, **options):
    attributes = {
        "openinference.span.kind": "LLM",
        "llm.system": "openai",
        "llm.invocation_parameters": json.dumps({"model": model, "stream": stream}),
    }
    if not options.get("failed"):
        attributes |= {"llm.model_name": f"{model}-0613", "llm.token_count.prompt": 30}
        attributes["llm.token_count.completion"] = 11
    events = [] if ttft is None else [("First Token Stream Event", ttft, {})]
    return span(attributes | (more or {}), events, **options)


def attribute_only(ttft, model="m", **options):
    """As Anthropic's SDK writes its own."""
    named = {"gen_ai.request.model": model, "gen_ai.request.stream": True}
    return span({**named, "gen_ai.response.time_to_first_chunk": ttft}, **options)


def document(*spans, resource=None):
    attributes = {"service.name": "shop", "telemetry.sdk.language": "python", **(resource or {})}
    scope = {"scope": {"name": "firsttoken"}, "spans": list(spans)}
    return {
        "resourceSpans": [{"resource": {"attributes": encoded(attributes)}, "scopeSpans": [scope]}]
    }


def lines(documents):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in documents)


def write(path, spans, resource=None):
    path.write_text(lines(document(each, resource=resource) for each in spans))
    return path


def traffic(count, seed=1):
    """Six hours of three models, one of which reasons and one of which has a bad hour."""
    rng = random.Random(seed)
    for index in range(count):
        at = index * 6 * 3600 / count
        model, median, pace = rng.choices(
            [("small", 0.22, 140), ("large", 0.6, 60), ("reasoning", 1.5, 85)], (5, 3, 2)
        )[0]
        bad_hour = model == "large" and 3.5 < at / 3600 < 4.5
        if rng.random() < (0.06 if bad_hour else 0.002):
            yield ours(None, model, outcome="error", at=at, lasts=30)
            continue
        ttft = round(median * (3 if bad_hour else 1) * rng.lognormvariate(0, 0.4), 6)
        stall = rng.uniform(2, 6) if rng.random() < 0.01 else 0
        gaps = [rng.uniform(0.05, 0.25) for _ in range(24)]
        gaps[rng.randrange(4, 20)] += stall
        chunks = [ttft + passed for passed in itertools.accumulate(gaps)]
        more = {
            "firsttoken.time_to_first_answer": chunks[8] if model == "reasoning" else ttft,
            "firsttoken.time_to_headers": ttft * rng.uniform(0.2, 0.6),
            "firsttoken.app_time_before_first_token": 0.0004,
            "firsttoken.time_per_output_token": rng.lognormvariate(0, 0.2) / pace,
            "firsttoken.longest_gap": max(gaps),
            "firsttoken.stalls": int(stall > 0),
            "firsttoken.retries": int(rng.random() < (0.2 if bad_hour else 0.01)),
        }
        outcome = "closed" if rng.random() < 0.03 else "complete"
        yield ours(ttft, model, outcome=outcome, at=at, lasts=chunks[-1], chunks=chunks, more=more)
