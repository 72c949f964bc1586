"""The SDKs that are installed: whether their versions are supported, and which hooks took."""

import difflib
import importlib.util
import sys
from concurrent.futures import Executor
from importlib.metadata import EntryPoint
from typing import NamedTuple

from packaging.specifiers import SpecifierSet
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from firsttoken.doctor import installed, turns
from firsttoken.doctor.findings import Section
from firsttoken.doctor.installed import DISABLED_VARIABLE
from firsttoken.doctor.isolation import Probed, run_probe

_PREFIX = "firsttoken_"
# That these are installed does not show that this is the program's environment.
_COME_WITH_THE_EXPORTER = ("requests", "urllib3")


class _Package(NamedTuple):
    name: str
    version: str
    supported: SpecifierSet


class _Sdk(NamedTuple):
    entry: EntryPoint
    module: str
    packages: list[_Package]

    @property
    def name(self) -> str:
        return self.entry.name.removeprefix(_PREFIX)


def check(pool: Executor) -> Section:
    section = Section("SDKs")
    entries = installed.entries("opentelemetry_instrumentor", ours=True)
    found: list[_Sdk] = []
    absent: list[_Sdk] = []
    for entry in (entry for entry in entries if entry.name != turns.ENTRY_NAME):
        try:
            sdk = _find(entry)
        except Exception as error:
            section.flag(
                f"{entry.name} cannot be loaded ({type(error).__name__}).", "Reinstall firsttoken."
            )
        else:
            (found if sdk.packages else absent).append(sdk)
    enabled = [sdk for sdk in found if not installed.is_disabled(sdk.entry)]
    probes = {
        sdk.name: pool.submit(run_probe, "hooks", sdk.entry.name, sdk.module) for sdk in enabled
    }
    for sdk in found:
        _report(section, sdk, probes[sdk.name].result() if sdk.name in probes else None)
    if len(enabled) < len(found):
        section.show("switched off", f"by {DISABLED_VARIABLE}")
    if absent:
        section.show("not installed", ", ".join(sdk.name for sdk in absent))
    if all(sdk.name in _COME_WITH_THE_EXPORTER for sdk in found):
        section.flag(
            f"None of the SDKs that firsttoken instruments is installed for {sys.executable}.",
            "Install firsttoken in the program's own environment, and run the doctor there. "
            "A program that asks its model with requests or urllib3 needs no SDK.",
        )
    elif all(sdk.name in _COME_WITH_THE_EXPORTER for sdk in enabled):
        section.flag(
            f"{DISABLED_VARIABLE} switches off every SDK that is installed.",
            "Take firsttoken's names, and any *, out of it.",
        )
    _check_disabled_names(section, [entry.name for entry in entries])
    return section


def _find(entry: EntryPoint) -> _Sdk:
    kind = entry.load()
    own = canonicalize_name(kind._distribution or kind._module)
    version = installed.version_of(own)
    if version is None and own == "httpx" and (version := installed.version_of("httpx2")):
        return _Sdk(entry, "httpx2", [_Package("httpx2", version, SpecifierSet())])
    # A copy with no metadata is instrumented too. Looking for a dotted name would import.
    if version is None and ("." in kind._module or not _is_importable(kind._module)):
        return _Sdk(entry, kind._module, [])
    unpinned = _Package(own, version or "(unknown version)", SpecifierSet())
    packages = {own: unpinned, **_pinned_by(entry.name.removeprefix(_PREFIX))}
    return _Sdk(entry, kind._module, list(packages.values()))


def _pinned_by(extra: str) -> dict[str, _Package]:
    """The installed packages that an extra of ours names."""
    return {
        name: _Package(name, version, requirement.specifier)
        for requirement in installed.required_by_extra(extra)
        if (version := installed.version_of(name := canonicalize_name(requirement.name)))
    }


def _report(section: Section, sdk: _Sdk, probed: Probed | None) -> None:
    packages = {package.name: package for package in sdk.packages}
    # Hooks can reach a second SDK with an extra of its own, as Bedrock's reach aiobotocore.
    for hooked in probed.facts.get("packages", ()) if probed else ():
        packages |= _pinned_by(hooked)
    versions = "; ".join(_judge(section, package) for package in packages.values())
    hooks = _judge_hooks(section, sdk, probed) if probed else "switched off"
    section.show(sdk.name, f"{versions}. {hooks[0].upper()}{hooks[1:]}")


def _is_importable(module: str) -> bool:
    spec = importlib.util.find_spec(module)
    return spec is not None and spec.origin is not None  # Any folder is a namespace package.


def _judge(section: Section, package: _Package) -> str:
    label = f"{package.name} {package.version}"
    try:
        version = Version(package.version)
    except InvalidVersion:
        return label
    if not package.supported:
        return label
    if package.supported.contains(version, prereleases=True):
        return f"{label}, supported"
    section.flag(
        f"{label} is not a version that firsttoken supports.",
        f"pip install '{package.name}{package.supported}'",
    )
    return f"{label}, NOT supported"


def _judge_hooks(section: Section, sdk: _Sdk, probed: Probed) -> str:
    if probed.failure:
        section.flag(
            f"Importing {sdk.module} fails: {probed.failure}.",
            f"Run python -c 'import {sdk.module}' to see why, and reinstall "
            f"{sdk.packages[0].name} if it is damaged.",
        )
        return "no hooks: it cannot be imported"
    # A bad setting is logged here too, and has a problem of its own.
    warnings = [text for _, text in probed.logged if not text.startswith("firsttoken ignores")]
    hooks = probed.facts["hooks"]
    if warnings or not hooks:
        why = warnings[0].partition(". Upgrade")[0] if warnings else "no hook found its place"
        section.flag(
            f"Instrumenting {sdk.name} fails: {why}.",
            f"Upgrade firsttoken, or install a version of {sdk.packages[0].name} that "
            "docs/reference/coverage.md lists as tested.",
        )
    if not hooks:
        return "no hooks took"
    names = dict.fromkeys(name.rpartition(".")[2] for name in hooks)
    took = f"{len(hooks)} hook{'s' * (len(hooks) > 1)} took: {', '.join(names)}"
    transports = ", ".join(probed.facts["transports"])
    return f"{took}. They also cover {transports}" if transports else took


def _check_disabled_names(section: Section, known: list[str]) -> None:
    for name in sorted(installed.disabled_names() - set(known)):
        if name.lower().startswith("firsttoken"):
            nearest = difflib.get_close_matches(name.lower(), known, 1, 0)
            section.flag(
                f"{DISABLED_VARIABLE} names {name}, which is not an instrumentor.",
                f"Use a name such as {''.join(nearest)}.",
            )
