"""`firsttoken demo`: three SDKs and a small chat service, run as `firsttoken run` would."""

import argparse
import contextlib
import importlib.util
import sys
from typing import Any
from urllib.parse import urlsplit

from firsttoken.cli.errors import CommandError
from firsttoken.cli.run import add_out_option, run_traced

_SDKS = ("openai", "anthropic", "litellm")
_FOR_THE_SERVICE = ("openai", "starlette", "uvicorn")
_SIMULATED = """\
Streaming from a simulated server on this machine, not from a model.
It opens each stream at once and sends the first word {:.0f} ms later. Any more than that
is the SDK's own time: LiteLLM loads much of itself during its first call.
"""


def register(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "demo",
        help="see it work, with no key and no network",
        description="Stream through OpenAI's SDK, Anthropic's and LiteLLM, run a small chat "
        "service, and show how long its users wait beside how long the model takes.",
    )
    parser.add_argument(
        "--base-url",
        metavar="URL",
        help="a real server in place of the simulated one, such as http://localhost:11434/v1; "
        "keys come from OPENAI_API_KEY and ANTHROPIC_API_KEY",
    )
    parser.add_argument("--model", help="the model to ask that server for")
    add_out_option(parser, "firsttoken-demo.jsonl")
    parser.set_defaults(handle=_handle)


def _handle(arguments: argparse.Namespace) -> int:
    from firsttoken.cli import demo_program, simulator

    sdks = [name for name in _SDKS if importlib.util.find_spec(name)]
    needed = dict.fromkeys(_SDKS if arguments.base_url else _SDKS + _FOR_THE_SERVICE)
    absent = [name for name in needed if not importlib.util.find_spec(name)]
    if missing := ", ".join(absent):
        advice = "Install firsttoken with its demo extra, as in: pip install '.[demo]'"
        if not sdks:
            raise CommandError(f"the demo needs one of {', '.join(_SDKS)}. {advice}")
        print(f"Not installed, so left out: {missing}. {advice}")
    # LiteLLM otherwise fetches its price list when it is imported.
    environment = {"LITELLM_LOCAL_MODEL_COST_MAP": "True"}
    with contextlib.ExitStack() as stack:
        if arguments.base_url:
            url, model = _real_server(arguments), arguments.model
        else:
            url, model = stack.enter_context(simulator.serving()), arguments.model or "simulated"
            environment |= {"OPENAI_API_KEY": "none", "ANTHROPIC_API_KEY": "none"}
            environment |= {"NO_PROXY": "127.0.0.1", "no_proxy": "127.0.0.1"}
            print(_SIMULATED.format(simulator.PAUSE * 1000))
            if not {*absent} & {*_FOR_THE_SERVICE}:
                sdks.append(demo_program.SERVICE)
        sys.stdout.flush()
        program = [sys.executable, "-m", "firsttoken.cli.demo_program", url, model, *sdks]
        return run_traced(program, arguments.out, environment, sys.stdout)


def _real_server(arguments: argparse.Namespace) -> str:
    """The server's URL without `/v1`, which some SDKs want and some add."""
    url: str = arguments.base_url
    if not arguments.model:
        raise CommandError("--base-url needs --model, the name of a model on that server.")
    try:
        parts = urlsplit(url)
    except ValueError as error:
        raise CommandError(f"--base-url is not a URL: {error}.") from error
    if parts.scheme not in ("http", "https") or not parts.hostname:
        raise CommandError("--base-url must start with http:// or https:// and name a host.")
    return url.rstrip("/").removesuffix("/v1")
