"""An authentication challenge that the client answers is a part of its call, and no failure."""

import pytest

from tests.support.must_run import need_sdk
from tests.support.plain_http import ASKS, KNOWN
from tests.support.script import answer
from tests.support.server import Pause, Response, refusal
from tests.support.telemetry import outcome
from tests.support.wires import ChatWire

pytestmark = pytest.mark.usefixtures("plain")
DIGEST = 'Digest realm="r", nonce="n", qop="auth"'


def challenge(scheme=DIGEST):
    return Response([], 401, "text/plain", {"www-authenticate": scheme}, Pause(0.05))


def with_requests(url, **options):
    requests = need_sdk("requests")
    options = options or {"auth": requests.auth.HTTPDigestAuth("user", "password")}
    with requests.post(url + KNOWN, json=ASKS, stream=True, **options) as response:
        list(response.iter_lines())


def with_httpx(url):
    httpx = need_sdk("httpx")
    auth = httpx.DigestAuth("user", "password")
    with httpx.stream("POST", url + KNOWN, json=ASKS, auth=auth) as response:
        list(response.iter_lines())


def failures(telemetry):
    return {p.attributes["reason"]: p.value for p in telemetry.points("firsttoken.attempts.failed")}


@pytest.mark.parametrize("ask", [with_requests, with_httpx])
def test_an_answered_challenge_is_in_the_wait_of_one_call(ask, server, telemetry):
    server.queue(challenge(), ChatWire.response(*answer()))
    ask(server.url)

    told = telemetry.span.attributes
    assert (outcome(telemetry.span), told["firsttoken.retries"]) == ("complete", 0)
    assert told["firsttoken.time_to_first_token"] >= 0.05
    assert failures(telemetry) == {}


@pytest.mark.parametrize("ask", [with_requests, with_httpx])
@pytest.mark.parametrize(
    ("responses", "status"),
    [
        (lambda: [challenge(), challenge()], "401"),
        (lambda: [challenge("Bearer")], "401"),
        (lambda: [challenge(), refusal(503)], "503"),
    ],
    ids=["wrong password", "another scheme", "refused afterwards"],
)
def test_the_last_refusal_is_one_failure(ask, responses, status, server, telemetry):
    server.queue(*responses())
    ask(server.url)

    assert (outcome(telemetry.span), telemetry.span.attributes["error.type"]) == ("error", status)
    assert failures(telemetry) == {status: 1}


def test_a_handshake_of_several_rounds_with_another_request_in_it(server, telemetry):
    def shake_hands(response, **options):
        need_sdk("requests").post(f"{server.url}/token", json={})
        while response.status_code == 401:
            response.close()
            response = response.connection.send(response.request.copy(), **options)
        return response

    token = Response([b"{}"], content_type="application/json")
    server.queue(challenge("NTLM"), token, challenge("NTLM abc"), ChatWire.response(*answer()))
    with_requests(server.url, hooks={"response": shake_hands})

    assert outcome(telemetry.span) == "complete"
    assert telemetry.span.attributes["firsttoken.time_to_first_token"] >= 0.1


def test_a_hook_that_raises_the_refusal(server, telemetry):
    server.queue(challenge())
    with pytest.raises(need_sdk("requests").HTTPError):
        with_requests(server.url, hooks={"response": lambda got, **_: got.raise_for_status()})

    assert (outcome(telemetry.span), telemetry.span.attributes["error.type"]) == ("error", "401")
