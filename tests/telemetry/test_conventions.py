"""Our `gen_ai.*` names against those of opentelemetry-util-genai and the conventions package."""

import ast
import re
from pathlib import Path

import pytest

import firsttoken
from firsttoken import semconv
from firsttoken.telemetry import buckets

pytestmark = pytest.mark.only_in("conventions")
handler = pytest.importorskip("opentelemetry.util.genai.handler", reason="run `tox -e peer-otel`")

# The conventions have no events for a stream's progress.
OUR_EVENTS = {"gen_ai.first_token", "gen_ai.chunk_received", "gen_ai.stream_complete"}
# Newer than the conventions package, whose GenAI constants are frozen.
ONLY_IN_UTIL_GENAI = {
    "gen_ai.request.previous_response.id",
    "gen_ai.request.reasoning.level",
    "gen_ai.usage.cache_write.input_tokens",
}

UTIL_GENAI = Path(handler.__file__).parent
SOURCE = Path(firsttoken.__file__).parent


def nodes(folder):
    return [node for file in folder.rglob("*.py") for node in ast.walk(ast.parse(file.read_text()))]


def literals(folder):
    texts = (node.value for node in nodes(folder) if isinstance(node, ast.Constant))
    return {t for t in texts if isinstance(t, str) and re.fullmatch(r"gen_ai(\.\w+)+", t)}


def constants(*modules):
    found = {name: value for module in modules for name, value in vars(module).items()}
    return {n: v for n, v in found.items() if isinstance(v, str) and v.startswith("gen_ai.")}


def conventions():
    from opentelemetry.semconv._incubating.attributes import gen_ai_attributes
    from opentelemetry.semconv._incubating.metrics import gen_ai_metrics

    return constants(gen_ai_attributes, gen_ai_metrics)


# Neither package has the latest conventions' metrics yet. test_latest_conventions.py holds those.
LATEST = {name for name in constants(semconv).values() if re.search("inference|modality", name)}
OURS = set(constants(semconv).values()) - LATEST


def test_the_conventions_package_has_our_names():
    assert OURS - set(conventions().values()) == OUR_EVENTS | ONLY_IN_UTIL_GENAI


def test_util_genai_uses_our_names():
    mentioned = {node.attr for node in nodes(UTIL_GENAI) if isinstance(node, ast.Attribute)}
    borrowed = {value for name, value in conventions().items() if name in mentioned}

    assert OURS - borrowed - literals(UTIL_GENAI) == OUR_EVENTS


def test_no_name_is_emitted_that_semconv_lacks():
    # The report reads other tools' names, and emits none.
    assert literals(SOURCE) - literals(SOURCE / "report") <= OURS | LATEST


def test_the_standard_histograms_have_util_genais_buckets():
    lists = [node for node in nodes(UTIL_GENAI) if isinstance(node, (ast.List, ast.Tuple))]
    theirs = [tuple(getattr(item, "value", None) for item in node.elts) for node in lists]

    assert buckets.STANDARD_SECONDS in theirs
    assert buckets.STANDARD_TOKENS in theirs
