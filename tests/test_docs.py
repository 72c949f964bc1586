"""Runs the manual's examples against a loopback server, and checks its links and names."""

import ast
import configparser
import importlib.util
import os
import re
import shutil
from importlib import metadata
from pathlib import Path

import pytest

import firsttoken
from firsttoken import config
from firsttoken.cli.main import build_parser
from tests.support import manual
from tests.support.ports import free_port
from tests.support.program import FIRSTTOKEN, INSTRUMENT, ROOT, SCRIPTS, run, write_program
from tests.support.script import answer
from tests.support.server import Response, ScriptedServer, refusal
from tests.support.wires import ChatWire, CompletionsWire, MessagesWire, ResponsesWire

pytestmark = pytest.mark.also_in("docs")
WIRES = {
    "/chat/completions": ChatWire,
    "/completions": CompletionsWire,
    "/responses": ResponsesWire,
    "/messages": MessagesWire,
}
APP = """
import firsttoken
for number in range(300):
    with firsttoken.start_generation(model=f"model-{number % 2}", provider="mine") as generation:
        generation.record_chunk("Hello")
        generation.record_chunk(" there")
        generation.set_usage(input_tokens=3, output_tokens=2)
"""
A_HOST = re.compile(r"https?://(localhost|127\.0\.0\.1|collector)(:\d+)?")
TRACE_FILE = re.compile(r"[\w./*-]+\.jsonl?|SOURCE|BEFORE|AFTER")
# Their exit code is a verdict on the traces or the environment, so 1 is an answer too.
JUDGING = ("check", "compare", "doctor")


class AnyBackEnd(ScriptedServer):
    """A provider and an OTLP receiver, chosen by the path."""

    def answer(self, request):
        path = request.path.partition("?")[0]
        if path.endswith(("/v1/traces", "/v1/metrics", "/v1/logs")):
            return Response([], content_type="application/x-protobuf")
        wire = next((wire for end, wire in WIRES.items() if path.endswith(end)), None)
        return wire.response(*answer()) if wire else refusal(404, f"no script for {path}")


@pytest.fixture(scope="module")
def back_end():
    with AnyBackEnd() as server:
        yield server.url


@pytest.fixture
def environment(back_end):
    """Everything goes to the test's server: by its own variable, or else through the proxy."""
    proxies = ("HTTP_PROXY", "HTTPS_PROXY", "http_proxy", "https_proxy")
    return {
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), f"{back_end}/v1"),
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE", "GROQ_BASE_URL"), back_end),
        **dict.fromkeys(("OPENAI_API_KEY", "ANTHROPIC_API_KEY", "GROQ_API_KEY"), "none"),
        **dict.fromkeys(("OTEL_EXPORTER_OTLP_ENDPOINT", "OLLAMA_HOST", *proxies), back_end),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "127.0.0.1"),
        "OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1",
        "OTEL_EXPORTER_PROMETHEUS_PORT": str(free_port()),
        "PATH": os.pathsep.join((str(SCRIPTS), os.environ["PATH"])),
    }


@pytest.fixture(scope="module")
def traces(tmp_path_factory):
    folder = tmp_path_factory.mktemp("traces")
    done = run([*FIRSTTOKEN, "run", "--out", "t.jsonl", "--", *write_program(folder, APP)], folder)
    assert done.returncode == 0, done.stderr
    return folder / "t.jsonl"


def each_block(*languages):
    found = manual.blocks(*languages)
    return pytest.mark.parametrize("block", found, ids=[block.place for block in found])


each_page = pytest.mark.parametrize("page", manual.PAGES, ids=manual.name_of)


def need(*modules):
    for module in modules:
        try:
            found = importlib.util.find_spec(module)
        except ModuleNotFoundError:
            found = None
        if not found:
            pytest.skip(f"the example needs {module}")


def imported_by(code):
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            # `google` is a namespace, which protobuf has a share in.
            yield f"google.{node.names[0].name}" if node.module == "google" else node.module


