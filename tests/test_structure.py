"""The rules of docs/architecture.md that import-linter cannot check."""

import ast
import dataclasses
import re
import subprocess
import sys
from pathlib import Path

import firsttoken
from firsttoken.calls import phases
from firsttoken.calls.call import Call
from firsttoken.calls.options import Options

PACKAGE = Path(firsttoken.__file__).parent
SOURCES = sorted(PACKAGE.rglob("*.py"))
CORE = sorted([*PACKAGE.glob("calls/*.py"), *PACKAGE.glob("timing/*.py")])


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


# The core: the folders that hold `Call` and `Timeline`


def assignments(tree):
    """The object and the field of each assignment to an attribute, or deletion of one."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Attribute) and not isinstance(node.ctx, ast.Load):
            yield ast.unparse(node.value), node.attr
        elif isinstance(node, ast.Call) and ast.unparse(node.func) in ("setattr", "vars"):
            yield ast.unparse(node.args[0]), "*"


def class_in(path, name):
    tree = ast.parse((PACKAGE / path).read_text())
    return next(node for node in tree.body if getattr(node, "name", None) == name)


def own_fields(*trees):
    return {field for tree in trees for owner, field in assignments(tree) if owner == "self"}


def writes_into_the_core(source, fields, shared):
    """A field whose name another class has too is known by the name of its object."""
    return [
        f"{owner}.{field}"
        for owner, field in assignments(ast.parse(source))
        if owner != "self"
        and (field in fields or field == "*")
        and (field in fields - shared or re.search(r"(call|timeline)$", owner))
    ]


def test_only_the_two_chunk_loops_write_into_a_call_or_a_timeline_from_outside():
    fields = own_fields(
        class_in("calls/call.py", "Call"), class_in("timing/timeline.py", "Timeline")
    )
    outside = {path: path.read_text() for path in SOURCES if path not in CORE}
    others = [ast.parse(source) for source in outside.values()]
    declared = {
        node.target.id
        for tree in others
        for node in ast.walk(tree)
        if isinstance(node, ast.AnnAssign) and isinstance(node.target, ast.Name)
    }
    shared = (own_fields(*others) | declared | {"request"}) & fields

    planted = "x.open_gap = a.call.request = 1\nsetattr(call, 'a', 1)\nreply.request = call.x = 1"
    assert writes_into_the_core(planted, fields, shared) == [
        "x.open_gap",
        "a.call.request",
        "call.*",
    ]
    assert {
        path.relative_to(PACKAGE).as_posix(): writes
        for path, source in outside.items()
        if (writes := writes_into_the_core(source, fields, shared))
    } == {"streams/generators.py": ["timeline.asked", "timeline.asked"]}


def test_a_call_has_few_public_methods_and_properties():
    public = [name for name in dir(Call) if not name.startswith("_")]

    assert "end" in public
    assert len(public) <= 18


def test_a_call_changes_only_in_its_phase_and_in_what_it_has_been_given():
    init, *methods = class_in("calls/call.py", "Call").body[1:]
    given = {"read", "_ended_cleanly", "reply", "attempt"}
    listeners = {"step_listeners", "end_listeners"}
    by_others = {
        field
        for path in CORE
        for owner, field in assignments(ast.parse(path.read_text()))
        if owner.endswith("call")
    }

    assert init.name == "__init__"
    assert own_fields(*methods) | by_others == {"phase", *given, *listeners}
    assert issubclass(Options, tuple)


def test_a_phase_changes_only_by_a_move_of_the_table():
    moves = [
        ast.unparse(node.value)
        for method in class_in("calls/call.py", "Call").body[2:]
        for node in ast.walk(method)
        if isinstance(node, ast.Assign) and re.search(r"\.phase\b", ast.unparse(node.targets))
    ]
    events = {re.fullmatch(r"MOVES\[[\w.]+\]\.(\w+)", move)[1] for move in moves}

    assert events == {field.name for field in dataclasses.fields(phases.Moves)}


def test_the_table_has_every_phase_and_no_way_back():
    every = {value for value in vars(phases).values() if isinstance(value, phases.Phase)}

    assert set(phases.MOVES) == every
    for before, moves in phases.MOVES.items():
        assert moves.ended is phases.ENDED
        assert not moves.handed_over.is_sending
        assert not moves.asked.is_before_first_read
        assert not moves.recognised.is_tentative
        for after in (getattr(moves, field.name) for field in dataclasses.fields(moves)):
            assert after is phases.ENDED or before is not phases.ENDED
            assert after.is_sending <= before.is_sending
            assert after.is_before_first_read <= before.is_before_first_read
            assert after.is_tentative <= before.is_tentative


def test_loading_the_core_loads_nothing_of_opentelemetry_or_of_what_listens_to_it():
    """`lint-imports` checks the imports that do not run, so none may go through a string."""
    names = [f"firsttoken.{path.parent.name}.{path.stem}" for path in CORE]
    program = f"import sys, {', '.join(names)}; print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    loaded = done.stdout.split()
    ours = [PACKAGE.parent / f"{name.replace('.', '/')}.py" for name in loaded]
    by_string = re.compile(r"import_module|__import__")

    assert "firsttoken.calls.call" in loaded
    forbidden = ("opentelemetry", "firsttoken.telemetry", "firsttoken.peers")
    assert [name for name in loaded if name.startswith(forbidden)] == []
    assert [path for path in ours if path.exists() and by_string.search(path.read_text())] == []


def imports_through_strings(source):
    """The lines that import a module of ours by a name that import-linter cannot see."""
    return [
        node.lineno
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Call)
        and re.search(r"(import_module|__import__|resolve_name)$", ast.unparse(node.func))
        and re.search(r"firsttoken|__package__|\{__name__\}", ast.unparse(node))
    ]


def test_no_module_of_ours_is_imported_through_a_string():
    assert imports_through_strings('import_module(name)\nimport_module(f"firsttoken.{x}")') == [2]
    assert {path: at for path in SOURCES if (at := imports_through_strings(path.read_text()))} == {}
