"""The package as users get it: built or fetched, and installed afresh outside the checkout."""

import email
import os
import sys
import tarfile
import zipfile

import pytest

from tests.support.program import ROOT, SCRIPTS, run, spans_in

pytestmark = [
    pytest.mark.only_in("wheel"),
    pytest.mark.skipif(
        not os.environ.get("FIRSTTOKEN_TEST_PACKAGE"),
        reason="builds and installs the package: run `tox -e wheel`",
    ),
]

UV = SCRIPTS / "uv"
SOURCE = ROOT / "src"


def succeed(*command, cwd):
    done = run(command, cwd, {"PYTHONPATH": ""}, timeout=900)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("dist")
    succeed(UV, "build", "--sdist", "-o", folder, ROOT, cwd=folder)
    (sdist,) = folder.glob("*.tar.gz")
    succeed(UV, "build", "--wheel", "-o", folder, sdist, cwd=folder)
    (wheel,) = folder.glob("*.whl")
    return sdist, wheel


def install(requirement, folder):
    """Gives the new environment's folder of scripts."""
    succeed(UV, "venv", "--python", sys.executable, "venv", cwd=folder)
    succeed(UV, "pip", "install", "--python", "venv", requirement, cwd=folder)
    scripts = folder / "venv" / SCRIPTS.name
    where = "import firsttoken; print(firsttoken.__file__)"
    assert succeed(scripts / "python", "-c", where, cwd=folder).startswith(str(folder))
    return scripts


def check_the_demo(scripts, folder):
    assert "left out" not in succeed(scripts / "firsttoken", "demo", cwd=folder)
    streams = [span["events"] for span in spans_in(folder / "firsttoken-demo.jsonl")]
    assert sum("gen_ai.first_token" in events for events in streams) >= 3
    assert "No problems found." in succeed(scripts / "firsttoken", "doctor", cwd=folder)


def test_the_wheel_holds_every_file_of_the_source(built):
    files = {path for path in SOURCE.rglob("*") if path.is_file() and path.suffix != ".pyc"}
    with zipfile.ZipFile(built[1]) as wheel:
        packed = {name for name in wheel.namelist() if ".dist-info/" not in name}

    assert packed == {path.relative_to(SOURCE).as_posix() for path in files}
    assert "firsttoken/py.typed" in packed


def test_the_sdist_holds_the_manual_and_the_tests(built):
    with tarfile.open(built[0]) as sdist:
        top = {name.split("/")[1] for name in sdist.getnames()}

    expected = {"PKG-INFO", "README.md", "docs", "pyproject.toml", "src", "tests", "tox.ini"}
    assert top - {".ci", ".gitignore"} == expected


def test_the_metadata_is_complete(built, tmp_path):
    succeed(SCRIPTS / "twine", "check", "--strict", *built, cwd=tmp_path)
    with zipfile.ZipFile(built[1]) as wheel:
        (info,) = [path for path in zipfile.Path(wheel).iterdir() if path.name.endswith("-info")]
        metadata = email.message_from_bytes((info / "METADATA").read_bytes())
        assert metadata["License-Expression"] == "Apache-2.0"
        assert "Apache License" in (info / "licenses" / metadata["License-File"]).read_text()

    assert all(metadata[field] for field in ("Summary", "Keywords", "Requires-Python"))
    assert "Typing :: Typed" in metadata.get_all("Classifier")


def test_the_base_install_needs_no_sdk(built, tmp_path):
    scripts = install(built[1], tmp_path)
    source = "import firsttoken; firsttoken.start_generation(model='m').end()"
    succeed(scripts / "firsttoken", "run", "--", "python", "-c", source, cwd=tmp_path)
    doctor = run([scripts / "firsttoken", "doctor"], tmp_path)

    assert [span["name"] for span in spans_in(tmp_path / "firsttoken-traces.jsonl")] == ["chat m"]
    assert doctor.returncode == 1
    assert "1 problem\n  1. None of the SDKs" in doctor.stdout


def test_the_wheel_runs_the_demo(built, tmp_path):
    check_the_demo(install(f"firsttoken[demo] @ {built[1].as_uri()}", tmp_path), tmp_path)


def test_a_git_url_runs_the_demo(tmp_path):
    commit = succeed("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    requirement = f"firsttoken[demo] @ git+{ROOT.as_uri()}@{commit}"

    check_the_demo(install(requirement, tmp_path), tmp_path)
