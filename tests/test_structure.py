"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import re
from pathlib import Path

import firsttoken

PACKAGE = Path(firsttoken.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))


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
