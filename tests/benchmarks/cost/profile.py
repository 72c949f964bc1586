"""Where the CPU that firsttoken adds to a short OpenAI chat call goes, by sampling the stack."""

import signal
from collections import Counter

from firsttoken.cli.terminal import table
from tests.benchmarks.cost.contenders import CONTENDERS, OURS
from tests.benchmarks.cost.feeds import Feed

CALLS, INTERVAL = 10_000, 0.0003
samples = Counter()


def sample(_, frame):
    in_opentelemetry = False
    while frame and not (module := frame.f_globals.get("__name__", "")).startswith("openai"):
        in_opentelemetry |= module.startswith("opentelemetry")
        if module.startswith("firsttoken"):
            part = ".".join(module.split(".")[1 : 3 if in_opentelemetry else 2])
            samples[f"OpenTelemetry, called from {part}" if in_opentelemetry else part] += 1
            return
        frame = frame.f_back


CONTENDERS[OURS].switch_on("openai")
feed = Feed("chat", is_async=False)
feed.renew_client(reuse_models=True)
list(feed.open(2))
signal.signal(signal.SIGALRM, sample)
signal.setitimer(signal.ITIMER_REAL, INTERVAL, INTERVAL)
for _ in range(CALLS):
    list(feed.open(2))
signal.setitimer(signal.ITIMER_REAL, 0)
print(
    table([(part, f"{count / samples.total():.0%}") for part, count in samples.most_common()], [1])
)
