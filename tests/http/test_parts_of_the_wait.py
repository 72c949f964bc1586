"""A delay that is planted on a real socket lands in its own part of the wait, and in no other."""

import asyncio
import contextlib
import gc
import inspect
import ssl
import threading
import time

import pytest
import trustme

from tests.contract.driver import API_KEY, MESSAGES, Reader
from tests.contract.drivers.litellm import deployment
from tests.support import bedrock
from tests.support.keep_alive import KeepAliveServer
from tests.support.must_run import does_not_apply, need_sdk
from tests.support.pauses import tolerance
from tests.support.script import MODEL, Finish, Opening, Text, Usage, answer
from tests.support.sdks import older_than
from tests.support.server import Cut, Gate, Pause, Response, refusal
from tests.support.telemetry import wait_parts
from tests.support.wires import ChatWire

pytestmark = pytest.mark.also_in("each-sdk")
DELAY = 0.6
PARTS = ("sdk", "retries", "pool", "connect", "provider", "program")
AUTHORITY = trustme.CA()


def trust():
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    AUTHORITY.configure_trust(context)
    return context


def openai_on(url, form, **options):
    """Each client has a pool of one connection."""
    openai = need_sdk("openai")
    if not hasattr(openai, f"Default{form}Client"):
        pytest.skip(does_not_apply("this release has no such transport"))
    limits = type(openai.DEFAULT_CONNECTION_LIMITS)(max_connections=1)
    http = getattr(openai, f"Default{form}Client")(verify=trust(), limits=limits, **options)
    kind = openai.OpenAI if form == "Httpx" else openai.AsyncOpenAI
    chat = kind(base_url=url, api_key=API_KEY, http_client=http).chat.completions
    return lambda: chat.create(model=MODEL, messages=MESSAGES, stream=True)


def groq_on(url, is_async):
    groq, httpx = need_sdk("groq"), need_sdk("httpx")
    http = httpx.AsyncClient if is_async else httpx.Client
    http = http(verify=trust(), limits=httpx.Limits(max_connections=1))
    client = (groq.AsyncGroq if is_async else groq.Groq)(
        base_url=url, api_key=API_KEY, http_client=http
    )
    return lambda: client.chat.completions.create(model=MODEL, messages=MESSAGES, stream=True)


def litellm_on_aiohttp(url):
    litellm, aiohttp = need_sdk("litellm"), need_sdk("aiohttp")
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=1, ssl=trust()))
    transport = need_sdk("litellm.llms.custom_httpx.aiohttp_transport").LiteLLMAiohttpTransport
    http = need_sdk("httpx").AsyncClient(transport=transport(session))
    client = need_sdk("openai").AsyncOpenAI(base_url=url, api_key=API_KEY, http_client=http)
    arguments = {**deployment("openai", url), "client": client, "max_retries": 1}
    return lambda: litellm.acompletion(**arguments, messages=MESSAGES, stream=True)


def bedrock_on(url, folder):
    need_sdk("boto3")
    from botocore.config import Config

    AUTHORITY.cert_pem.write_to_path(bundle := folder / "authority.pem")
    client = bedrock._session().client(
        "bedrock-runtime", endpoint_url=url, verify=str(bundle), config=Config()
    )
    return lambda: client.converse_stream(modelId=MODEL)["stream"]


# The instrumentor, whether it is async, and what gives a function that opens a stream.
TRANSPORTS = {
    "openai-sync": ("OpenAI", False, lambda url, _: openai_on(url, "Httpx")),
    "openai-async": ("OpenAI", True, lambda url, _: openai_on(url, "AsyncHttpx")),
    "openai-aiohttp": ("OpenAI", True, lambda url, _: openai_on(url, "AioHttp")),
    "groq-sync": ("Groq", False, lambda url, _: groq_on(url, False)),
    "groq-async": ("Groq", True, lambda url, _: groq_on(url, True)),
    "litellm-aiohttp": ("LiteLLM", True, lambda url, _: litellm_on_aiohttp(url)),
    "bedrock": ("Bedrock", False, bedrock_on),
}


class Client:
    def __init__(self, name, server, folder):
        _, self.is_async, make = TRANSPORTS[name]
        self.server, self._new = server, lambda: make(server.url, folder)
        self.wire = bedrock.ConverseWire if name == "bedrock" else ChatWire
        self.reconnect()

    def reconnect(self):
        self._open = self._new()

    async def open(self, *steps):
        self.server.queue(self.wire.response(*steps or answer()))
        stream = self._open()
        return Reader(await stream if inspect.isawaitable(stream) else stream, self.is_async)

    async def run(self, *steps):
        await (await self.open(*steps)).read_all()


