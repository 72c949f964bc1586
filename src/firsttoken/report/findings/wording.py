"""A finding in words: its evidence, and what to do."""

import collections
import re

import numpy as np

from firsttoken.report.figures import STREAMS, duration, group_name, listed, percent
from firsttoken.report.findings import cache_wording, naming
from firsttoken.report.findings.causes import (
    BUFFERED,
    CACHE_MISS,
    PROMPT_LENGTH,
    PROVIDER,
    RETRIES,
    WORK_AFTER_HANG_UP,
)
from firsttoken.report.findings.rules import MEDIAN, Finding
from firsttoken.report.findings.timeouts import Timeout
from firsttoken.report.findings.waits import Column, Waits
from firsttoken.report.model import streams_needed

# Each completes "... of that is", or for an inferred cause "... of that goes with".
_NAMES = {
    "sdk": "the SDK's work before it sends the request",
    RETRIES: "failed attempts and the back-off after them",
    "pool": "waiting for a free connection",
    "connect": "opening a connection",
    "program": "the program not reading, or its event loop blocked",
    PROMPT_LENGTH: "longer prompts",
    CACHE_MISS: "missing the provider's prompt cache",
    "model_load": "the server loading the model",
    "provider_queue": "waiting in the provider's queue",
    PROVIDER: "waiting for the provider",
    "turn_program": "the program's own work before the answering call",
    "earlier_calls": "model calls before the one that answers",
    "reasoning": "the model reasoning before its text",
    "delivery": "holding the model's first text back from the user",
}
_ADVICE = {
    "sdk": "Make one client and warm it with a call at start-up. Look for large images in the "
    "request, and for credentials that are fetched on each call.",
    RETRIES: "Check the provider's status. Fall back to another model or region sooner, with a "
    "lower `max_retries` or a shorter timeout.",
    "pool": "Raise `max_connections` on the client, and close each stream that is not read to its "
    "end.",
    "connect": "Share one client between calls, and raise its `keepalive_expiry` and "
    "`max_keepalive_connections`. If that is done, look at DNS and any proxy.",
    "program": "Read each stream as soon as it is made, and move blocking work off the event "
    "loop. `PYTHONASYNCIODEBUG=1` logs what blocks it.",
    PROMPT_LENGTH: "Trim the history and the retrieved text, or use the provider's prompt cache.",
    CACHE_MISS: "Keep the start of the prompt the same from call to call, with what varies last, "
    "or keep the cache for longer.",
    "model_load": "Keep the model loaded: on Ollama, raise `OLLAMA_KEEP_ALIVE` and "
    "`OLLAMA_MAX_LOADED_MODELS`.",
    "provider_queue": "Add replicas or a priority tier, or send fewer requests at once.",
    PROVIDER: "Send the provider the example's request id.",
    BUFFERED: "Turn off buffering and compression in any proxy or gateway before the provider, "
    "such as nginx's `proxy_buffering`, or make its content filter asynchronous.",
    WORK_AFTER_HANG_UP: "When the user hangs up, close the stream and cancel the task or thread "
    "that reads it, so that you do not pay for output that nobody reads.",
    "turn_program": "No step names the code behind it, and `firsttoken doctor` says whether steps "
    "are on. With a span around a piece of work, the example shows its time.",
    "earlier_calls": "Give such a call a smaller model, drop it, or start the answer beside it if "
    "that does not need its result. The example lists the calls.",
    "reasoning": "Lower the reasoning effort or the thinking budget, or show the reasoning as it "
    "comes.",
    "delivery": "Send text as it comes. Look for sentence buffering, a guardrail that holds the "
    "answer, and gzip middleware.",
}
_RATE_LIMITED = "Ask for a higher rate limit, or spread the calls over time or over deployments."
_MOST_REASONS = 3


