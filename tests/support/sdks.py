"""Clients of the real SDKs, pointed at a loopback server."""

import functools
import importlib
import ssl
from importlib import metadata

from packaging.version import Version

from tests.contract.driver import API_KEY


def older_than(distribution, version):
    """False for a distribution that is not installed."""
    try:
        return Version(metadata.version(distribution)) < Version(version)
    except metadata.PackageNotFoundError:
        return False


@functools.cache
def _tls():
    # Loading the certificates for each client would take most of the suite's time.
    return ssl.create_default_context()


def _client(sdk, name, is_async, retries=0, timeout=None, **options):
    module = importlib.import_module(sdk)
    http = module.DefaultAsyncHttpxClient if is_async else module.DefaultHttpxClient
    return getattr(module, f"Async{name}" if is_async else name)(
        max_retries=retries,
        http_client=http(verify=_tls()),
        **({"timeout": timeout} if timeout else {}),
        **options,
    )


def openai_client(url, is_async=False, **options):
    return _client(
        "openai", "OpenAI", is_async, base_url=f"{url}/v1", **{"api_key": API_KEY, **options}
    )


def anthropic_client(url, is_async=False, **options):
    return _client(
        "anthropic", "Anthropic", is_async, base_url=url, **{"api_key": API_KEY, **options}
    )
