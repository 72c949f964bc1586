"""Runs libraries' own tests with firsttoken and without, and fails if a result differs.

It needs Linux: the tests run in a network namespace of their own, which has only loopback.
"""

import argparse
import os
import platform
import re
import shlex
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path
from xml.etree import ElementTree

from tests.library_suites.suites import SUITES
from tests.support.program import ROOT, find_uv

UV = find_uv()
ONLY_LOOPBACK = ("unshare", "--user", "--map-root-user", "--net")
ONLY_LOOPBACK += ("sh", "-c", 'ip link set lo up && exec "$@"', "sh")


def install(suite, home):
    python = home / "venv" / "bin" / "python"
    subprocess.run([UV, "venv", "-q", "--clear", "-p", sys.executable, home / "venv"], check=True)
    wanted = [ROOT, "pytest", "pytest-timeout", "pytest-socket", *suite.packages.split()]
    subprocess.run([UV, "pip", "install", "-q", "-p", python, *wanted], check=True)


def copy_of_cpythons_tests(tests, home):
    source = home / platform.python_version() / "source"
    shutil.rmtree(source, ignore_errors=True)
    shutil.copytree(tests, source / "test", ignore=shutil.ignore_patterns("__pycache__"))
    return source


def source_of(suite, home):
    """Gives the folder of the library's source, in the version that is installed."""
    python, name = home / "venv" / "bin" / "python", re.match(r"[\w-]+", suite.packages)[0]
    asking = f"from importlib.metadata import version; print(version({name!r}))"
    version = subprocess.check_output([python, "-c", asking], text=True).strip()
    if not (folder := home / version).exists():
        download = ["download", "-q", "--no-deps", "--no-binary", name, "-d", folder]
        subprocess.run([sys.executable, "-m", "pip", *download, f"{name}=={version}"], check=True)
        shutil.unpack_archive(next(folder.glob("*.tar.gz")), folder, filter="data")
    (source,) = (path for path in folder.iterdir() if path.is_dir())
    shutil.rmtree(source / name, ignore_errors=True)  # It would hide the installed package.
    return source


def run(suite, home, source, way):
    """Each test's result, and what the plugin has counted."""
    log, report = home / f"{way}.log", home / f"{way}.xml"
    report.unlink(missing_ok=True)
    command = [home / "venv" / "bin" / "python", "-m", "pytest", "-q", "--tb=short", "--timeout=60"]
    command += ["-o", "addopts=", "--continue-on-collection-errors", f"--junitxml={report}"]
    command += ["--allow-hosts=127.0.0.1,::1,localhost", "--allow-unix-socket"]
    command += [] if way == "off" else ["-p", "firsttoken_plugin"]
    for word in shlex.split(suite.tests):
        if not (matches := sorted(source.glob(word)) if "*" in word else [word]):
            sys.exit(f"{source} has no {word}. For CPython's tests, see --cpython-tests.")
        command += matches
    environment = {
        "PATH": f"{home / 'venv' / 'bin'}{os.pathsep}{os.environ['PATH']}",
        "HOME": str(home),
        "PYTHONPATH": str(Path(__file__).with_name("plugin")),
        # Otherwise the clouds' SDKs look for credentials on the network.
        "NO_GCE_CHECK": "true",
        "AWS_EC2_METADATA_DISABLED": "true",
        "WAY_TO_HAVE_FIRSTTOKEN": way,
    }
    with log.open("w") as file:
        streams = {"stdout": file, "stderr": file}
        subprocess.run([*ONLY_LOOPBACK, *command], cwd=source, env=environment, **streams)
    results = {
        f"{case.get('classname')}::{case.get('name')}": {each.tag for each in case}
        & {"failure", "error", "skipped"}
        for case in ElementTree.parse(report).iter("testcase")
    }
    return results, "".join(re.findall(r"^firsttoken saw (.*)", log.read_text(), re.MULTILINE))


def compare(name, suite, home, cpython_tests):
    """Prints a line for each way, and the tests that differ. Returns whether all is well."""
    install(suite, home)
    is_cpython = not suite.packages
    source = copy_of_cpythons_tests(cpython_tests, home) if is_cpython else source_of(suite, home)
    without_us, _ = run(suite, home, source, "off")
    passing = {test for test, troubles in without_us.items() if not troubles}
    is_well = bool(passing)
    for way in suite.ways:
        with_us, seen = run(suite, home, source, way)
        broken = {test for test in passing if with_us.get(test, "missing")}
        unexpected = [test for test in broken if not any(p in test for p, _ in suite.expected)]
        print(
            f"{name} {source.parent.name}, {way}: {len(passing)} of {len(without_us)} pass without"
            f" us. With us {len(broken)} of those fail, {len(unexpected)} unexpectedly."
            f" Seen: {seen}",
            *sorted(unexpected),
            sep="\n  ",
            flush=True,
        )
        # A way that forces our code into the tests shows nothing if that code did not run.
        is_well &= not unexpected and (way == "on" or seen not in ("", "{}"))
    return is_well


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=list(SUITES))
    parser.add_argument("--folder", type=Path, default=".tox/suites", help="for sources and logs")
    parser.add_argument(
        "--cpython-tests",
        type=Path,
        default=Path(sysconfig.get_path("stdlib"), "test"),
        help="CPython's `test` package, if this interpreter was installed without all of it",
    )
    options = parser.parse_args()
    folder = options.folder.absolute()
    failed = [
        name
        for name in options.only
        if not compare(name, SUITES[name], folder / name, options.cpython_tests)
    ]
    sys.exit(f"See the logs in {folder}, for: {', '.join(failed)}" if failed else 0)


main()