def evidence(finding: Finding) -> str:
    waits = finding.waits
    if finding.unused_cache:
        return cache_wording.evidence(finding.unused_cache, waits)
    count = f"{len(finding.affected):,} of {len(waits):,}{' sampled' * (len(waits) < waits.size)}"
    if finding.cause == WORK_AFTER_HANG_UP:
        ran_on = waits.seconds[finding.affected]
        return (
            f"In {count} turns{_of(waits)} ({percent(finding.share)}), the model ran on after the "
            f"user had hung up: for a median of {duration(float(np.median(ran_on)))}, and "
            f"{duration(float(ran_on.sum()))} in all."
        )
    if finding.seconds is None:
        return (
            f"{count} streams{_of(waits)} ({percent(finding.share)}) came in one burst: something "
            "held their output until it was whole."
        )
    whole = duration(finding.seconds / finding.share)
    until = " for the model's first text" * waits.unseen
    if finding.basis == MEDIAN:
        until = until or f" for its first {'token' if waits.of == STREAMS else 'word'}"
        opening = f"The median {waits.of[:-1]}{_of(waits)} waits {whole}{until}."
    else:
        others = [_NAMES[cause] for cause in finding.apart_from]
        the = f"Apart from {listed(others)}, the" if others else "The"
        opening = (
            f"{the} slowest tenth of the {waits.of}{_of(waits)} wait {whole} longer{until} than "
            "the median."
        )
    verb = "goes with" if finding.inferred else "is"
    sentences = [
        opening,
        f"{duration(finding.seconds)} of that {verb} {_NAMES[finding.cause]},",
        f"in {count} {waits.of}.",
        f"In the slowest tenth it adds {duration(finding.tail_seconds)} more."
        * (finding.tail_seconds is not None),
        _detail(finding),
        naming.blocker_sentence(finding),
        "This is a correlation, not a measurement." * finding.inferred,
    ]
    return " ".join(filter(None, sentences))


def advice(finding: Finding) -> str:
    if finding.unused_cache:
        return cache_wording.advice(finding.unused_cache)
    if _is_rate_limited(finding):
        return _RATE_LIMITED
    if finding.timeout:
        return f"{_timeout_advice(finding.timeout, len(finding.waits))} {_ADVICE[PROVIDER]}"
    return naming.advice(finding) or _ADVICE[finding.cause]


def subject(finding: Finding) -> object:
    """Findings of one cause are told together only if this is the same, as their remedy is then."""
    if finding.unused_cache and (place := finding.unused_cache.place):
        return place.part, place.index, place.line
    return _is_rate_limited(finding), naming.chief_function(finding)


def _is_rate_limited(finding: Finding) -> bool:
    return finding.cause == RETRIES and next(iter(_reasons(finding)), None) == "429"


def _timeout_advice(timeout: Timeout, waits: int) -> str:
    def change(figure: str) -> str:
        return f"from {duration(timeout.before[figure])} to {duration(timeout.after[figure])}"

    seconds, retried = duration(timeout.seconds), percent(timeout.retried)
    outcome = f"if a second try is independent of the first, p99 would go {change('p99')}"
    if timeout.cuts not in (None, "p99"):
        outcome += f", and {'the mean' if timeout.cuts == 'mean' else timeout.cuts} "
        outcome += change(timeout.cuts)
    if waits < streams_needed(99):
        outcome += f" (a rough figure, from {waits:,} streams)"
    if timeout.cuts is None:
        return (
            f"A first-token timeout would not help: one of {seconds} would retry {retried} of the "
            f"calls and, {outcome}. Try another model or region."
        )
    return (
        f"Set a first-token timeout of {seconds}, and then try once more. That would retry "
        f"{retried} of the calls and, {outcome}."
    )


def _of(waits: Waits) -> str:
    return f" of {group_name(waits.group)}" if waits.group else ""


def _reasons(finding: Finding) -> dict[str, int]:
    """The commonest first. Both sources spell a list as JSON."""
    lists = finding.waits.told["retry_reasons"][finding.affected]
    reasons = (reason for each in lists for reason in re.findall(r"[\w.-]{1,60}", each))
    return dict(collections.Counter(reasons).most_common(_MOST_REASONS))


def _detail(finding: Finding) -> str:
    told, affected = finding.waits.told, finding.affected
    if finding.cause == RETRIES and (reasons := _reasons(finding)):
        counts = ", ".join(f"{count:,} with {reason}" for reason, count in reasons.items())
        return f"Attempts that failed: {counts}."
    if finding.cause in (PROMPT_LENGTH, CACHE_MISS):
        which = "input" if finding.cause == PROMPT_LENGTH else "cached"
        tokens: Column = told[f"{which}_tokens"]
        theirs, usual = np.nanmedian(tokens[affected]), np.nanmedian(tokens)
        if round(theirs) == round(usual):
            return ""
        return f"Their median is {theirs:,.0f} {which} tokens, against {usual:,.0f} over all."
    if finding.cause == "connect" and not np.isnan(reused := told["reused"]).all():
        return f"{percent(float(np.nanmean(reused)))} of the streams reused a connection."
    if finding.cause == PROVIDER and np.isnan(told["part_connect"][affected]).mean() > 0.5:
        return "These spans cannot tell that from waiting for a connection."
    return ""
