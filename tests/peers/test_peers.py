"""Each other tool, in each patch order, against the same program with that tool alone.

A test goes through all the scenes of a run, and names each one that is wrong.
"""

import functools
import json
import os
import re
import sys
import tempfile
from pathlib import Path

import pytest

from firsttoken import semconv
from tests.peers.scenes import LONG, PAUSE
from tests.peers.setups import SETUPS
from tests.support.program import ROOT, run
from tests.support.script import Usage

pytestmark = pytest.mark.only_in("peer-spans")
PEER = os.environ.get("FIRSTTOKEN_TEST_PEER", "").removeprefix("peer-") or None
ORDERS = ("peer,ours", "ours,peer")
OUTCOMES = {
    **dict.fromkeys(("complete", "long", "without_peer"), "complete"),
    **dict.fromkeys(("failed", "cut", "refused"), "error"),
    "closed": "closed",
    "dropped": "abandoned",
    "cancelled": "cancelled",
}
OUR_EVENTS = (semconv.EVENT_FIRST_TOKEN, semconv.EVENT_STREAM_COMPLETE)
OUR_ATTRIBUTES = ("firsttoken.", "gen_ai.", "server.", "error.type")
PORT_OR_TIME = r":\d{4,5}\b|took [\d.]+s"
STANDARD = {
    semconv.METRIC_OPERATION_DURATION: 1,
    semconv.METRIC_TIME_TO_FIRST_CHUNK: 1,
    semconv.METRIC_TOKEN_USAGE: 2,
}


@functools.cache
def played(name):
    """The scenes of a set-up, for the peer alone and for each order."""
    lists_of_tools = ("peer", *ORDERS)
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "tests.peers.program", name, folder, *lists_of_tools]
        done = run(command, ROOT, SETUPS[name].env, timeout=900)
        assert done.returncode == 0, done.stderr[-3000:]
        return {
            each: json.loads(Path(folder, f"{each}.json").read_text()) for each in lists_of_tools
        }


class Scene:
    def __init__(self, name, setup, seen, alone):
        self.name, self.setup, self.seen, self.alone = name, setup, seen, alone
        self.api, self.way, self.ending = name.split("/")
        self.type = seen["program"].get("type")
        self.own_spans = [span for span in seen["spans"] if span["scope"] == "firsttoken"]

    def events(self, name):
        spans = self.seen["spans"]
        return [
            (span, *event[1:]) for span in spans for event in span["events"] if event[0] == name
        ]

    def samples(self, metric):
        return self.seen["samples"].get(metric, {})


@pytest.fixture(params=ORDERS, ids=["peer_first", "ours_first"])
def order(request):
    return request.param


@pytest.fixture(params=[name for name in SETUPS if PEER in (None, name.partition("-")[0])])
def check(request, order):
    """Applies a function to each scene, or to each that has one of `endings`."""
    name, setup = request.param, SETUPS[request.param]
    if PEER is None:
        pytest.skip("needs another tool's packages: run its `tox -e peer-...` environment")
    alone = played(name)["peer"]
    scenes = [Scene(key, setup, seen, alone[key]) for key, seen in played(name)[order].items()]

    def apply(function, endings=None):
        chosen = [scene for scene in scenes if endings is None or scene.ending in endings]
        assert chosen
        wrong = []
        for scene in chosen:
            try:
                function(scene)
            except AssertionError as error:
                wrong.append(f"{scene.name}: {str(error).splitlines()[0]}")
        if wrong:
            pytest.fail("\n".join(wrong), pytrace=False)

    return apply


def test_the_program_and_the_server_see_the_same(check):
    def same(scene):
        for key, value in scene.alone["program"].items():
            assert (key, scene.seen["program"][key]) == (key, value)
        assert sorted(scene.seen["logged"]) == sorted(scene.alone["logged"])

    check(same)


def _expected_outcome(scene):
    if scene.ending == "dropped" and "helper/sync" in scene.name:
        return "closed"  # It leaves its `with` block at once. An async one is left to the loop.
    if (scene.ending, scene.api) == ("closed", "openai-completions") and "generator" in scene.type:
        return "abandoned"  # The program closes OpenLLMetry's generator, which drops the stream.
    return OUTCOMES[scene.ending]


