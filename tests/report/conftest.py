import importlib.util
import itertools
import json
import sys
from dataclasses import dataclass

import pytest

from firsttoken.cli.main import main
from firsttoken.cli.reading import has_extra
from tests.report import spans
from tests.report.warehouse import Warehouse
from tests.support.program import ROOT, run


def lacking(what):
    pytest.skip(f"needs {what}: see `tox list`")


def need(*modules):
    for module in modules:
        if not importlib.util.find_spec(module):
            lacking(module)


@pytest.fixture(autouse=True)
def _extra():
    if not has_extra():
        lacking("the report extra")


@dataclass
class Done:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code != 2, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command in this process, in a terminal of 80 columns."""
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.delenv("CLICKHOUSE_PASSWORD", raising=False)

    def run_main(*arguments):
        code = main([str(argument) for argument in arguments])
        return Done(code, *capsys.readouterr())

    return run_main


@pytest.fixture(scope="session")
def warehouse(tmp_path_factory):
    need("chdb", "clickhouse_connect")
    made = Warehouse(tmp_path_factory.mktemp("clickhouse"))
    yield made
    made.client.close()


@pytest.fixture(params=["files", "clickhouse"])
def store(request, tmp_path):
    """Puts spans or whole documents in a source of each kind, and gives its location."""
    numbers = itertools.count()
    load = request.getfixturevalue("warehouse").load if request.param == "clickhouse" else None

    def put(items):
        documents = [each if "resourceSpans" in each else spans.document(each) for each in items]
        if load:
            return load(documents)
        path = tmp_path / f"{next(numbers)}.jsonl"
        path.write_text(spans.lines(documents))
        return str(path)

    return put


@pytest.fixture
def report(cli, store):
    return lambda items, *options: cli("report", store(items), "--json", *options).json


@pytest.fixture(scope="session")
def real_spans():
    """OTLP documents of real SDK calls, traced by firsttoken, by OpenInference and by both."""
    need("openinference", "openai", "anthropic")
    done = run([sys.executable, "-m", "tests.report.real_calls"], ROOT)
    assert done.returncode == 0, done.stderr
    return [json.loads(line) for line in done.stdout.splitlines()]