async def slow_provider(client):
    await client.run(Opening(), Pause(DELAY), Text("w0"), Finish(Usage()))
    return "provider"


async def rate_limit(client):
    client.server.queue(refused := refusal(429))
    if client.wire is ChatWire:
        refused.headers = {"retry-after": str(DELAY)}
    else:  # botocore chooses its own pause, of up to a second.
        refused.before_headers = Pause(DELAY)
    await client.run()
    return "retries"


async def slow_handshake(client):
    client.server.handshake_seconds = DELAY
    client.reconnect()
    await client.run()
    return "connect"


async def full_pool(client):
    if client.wire is not ChatWire:
        pytest.skip(does_not_apply("botocore opens another connection, and never waits for one"))
    other = await client.open(Opening(), Text("w0"), Pause(DELAY), Finish(Usage()))
    reading = asyncio.create_task(other.read_all()) if client.is_async else None
    if reading is None:
        threading.Thread(target=asyncio.run, args=(other.read_all(),)).start()
    await client.run(Opening(), Pause(0.02), Text("w0"), Finish(Usage()))
    return "pool"


async def blocked_loop(client):
    if not client.is_async:
        pytest.skip(does_not_apply("there is no loop"))
    asyncio.get_running_loop().call_later(0.04, time.sleep, DELAY)
    await client.run(Opening(), Pause(0.1), Text("w0"), Finish(Usage()))
    return "program"


async def late_reader(client):
    reader = await client.open()
    await asyncio.sleep(DELAY)
    await reader.read_all()
    return "program"


@pytest.mark.parametrize(
    "scene", [slow_provider, rate_limit, slow_handshake, full_pool, blocked_loop, late_reader]
)
@pytest.mark.parametrize("transport", TRANSPORTS)
async def test_each_delay_lands_in_its_part(transport, scene, telemetry, instrument, tmp_path):
    if "aiohttp" in transport:
        need_sdk("aiohttp")
    instrument(f"{TRANSPORTS[transport][0]}Instrumentor")
    with KeepAliveServer(AUTHORITY) as server:
        client = Client(transport, server, tmp_path)
        await client.run()
        planted = await scene(client)

    span = max(telemetry.streams, key=lambda span: span.start_time)
    parts, attributes = wait_parts(span), span.attributes
    assert parts.keys() == set(PARTS)
    assert sum(parts.values()) == pytest.approx(attributes["firsttoken.time_to_first_token"], 1e-9)
    with tolerance():
        assert parts.pop(planted) > DELAY - 0.1
        assert max(parts.values()) < 0.15, parts
    assert attributes.get("firsttoken.retry_reasons") == (("429",) if scene is rate_limit else None)
    assert telemetry.streams[0].attributes["firsttoken.connection.reused"] is False
    if scene is slow_handshake or transport == "bedrock":
        assert attributes["firsttoken.connection.reused"] is (scene is not slow_handshake)


def test_the_programs_own_trace_hook_sees_the_same(server, telemetry, instrument):
    def steps_traced():
        steps = []

        def trace(request):
            request.extensions["trace"] = lambda name, _: steps.append(name)

        list(openai_on(server.url, "Httpx", event_hooks={"request": [trace]})())
        gc.collect()  # The last step can come only as the SDK's generators are collected.
        return steps

    server.queue(ChatWire.response(*answer()))
    without_us = steps_traced()
    instrument("OpenAIInstrumentor")

    assert "connection.connect_tcp.complete" in without_us
    assert steps_traced() == without_us
    assert wait_parts(telemetry.span)["connect"] > 0


def test_a_slow_hook_of_the_clients_is_not_a_wait_for_the_pool(server, telemetry, instrument):
    instrument("OpenAIInstrumentor")
    server.queue(ChatWire.response(*answer()))
    hooks = {"request": [lambda _: time.sleep(0.3)]}
    list(openai_on(server.url, "Httpx", event_hooks=hooks)())

    parts = wait_parts(telemetry.span)
    assert parts.keys() == set(PARTS)
    assert parts.pop("sdk") >= 0.3
    with tolerance():
        assert max(parts.values()) < 0.15, parts