def test_each_stream_is_told_once_and_truly(check):
    def told(scene):
        assert len(scene.events(semconv.EVENT_STREAM_COMPLETE)) == 1
        ((span, ended, totals),) = scene.events(semconv.EVENT_STREAM_COMPLETE)
        assert totals["outcome"] == _expected_outcome(scene)
        if "helper" not in scene.api:  # A helper makes more items than it reads.
            assert totals["total_chunks"] == len(scene.seen["program"]["chunks"])
        markers = scene.events(semconv.EVENT_FIRST_TOKEN)
        assert [marker[0] for marker in markers] == ([] if scene.ending == "refused" else [span])
        for _, at, marker in markers:
            assert span["start"] <= at <= ended <= span["end"]
            assert marker["ttfb_ms"] == (at - span["start"]) / 1e6
            if scene.ending == "complete":
                assert marker["ttfb_ms"] >= PAUSE * 1000
                assert totals["total_tokens"] == Usage().output
        if scene.ending == "long":
            assert totals["total_chunks"] > LONG

    check(told, OUTCOMES)


def llm_spans(seen):
    return [span for span in seen["spans"] if span["scope"] not in ("application", "firsttoken")]


def test_we_add_a_span_only_where_the_peer_has_none_that_lasts(check):
    def counted(scene):
        # A call that is refused has no stream for a span to outlast.
        covered = scene.api in scene.setup.lasting or (
            scene.ending == "refused" and scene.setup.module == "logfire"
        )
        if (scene.ending, scene.api) == ("refused", "openai-responses"):
            # OpenLLMetry makes this span only after the call has failed.
            covered = covered and scene.setup.module != "opentelemetry.instrumentation.openai"
        lasts = covered and llm_spans(scene.alone)
        assert len(scene.own_spans) == (0 if lasts else 1)

    check(counted, set(OUTCOMES) - {"without_peer"})


def _steady(attributes):
    """Without the values that differ from run to run."""
    varying = ("port", "time", "duration", "latency", "stack", "id", "hidden_params")
    return {
        key: None if any(word in key for word in varying) else re.sub(PORT_OR_TIME, "", str(value))
        for key, value in attributes.items()
    }


def test_the_peers_spans_are_as_they_are_without_us(check):
    def same(scene):
        with_us, alone = (
            sorted(
                (span for span in seen["spans"] if span["scope"] != "firsttoken"),
                key=lambda span: (span["scope"], span["name"]),
            )
            for seen in (scene.seen, scene.alone)
        )
        assert [(s["name"], s["status"]) for s in with_us] == [
            (s["name"], s["status"]) for s in alone
        ]
        for span, original in zip(with_us, alone, strict=True):
            # An HTTP span nests under ours.
            assert span["parent"] == original["parent"] or (
                span["parent"] == "firsttoken" and "http" in span["scope"]
            )
            ours, theirs = _steady(span["attributes"]), _steady(original["attributes"])
            assert [key for key in theirs if ours.get(key, ...) != theirs[key]] == []
            assert [k for k in ours.keys() - theirs if not k.startswith(OUR_ATTRIBUTES)] == []
            kept = [event[0] for event in span["events"] if event[0] not in OUR_EVENTS]
            before = [event[0] for event in original["events"]]
            # On a full span, our two events push out the two oldest.
            assert kept == before[2 if len(before) == 128 else 0 :]
        assert scene.seen["sentry"] == scene.alone["sentry"]

    check(same)


def test_the_peers_metrics_are_as_they_are_without_us(check):
    def same(scene):
        theirs = {
            metric: others
            for metric, scopes in scene.seen["samples"].items()
            if (others := {scope: n for scope, n in scopes.items() if scope != "firsttoken"})
        }
        assert theirs == scene.alone["samples"]

    check(same)


def test_no_standard_metric_is_doubled_or_lost(check):
    def counted(scene):
        has_token = scene.ending != "refused"
        assert sum(scene.samples(semconv.METRIC_TIME_TO_FIRST_TOKEN).values()) == has_token
        due = {
            semconv.METRIC_OPERATION_DURATION: True,
            semconv.METRIC_TIME_TO_FIRST_CHUNK: has_token,
            semconv.METRIC_TOKEN_USAGE: scene.ending in ("complete", "unsampled", "without_peer"),
        }
        for metric, count in STANDARD.items():
            scopes = scene.samples(metric)
            assert "firsttoken" not in scopes or len(scopes) == 1, f"{metric} twice"
            assert not due[metric] or sum(scopes.values()) >= count, f"{metric} lost"

    check(counted, {*OUTCOMES, "unsampled"})


def test_an_unsampled_call_exports_no_span(check):
    def silent(scene):
        assert scene.seen["spans"] == []

    check(silent, ["unsampled"])


def test_the_peer_goes_on_without_us(check):
    def only_the_peer(scene):
        assert not scene.own_spans
        assert not scene.events(semconv.EVENT_STREAM_COMPLETE)
        if scene.api in scene.setup.lasting:
            assert llm_spans(scene.seen)

    check(only_the_peer, ["without_us"])


def test_the_peer_was_really_on(check):
    def on(scene):
        if scene.api == scene.setup.apis[0]:
            assert llm_spans(scene.alone) or scene.alone["sentry"]

    check(on, ["complete"])