@each_block("python")
def test_a_python_example_runs(block, environment, back_end, tmp_path):
    need(*(name for name in imported_by(block.code) if not name.startswith("firsttoken")))
    if "from_pretrained" in block.code:
        if not os.environ.get("FIRSTTOKEN_TEST_REAL_MODEL"):
            pytest.skip("the example downloads a model: set FIRSTTOKEN_TEST_REAL_MODEL=1")
        environment = {k: v for k, v in environment.items() if "proxy" not in k.lower()}
    done = run(write_program(tmp_path, A_HOST.sub(back_end, block.code)), tmp_path, environment)

    assert done.returncode == 0, done.stderr
    assert not re.search(r"^firsttoken |Traceback", done.stderr, re.M), done.stderr


def spelt_out(words, with_options):
    """A synopsis such as `run [--out FILE]` as a command, with its optional parts or without."""
    inside = False
    for word in words:
        inside = inside or word.startswith("[")
        if not inside or with_options:
            yield word.strip("[]") if inside else word
        inside = inside and not word.endswith("]")


def simple_commands(block):
    """Each command's words, with the variables that the block has set for it."""
    exported = {}
    for words in manual.commands(block.code):
        if words[0] == "export":
            exported |= dict(word.split("=", 1) for word in words[1:])
            continue
        variables = dict(exported)
        while words and re.match(r"[A-Z_0-9]+=", words[0]):
            variables.update([words.pop(0).split("=", 1)])
        if words:
            yield [Path(words[0]).name, *words[1:]], variables


COMMANDS = [
    pytest.param(words, variables, id=f"{block.place} {' '.join(words[:2])}")
    for block in manual.blocks("sh", "bash", "shell")
    for words, variables in simple_commands(block)
    if words[0] in ("firsttoken", "opentelemetry-instrument")
]


def skip_unless_runnable(words, variables):
    program = words[words.index("--") + 1 :] if "--" in words else words[1:]
    runs_program = words[0] != "firsttoken" or words[1] == "run"
    if runs_program and program[-2:] != ["python", "app.py"]:
        pytest.skip("it runs a program other than app.py")
    if any("://" in word for word in words):
        pytest.skip("it parses, and needs a server of the user's to run")
    if any(re.match(r"\d{4}-\d\d-\d\d", word) for word in words):
        pytest.skip("it parses, and needs traces of that date to run")
    if words[1] == "demo":
        need("openai")
    if words[1] in ("report", "compare", "check", "show"):
        need("polars")
    if "prometheus" in variables.values():
        need("opentelemetry.exporter.prometheus")
    if "grpc" in variables.values():
        pytest.skip("it needs a gRPC receiver: see `tox -e phoenix`")


@pytest.mark.parametrize(("words", "variables"), COMMANDS)
def test_a_command_runs(words, variables, environment, back_end, traces, tmp_path):
    if words[0] == "firsttoken" and not {"--help", "--version"} & set(words):
        build_parser().parse_args(list(spelt_out(words[1:], with_options=True)))
    words = list(spelt_out(words, with_options=False))
    skip_unless_runnable(words, variables)
    write_program(tmp_path, APP)
    words = [word.replace("*", "1") if TRACE_FILE.fullmatch(word) else word for word in words]
    for name in (word for word in words if TRACE_FILE.fullmatch(word) or word.endswith("/")):
        assert not Path(name).is_absolute() and ".." not in name
        file = tmp_path / (f"{name}1.jsonl" if name.endswith("/") else name)
        file.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(traces, file)
    variables = {k: re.sub(r"https?://[^/]+", back_end, v) for k, v in variables.items()}
    done = run([SCRIPTS / words[0], *words[1:]], tmp_path, {**environment, **variables})

    assert done.returncode in ((0, 1) if words[1] in JUDGING else (0,)), done.stdout + done.stderr
    assert not re.search(r"Traceback|^firsttoken (failed|ignores|could not)", done.stderr, re.M)


@each_page
def test_relative_links_lead_somewhere(page):
    text = re.sub(r"`[^`\n]*`", "", manual.prose(page))
    for link in re.findall(r"\]\(([^)\s]+)\)", text):
        if "://" not in link:
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            assert target.exists(), link
            assert not anchor or anchor in manual.anchors(target), link