def test_a_proxys_tunnel_is_a_part_of_connecting(server, telemetry, instrument):
    instrument("OpenAIInstrumentor")
    server.queue(Response([], status=403, before_headers=Pause(0.3)))
    httpx = inspect.getmodule(type(need_sdk("openai").DEFAULT_CONNECTION_LIMITS)).__package__
    transport = need_sdk(httpx).HTTPTransport(proxy=server.url)
    client = need_sdk("openai").OpenAI(
        base_url=server.url.replace("http:", "https:"),
        api_key=API_KEY,
        max_retries=0,
        http_client=need_sdk(httpx).Client(transport=transport),
    )
    with contextlib.suppress(Exception):
        client.chat.completions.create(model=MODEL, messages=MESSAGES, stream=True)

    assert server.requests[0].method == "CONNECT"
    assert wait_parts(telemetry.span)["connect"] >= 0.3
    assert wait_parts(telemetry.span)["provider"] == 0


@pytest.mark.usefixtures("instrumented")
async def test_every_sdk_has_parts_that_add_up_and_counts_them(driver, server, telemetry):
    await driver.run(server, Opening(), Pause(0.05), Text("w0"), Finish(Usage()))

    parts = wait_parts(telemetry.span)
    first_token = telemetry.span.attributes["firsttoken.time_to_first_token"]
    assert sum(parts.values()) == pytest.approx(first_token, abs=1e-6)
    assert min(parts.values()) >= 0
    assert parts.keys() == set(PARTS if driver.has("visible_http") else PARTS[-2:])
    points = telemetry.points("firsttoken.wait.time")
    assert {point.attributes["part"]: point.value for point in points} == parts


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("visible_http")
async def test_a_refused_call_has_its_parts_its_reason_and_its_request_id(
    driver, server, telemetry
):
    server.queue(refused := refusal(400))
    refused.headers["x-request-id"] = "req_1"
    with pytest.raises(Exception):  # noqa: B017
        await driver.run(server)

    span = telemetry.span
    duration = (span.end_time - span.start_time) / 1e9
    assert sum(wait_parts(span).values()) == pytest.approx(duration, abs=1e-6)
    assert span.attributes["firsttoken.retry_reasons"] == ("400",)
    assert span.attributes["firsttoken.server.request_id"] == "req_1"
    (point,) = telemetry.points("firsttoken.attempts.failed")
    assert (point.value, point.attributes["reason"]) == (1, "400")


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers("retries", "timeout", "visible_http", only=lambda d: d.name == "openai-chat")
async def test_each_failed_attempt_has_its_reason(driver, server, telemetry):
    server.queue(refused := refusal(503), Response([], before_headers=Gate()))
    refused.headers["x-request-id"] = "req_1"
    await driver.run(server, *answer(), retries=2, timeout=0.3)

    status, timeout = telemetry.span.attributes["firsttoken.retry_reasons"]
    assert (status, timeout.rpartition(".")[2]) == ("503", "ReadTimeout")
    assert "firsttoken.server.request_id" not in telemetry.span.attributes


@pytest.mark.parametrize("breaks", ["at once", "after its headers"])
async def test_a_fallback_names_the_model_that_it_left(breaks, server, telemetry, instrument):
    litellm = need_sdk("litellm")
    if breaks != "at once" and older_than("litellm", "1.100"):
        pytest.skip(does_not_apply("this release takes a cut stream for a finished one"))
    instrument("LiteLLMInstrumentor")
    models = [
        {"model_name": name, "litellm_params": deployment("openai", server.url, f"{name}-model")}
        for name in ("first", "second")
    ]
    router = litellm.Router(model_list=models, fallbacks=[{"first": ["second"]}], num_retries=0)
    broken = refusal(500) if breaks == "at once" else ChatWire.response(Opening(), Cut())
    server.queue(broken, ChatWire.response(*answer()))
    await Reader(await router.acompletion("first", MESSAGES, stream=True), True).read_all()

    attributes = telemetry.span.attributes
    assert attributes["firsttoken.fallback_from"] == ("first-model",)
    assert attributes["gen_ai.request.model"] == "second-model"
    (point,) = telemetry.points("firsttoken.attempts.failed")
    assert point.attributes["gen_ai.request.model"] == "first-model"
    assert (point.attributes["reason"] == "500") == (breaks == "at once")
    assert point.attributes["reason"] != "_OTHER"
