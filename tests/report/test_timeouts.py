"""The advice on a timeout, against a simulation of calls that follow it."""

import random
import statistics

import pytest

from tests.report.spans import parted


def hangs(share, seconds):
    return lambda rng: 0.4 * rng.lognormvariate(0, 0.3) + seconds(rng) * (rng.random() < share)


PROVIDERS = {
    "one in twenty hangs": (hangs(0.05, lambda rng: rng.uniform(5, 20)), "p99"),
    "lognormal": (lambda rng: 0.4 * rng.lognormvariate(0, 1.2), "p99"),
    "pareto": (lambda rng: 0.25 * rng.paretovariate(1.3), "p99"),
    "so many hang that two tries often do": (hangs(0.15, lambda rng: 5), "p95"),
    "a few hang for minutes": (hangs(0.004, lambda rng: 120), "mean"),
    "a retry starts from nothing": (lambda rng: rng.expovariate(1), None),
}


def simulated(draw, timeout, calls=100_000):
    """The share that was retried, and the figures of the wait."""
    rng = random.Random(2)
    first_tries = [draw(rng) for _ in range(calls)]
    waits = [wait if wait <= timeout else timeout + draw(rng) for wait in first_tries]
    levels = statistics.quantiles(waits, n=100)
    figures = {"p99": levels[98], "p95": levels[94], "mean": statistics.fmean(waits)}
    return sum(wait > timeout for wait in first_tries) / calls, figures


@pytest.mark.parametrize("provider", PROVIDERS)
def test_calls_that_follow_the_advice_wait_as_it_says(provider):
    import numpy

    from firsttoken.report.findings.timeouts import best_timeout

    (draw, cuts), rng = PROVIDERS[provider], random.Random(1)

    timeout = best_timeout(numpy.array([draw(rng) for _ in range(10_000)]))

    retried, figures = simulated(draw, timeout.seconds)
    assert timeout.cuts == cuts
    assert timeout.retried == pytest.approx(retried, abs=0.01)
    assert timeout.retried <= 0.2
    assert timeout.after == pytest.approx(figures, rel=0.1)
    if cuts:
        assert figures[cuts] < 0.95 * timeout.before[cuts]


def test_the_advice_gives_the_numbers(report):
    made = [parted({"provider": 0.3 + n / 2000}) for n in range(570)]
    made += [parted({"provider": 8.0}) for _ in range(30)]

    (finding,) = report(made)["findings"]

    # 1% of all calls are a fifth of the retried ones, so p99 is the timeout and then a p80.
    timeout = finding["timeout"]
    assert (timeout["seconds"], timeout["retried"], timeout["cuts"]) == (0.59, 0.05, "p99")
    assert (timeout["before"]["p99"], timeout["after"]["p99"]) == (8, 0.59 + 0.54)
    assert finding["advice"].startswith(
        "Set a first-token timeout of 590 ms, and then try once more. That would retry 5% of the "
        "calls and, if a second try is independent of the first, p99 would go from 8.00 s to "
        "1.13 s."
    )


def test_the_advice_admits_a_worse_p99_and_a_small_sample(report):
    made = [parted({"provider": 5.0 if n < 15 else 0.5}) for n in range(100)]

    (finding,) = report(made)["findings"]

    assert (
        "retry 15% of the calls and, if a second try is independent of the first, p99 would go "
        "from 5.00 s to 5.50 s, and p95 from 5.00 s to 1.00 s (a rough figure, from 100 streams)."
    ) in finding["advice"]