def tox_environments():
    tox = configparser.ConfigParser(interpolation=None)
    tox.read(ROOT / "tox.ini")
    names = [name.removeprefix("testenv:") for name in tox.sections() if ":" in name]
    choices = (re.sub(r"{(.*?)}", lambda m: f"({m[1].replace(',', '|')})", name) for name in names)
    return re.compile("|".join(choices))


@each_page
def test_what_a_page_tells_you_to_type_exists(page):
    text = page.read_text()
    extras = set(metadata.metadata("firsttoken").get_all("Provides-Extra"))
    options = [*config.OPTIONS.values(), config.CONFIGURE_SDK, config.EXIT_FLUSH_SECONDS]
    variables = {variable for option in options for variable in option.variables}

    for listed in re.findall(r"(?:\.|firsttoken)\[([\w,-]+)\]", text):
        assert set(listed.split(",")) <= extras
    for listed in re.findall(r"tox (?:run )?-e ([a-z][\w,-]*\w)", text):
        assert all(map(tox_environments().fullmatch, listed.split(","))), listed
    for module in re.findall(r"python -m (tests[\w.]*\w)", text):
        assert (path := ROOT / module.replace(".", "/")).is_dir() or path.with_suffix(
            ".py"
        ).exists()
    for path in re.findall(r"(?<![\w/])(?:docs|tests)/[\w./-]*\w", text):
        # Acme is the made-up provider whose files a reader is told to write.
        assert "acme" in path or (ROOT / path).exists(), path
    named = set(re.findall(r"\bFIRSTTOKEN_(?!TEST_)\w+", manual.prose(page)))
    assert named <= variables


def test_each_setting_is_in_the_manual():
    text = (manual.REFERENCE / "settings.md").read_text()

    for option in [*config.OPTIONS.values(), config.CONFIGURE_SDK, config.EXIT_FLUSH_SECONDS]:
        assert all(variable in text for variable in option.variables)


def is_in_the_reference(name, text):
    """A table may give the start of its names once, in its heading."""
    parts = name.split(".")
    halves = [(".".join(parts[:n]), ".".join(parts[n:])) for n in range(1, len(parts))]
    return re.search(rf"[`\[ .]{re.escape(name)}\b", text) or any(
        re.search(rf"`{re.escape(start)}\.\*?`", text) and f"`{end}`" in text
        for start, end in halves
    )


def test_each_public_name_and_option_is_in_the_reference():
    text = "".join(page.read_text() for page in manual.REFERENCE.glob("*.md"))
    surface = (ROOT / "tests" / "public_surface.txt").read_text()
    options = re.findall(r"^ *(--[\w-]+)", surface, re.M)
    telemetry = re.findall(r"^[A-Z_]+ = '(.+)'$", surface, re.M)
    names = {*firsttoken.__all__, *options, *telemetry}

    assert options and telemetry
    assert sorted(name for name in names if not is_in_the_reference(name, text)) == []


def test_the_readme_links_to_each_page():
    linked = set(re.findall(r"\]\(docs/([\w/-]+\.md)", (ROOT / "README.md").read_text()))

    assert linked == set(map(manual.name_of, manual.PAGES)) - {"README.md"}


def test_each_page_that_the_code_names_exists():
    code = "".join(file.read_text() for file in (ROOT / "src").rglob("*.py"))
    named = set(re.findall(r"\bdocs/[\w/-]+\.md", code))

    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


@pytest.mark.parametrize("handled", [True, False])
def test_sigterm_loses_telemetry_unless_handled_as_the_manual_says(server, tmp_path, handled):
    (handler,) = [block.code for block in manual.blocks("python") if "SIGTERM" in block.code]
    source = "import os, time, firsttoken\nstream = firsttoken.start_generation(model='open')\n"
    source += "os.kill(os.getpid(), 15)\ntime.sleep(60)\n"
    server.queue(Response([], content_type="application/x-protobuf"))
    program = write_program(tmp_path, (handler if handled else "") + source)
    environment = {"OTEL_EXPORTER_OTLP_ENDPOINT": server.url, "FIRSTTOKEN_EXIT_FLUSH_SECONDS": "0"}
    run([*INSTRUMENT, *program], tmp_path, environment)

    assert any(b"chat open" in request.body for request in server.requests) == handled
