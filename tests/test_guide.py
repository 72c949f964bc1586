"""Types the guide's commands as a reader would, and compares their output with the pages."""

import contextlib
import difflib
import json
import os
import re
import shutil
import subprocess

import pytest

from tests.backends.programs import eventually, running
from tests.support.pauses import tolerance
from tests.support.program import FIRSTTOKEN, NO_EXPORT, ROOT, SCRIPTS, run, spans_in
from tests.support.transcripts import check_shown, commands_of, fenced

GUIDE = ROOT / "docs" / "guide"
EXAMPLE = GUIDE / "example"
PAGES_OF_THE_EXAMPLE = ("first-answer.md", "why-users-wait.md", "prove-a-fix.md")
# The doctor imports each SDK, and the guide shows nothing of these slow ones.
FEWER_SDKS = {
    "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS": (
        "firsttoken_anthropic,firsttoken_bedrock,firsttoken_litellm"
    )
}


def follow(commands, folder, variables=(), judging=contextlib.nullcontext):
    """Runs the commands in order, as one shell would, and compares their output in `judging`."""
    variables = dict(variables)
    for (program, *arguments), shown in commands:
        if program == "export":
            variables.update(argument.split("=", 1) for argument in arguments)
        elif program == "unset":
            for name in arguments:
                del variables[name]
        else:
            one_screen = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
            command = [SCRIPTS / program, *arguments]
            done = run(command, folder, variables, capture_output=False, **one_screen)
            assert done.returncode in (0, 1) and "Traceback" not in done.stdout, done.stdout
            shows_a_failure = bool(re.search(r"^(FAIL |\d+ problems?$)", shown, re.M))
            with judging():
                check_shown(shown, done.stdout)
                assert done.returncode == int(shows_a_failure), done.stdout


def first_line(log, process):
    eventually(lambda: "\n" in log.read_text(), process)
    return log.read_text()


def report_of(folder, name):
    return json.loads(run([*FIRSTTOKEN, "report", name, "--json"], folder).stdout)


def test_the_example_is_measured_explained_fixed_and_gated(tmp_path):
    """It is one test, since each page reads the trace files that the pages before it wrote."""
    shutil.copytree(EXAMPLE, tmp_path, dirs_exist_ok=True)
    for page in PAGES_OF_THE_EXAMPLE:
        # Verdicts, and the order of a wait's parts, follow from real pauses.
        follow(commands_of(GUIDE / page), tmp_path, judging=tolerance)

    for name in ("before.jsonl", "after.jsonl"):
        turns = [span for span in spans_in(tmp_path / name) if span["name"] == "turn /chat"]
        outcomes = [turn["attributes"]["firsttoken.turn.outcome"] for turn in turns]
        assert outcomes == ["answered"] * 30
    assert "store.search_articles" in (tmp_path / "report.html").read_text()
    assert "parcel" not in (tmp_path / "before.jsonl").read_text().lower()
    findings = {each["cause"]: each for each in report_of(tmp_path, "before.jsonl")["findings"]}
    assert findings["prompt_changes"]["prompt"]["changed_line"] == 1
    with tolerance():
        steps = [(each["function"], each["seconds"]) for each in findings["turn_program"]["steps"]]
        assert steps[:2] == [
            ("store.search_articles", pytest.approx(0.8, abs=0.15)),
            ("store.load_orders", pytest.approx(0.4, abs=0.15)),
        ]


def test_the_fix_that_is_shown_is_the_one_that_is_run():
    def code_after_the_imports(name):
        return (EXAMPLE / name).read_text().partition("\nclient = ")[2].splitlines()

    before, after = map(code_after_the_imports, ("helpdesk.py", "helpdesk_fixed.py"))
    changes = list(difflib.unified_diff(before, after, n=0))[3:]

    assert fenced(GUIDE / "prove-a-fix.md", "diff") == ["\n".join(changes) + "\n"]


def test_the_doctors_span_reaches_a_capture(tmp_path):
    capture, export, doctor, _ = commands_of(GUIDE / "production.md")
    command = [SCRIPTS / capture.words[0], *capture.words[1:], "--port", "0"]
    with running(command, tmp_path / "capture.log") as process:
        printed = first_line(tmp_path / "capture.log", process)
        check_shown(capture.shown, printed)
        address = re.search(r"127\.0\.0\.1:\d+", printed)[0]
        words = [word.replace("127.0.0.1:4318", address) for word in export.words]
        follow([(words, export.shown), doctor], tmp_path, FEWER_SDKS)

    (span,) = spans_in(tmp_path / "firsttoken-traces.jsonl")
    assert span["name"] == "firsttoken doctor"


def test_the_drill_starts(tmp_path):
    """tests/backends/test_prometheus.py follows it as far as the page."""
    *_, drill = commands_of(GUIDE / "production.md")
    variables = {**NO_EXPORT, "PATH": os.pathsep.join((str(SCRIPTS), os.environ["PATH"]))}
    with running(drill.words, tmp_path / "drill.log", variables, cwd=ROOT) as process:
        check_shown(drill.shown, first_line(tmp_path / "drill.log", process))


def test_when_nothing_shows_up(tmp_path):
    follow(commands_of(GUIDE / "troubleshooting.md"), tmp_path, FEWER_SDKS)


def test_each_page_has_commands_that_are_run_here():
    pages = {page.name for page in GUIDE.glob("*.md") if commands_of(page)}

    assert pages == {*PAGES_OF_THE_EXAMPLE, "production.md", "troubleshooting.md"}


SHOWN = "ttft.p50  848 ms  better\n...\nsearch  1.20 s*  ++++  |\n"


def test_other_figures_and_further_rows_pass_for_what_is_shown():
    check_shown(SHOWN, "ttft.p50  1.02\ns  better\nanother row\nsearch  9 ms  ++|\n")


@pytest.mark.parametrize(
    "printed",
    [
        "ttft.p50  848 ms  worse\nsearch  1.20 s  ++++",
        "ttft.p95  848 ms  better\nsearch  1.20 s  ++++",
        "ttft.p50  better\nsearch  1.20 s  ++++",
        "ttft.p50  848 ms  better\nsearch  1.20 s  ####",
        "search  1.20 s  ++++\nttft.p50  848 ms  better",
    ],
)
def test_other_words_columns_bars_or_orders_do_not(printed):
    with pytest.raises(AssertionError):
        check_shown(SHOWN, printed)
