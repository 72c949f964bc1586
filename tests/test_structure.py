"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import os
import re
import sys
from pathlib import Path

import pytest

import firsttoken
from tests.support.script import answer

PACKAGE = Path(firsttoken.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
MOST_FILES_FOR_A_STREAM = 22


def test_only_the_folders_that_deal_with_other_tools_name_them():
    tools = re.compile("openinference|openllmetry|logfire|langchain|llama.?index", re.IGNORECASE)
    naming = {
        path.relative_to(PACKAGE).parts[0] for path in SOURCES if tools.search(path.read_text())
    }

    assert "peers" in naming
    assert naming <= {"peers", "doctor", "report", "cli"}


def private_writes(source):
    """The lines that set or delete a private field of something other than `self`."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Attribute)
        and not isinstance(node.ctx, ast.Load)
        and re.fullmatch(r"_[a-z]\w*", node.attr)
        and ast.unparse(node.value) != "self"
    ]


def test_no_object_writes_the_private_fields_of_another():
    assert private_writes("self._a = 1\ncall._b = 2\nself.call._c += 1\ncall.d = 3") == [2, 3]
    assert {path: lines for path in SOURCES if (lines := private_writes(path.read_text()))} == {}


def swallowing_handlers(source):
    """The lines that catch any exception, and so could keep one of the program's from it."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.ExceptHandler)
        and re.search(r"\b(Exception|OSError)\b", ast.unparse(node.type))
        and not re.search(r"fault\(|missed_\w+\(|raise", ast.unparse(node))
    ]


def test_code_inside_the_program_lets_its_interruptions_through():
    assert swallowing_handlers("try: a()\nexcept Exception: pass") == [2]
    commands = ("cli", "doctor", "report", "distro")
    inside = [path for path in SOURCES if path.relative_to(PACKAGE).parts[0] not in commands]
    assert {path: at for path in inside if (at := swallowing_handlers(path.read_text()))} == {}


@pytest.mark.usefixtures("instrumented")
@pytest.mark.drivers(only=lambda driver: driver.name == "openai-chat")
async def test_a_warm_chat_stream_runs_code_in_few_files(
    driver, server, telemetry, instrument, monkeypatch
):
    for name in firsttoken.__all__:
        if name.endswith("Instrumentor"):
            instrument(name)
    for name in [name for name in sys.modules if name.startswith(("logfire", "openinference"))]:
        monkeypatch.delitem(sys.modules, name)
    files = set()
    with telemetry.tracer.start_as_current_span("request", attributes={"http.route": "/chat"}):
        await driver.run(server, *answer())
        sys.setprofile(lambda frame, *_: files.add(frame.f_code.co_filename))
        try:
            await driver.run(server, *answer())
        finally:
            sys.setprofile(None)

    paths = [Path(os.path.normpath(name)) for name in files]
    ours = sorted(str(path.relative_to(PACKAGE)) for path in paths if path in SOURCES)
    assert len(telemetry.streams) == 2
    assert "calls/call.py" in ours
    assert len(ours) <= MOST_FILES_FOR_A_STREAM, ours
