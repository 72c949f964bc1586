"""Made-up noisy traffic, in which causes can be planted."""

import random

from tests.report import spans

OF_STREAMS = (
    *("sdk", "retries", "pool", "connect", "program", "model_load", "provider_queue"),
    *("prompt_length", "cache_miss", "provider"),
)
OF_TURNS = ("turn_program", "earlier_calls", "reasoning", "delivery")


def _delays(rng, count, planted, share):
    """For each wait, the seconds of each cause. A cause slows exactly `share` of them."""
    slowed = {cause: set(rng.sample(range(count), round(count * share))) for cause in planted}
    for index in range(count):
        yield {cause: seconds for cause, seconds in planted.items() if index in slowed[cause]}


def streams(count, seed, planted=None, *, share=0.15, tail=None, model="m", **options):
    """With a cold first call, some new connections, and prompts of all lengths."""
    rng = random.Random(seed)
    tail = tail or (lambda rng: 0.4 * rng.lognormvariate(0, 0.3))
    for index, delays in enumerate(_delays(rng, count, planted or {}, share)):
        delay = dict.fromkeys(OF_STREAMS, 0.0) | delays
        is_new = index == 0 or "connect" in delays or rng.random() < 0.1
        prompt = round(2000 * rng.lognormvariate(0, 0.3)) + 20_000 * ("prompt_length" in delays)
        load, queue = (rng.expovariate(200) + delay[x] for x in ("model_load", "provider_queue"))
        inferred = delay["prompt_length"] + delay["cache_miss"]
        parts = {
            "sdk": rng.expovariate(300) + 0.7 * (index == 0) + delay["sdk"],
            "retries": delay["retries"],
            "pool": rng.expovariate(2000) + delay["pool"],
            "connect": is_new * rng.uniform(0.03, 0.12) + delay["connect"],
            "provider": tail(rng) + load + queue + inferred + delay["provider"],
            "program": rng.expovariate(200) + delay["program"],
        }
        is_miss = "cache_miss" in delays or rng.random() < 0.03 * (
            "cache_miss" not in (planted or {})
        )
        more = {
            "gen_ai.usage.input_tokens": prompt,
            "gen_ai.usage.cache_read.input_tokens": 0 if is_miss else min(prompt, 1024),
            "firsttoken.connection.reused": not is_new,
            "firsttoken.server.load_time": load,
            "firsttoken.server.queue_time": queue,
            "firsttoken.retries": int("retries" in delays),
            "firsttoken.retry_reasons": ["429"] if "retries" in delays else None,
        }
        yield spans.parted(parts, model, more=more, **options)


def turns(count, seed, planted=None, *, share=0.15, route="/chat", **options):
    rng = random.Random(seed)
    for delays in _delays(rng, count, planted or {}, share):
        parts = {"program": rng.expovariate(50), "reasoning": rng.expovariate(500)}
        for cause, seconds in delays.items():
            part = cause.removeprefix("turn_")
            parts[part] = parts.get(part, 0) + seconds
        first_token = 0.4 * rng.lognormvariate(0, 0.3)
        yield spans.turn(first_token + sum(parts.values()), route, parts=parts, **options)
