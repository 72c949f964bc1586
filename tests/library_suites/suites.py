"""Which of each library's own tests are run, and what they need.

Those that are known to need another host are left out. The runs can reach only loopback.
"""

from typing import NamedTuple

#: The ways to have firsttoken on. The plugin says what each does.
AS_SHIPPED = ("on",)
HTTP = ("on", "tap-every-body", "every-request-a-call")
WEB = ("on", "every-request-a-turn")
WORK = ("every-test-a-turn",)


class Suite(NamedTuple):
    #: The first is the library itself, whose source distribution has the tests. CPython has none.
    packages: str
    #: Arguments for pytest. They may be patterns of paths.
    tests: str
    ways: tuple = AS_SHIPPED
    #: A part of a test's name, and why that test is right to notice us.
    expected: tuple = ()


SUITES = {
    "httpx": Suite(
        "httpx[http2,socks,brotli,zstd,cli] trio trustme uvicorn chardet",
        "tests -m 'not network' --ignore tests/test_timeouts.py",
        HTTP,
    ),
    "requests": Suite(
        "requests[socks] pytest-httpbin pytest-mock trustme",
        "tests/test_requests.py tests/test_lowlevel.py"
        " -k 'not (connect_timeout or timeout_connect or test_errors or proxy_error)'",
        HTTP,
    ),
    "urllib3": Suite(
        "urllib3[brotli,zstd,socks,h2] trio httpx hypercorn quart-trio trustme pyopenssl",
        "test/test_response.py test/test_connectionpool.py test/with_dummyserver/test_chunked*.py"
        " test/with_dummyserver/test_socketlevel.py test/with_dummyserver/test_connectionpool.py"
        " test/with_dummyserver/test_poolmanager.py -m 'not requires_network'"
        " -k 'not (test_connect_timeout or applies_connect or create_connection_timeout)'",
        HTTP,
    ),
    "aiohttp": Suite(
        "aiohttp[speedups] freezegun pytest-mock blockbuster trustme zlib_ng isal uvloop coverage",
        "-p aiohttp.pytest_plugin tests/test_*streams.py tests/test_client_functional.py"
        " tests/test_client_response.py tests/test_client_session.py"
        " tests/test_client_middleware.py -k 'not request_conn_error'",
        HTTP,
    ),
    "httpx-sse": Suite("httpx-sse httpx pytest-asyncio sse-starlette", "tests", HTTP[:2]),
    "openai": Suite(
        "openai[realtime,aiohttp] pytest-asyncio inline-snapshot rich trio botocore httpx trustme"
        " ruff",
        "tests/test_client.py tests/test_stream*.py tests/test_sse_framing.py"
        " tests/test_*response.py tests/test_httpx2_decompression.py tests/test_retry_*.py"
        " tests/test_websocket*.py tests/test_send_queue*.py tests/test_lazy_imports.py"
        " tests/lib/chat tests/lib/responses tests/lib/live tests/lib/streaming"
        " tests/lib/test_realtime_websocket*.py tests/lib/test_websocket_*.py"
        " tests/lib/test_*runner*.py tests/lib/test_audio.py tests/lib/test_assistants.py",
    ),
    "anthropic": Suite(
        "anthropic[aiohttp,bedrock,vertex] respx pytest-asyncio time-machine dirty-equals rich"
        " hypothesis inline-snapshot http-snapshot[httpx] trio",
        "-p tests._alias_httpx tests/test_client.py tests/test_streaming.py tests/test_response.py"
        " tests/test_middleware.py tests/test_open_telemetry.py tests/test_tracing.py"
        " tests/cloud_clients tests/lib/auto_resume tests/lib/streaming tests/lib/_parse"
        " tests/lib/test_refusal_fallback_streaming.py tests/lib/tools -k 'not _properties'",
        expected=(
            ("_the_application_reads_itself", "we read the events, and add to the SDK's span"),
            ("without_a_content_block_delta", "text in a block's start is a first token to us"),
            ("test_stop_reason_is_the_one", "we add the standard attribute to the SDK's span"),
        ),
    ),
    "groq": Suite(
        "groq[aiohttp] respx pytest-asyncio time-machine dirty-equals rich",
        "tests/test_client.py tests/test_streaming.py tests/test_response.py",
    ),
    "ollama": Suite("ollama pytest-httpserver anyio", "tests"),
    # Its other tests need credentials, or recordings that it does not ship.
    "google-genai": Suite(
        "google-genai[aiohttp] pytest-asyncio pillow httpx mcp",
        "--mode replay google/genai/tests/client/test_*sync_stream.py"
        " google/genai/tests/client/test_*retries.py google/genai/tests/live/test_live.py"
        " google/genai/tests/live/test_live_response.py"
        " google/genai/tests/afc/test_generate_content_stream_afc.py"
        " google/genai/tests/interactions/test_automatic_continuation.py"
        " google/genai/tests/chats/test_continuation_token.py"
        " google/genai/tests/models/test_gc_continuation_token.py -k 'not mtls'",
    ),
    "botocore": Suite(
        "botocore jsonschema",
        "tests/unit/test_client.py tests/unit/test_endpoint.py tests/unit/test_eventstream.py"
        " tests/unit/test_http_session.py tests/functional/test_client.py"
        " tests/functional/test_bedrock_runtime.py tests/functional/test_retry.py",
    ),
    "langchain-openai": Suite(
        "langchain-openai langchain langchain-tests freezegun pytest-mock pytest-asyncio",
        "tests/unit_tests/chat_models tests/unit_tests/llms"
        " -k 'not (get_encoding_model or get_num_tokens or get_token_ids)'",
    ),
    "starlette": Suite("starlette[full] httpx2[zstd] blockbuster trio", "tests", WEB),
    "flask": Suite("flask pytest<9 asgiref greenlet python-dotenv", "tests", WEB),
    "uvicorn": Suite(
        "uvicorn[standard] pytest-mock trustme httpx2 a2wsgi wsproto zttp",
        "tests --ignore tests/benchmarks --ignore tests/supervisors",
        WEB,
        expected=(("test_reset_contextvars", "it lists all context variables, and finds ours"),),
    ),
    "aiohttp-server": Suite(
        "aiohttp[speedups] freezegun pytest-mock blockbuster trustme zlib_ng isal uvloop coverage",
        "-p aiohttp.pytest_plugin tests/test_web_functional.py tests/test_web_server.py"
        " tests/test_web_middleware.py tests/test_web_request*.py tests/test_web_response.py"
        " tests/test_web_websocket*.py tests/test_web_sendfile_functional.py",
        WEB,
    ),
    # Its tests are part of the installed package.
    "tornado": Suite(
        "tornado",
        "-p no_access_log --pyargs tornado.test.web_test tornado.test.websocket_test"
        " tornado.test.httpserver_test tornado.test.routing_test tornado.test.wsgi_test",
        WEB,
    ),
    "cpython-asyncio": Suite(
        "",
        "test/test_asyncio/test_*task*.py test/test_asyncio/test_base_events.py"
        " test/test_asyncio/test_context.py test/test_asyncio/test_futures*.py"
        " test/test_asyncio/test_runners.py test/test_asyncio/test_threads.py"
        " test/test_asyncio/test_timeouts.py test/test_asyncio/test_waitfor.py",
        WORK,
    ),
    "cpython-threading": Suite("", "test/test_threading*.py test/test_context.py", WORK),
    # We leave pools of processes alone, and their tests take minutes.
    "cpython-futures": Suite(
        "", "test/test_concurrent_futures* -k 'not Process' -p no:logging", WORK
    ),
}
