"""What the metadata of the installed packages says."""

import os
from importlib import metadata

from packaging.requirements import Requirement

DISABLED_VARIABLE = "OTEL_PYTHON_DISABLED_INSTRUMENTATIONS"


def version_of(distribution: str) -> str | None:
    try:
        return metadata.version(distribution)
    except metadata.PackageNotFoundError:
        return None


def entries(group: str, *, ours: bool) -> list[metadata.EntryPoint]:
    found = metadata.entry_points(group=group)
    chosen = (entry for entry in found if entry.value.startswith("firsttoken.") == ours)
    return sorted(chosen, key=lambda entry: (entry.name, entry.value))


def origin(entry: metadata.EntryPoint) -> str:
    """The distribution that an entry point belongs to."""
    return entry.dist.name if entry.dist else entry.name


def required_by_extra(extra: str) -> list[Requirement]:
    requirements = map(Requirement, metadata.requires("firsttoken") or ())
    return [
        requirement
        for requirement in requirements
        if requirement.marker and requirement.marker.evaluate({"extra": extra.replace("_", "-")})
    ]


def disabled_names() -> set[str]:
    return {name.strip() for name in os.environ.get(DISABLED_VARIABLE, "").split(",")} - {""}


def is_disabled(entry: metadata.EntryPoint) -> bool:
    return bool({entry.name, "*"} & disabled_names())
