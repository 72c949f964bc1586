"""Pins what users rely on, in `public_surface.txt`. A line that changes or goes is a break.

After an addition, write the file again with `python -m tests.test_public_surface`.
"""

import argparse
import inspect
import re
from importlib import metadata
from pathlib import Path

import firsttoken
from firsttoken import config, semconv
from firsttoken.cli.main import build_parser
from firsttoken.telemetry import buckets
from tests.support.telemetry import Telemetry

SNAPSHOT = Path(__file__).with_name("public_surface.txt")


def signature(function):
    """Without annotations, which Python's versions print differently."""
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    text = str(whole.replace(parameters=bare, return_annotation=whole.empty))
    return re.sub(r" at 0x\w+", "", text)


def members(kind):
    """Those that we define. What OpenTelemetry's base classes bring is theirs to promise."""
    ours = [base for base in kind.__mro__ if base.__module__.startswith("firsttoken")]
    found = {name: member for base in reversed(ours) for name, member in vars(base).items()}
    for name, member in sorted(found.items()):
        if not name.startswith("_") or name in ("__enter__", "__exit__", "__aenter__", "__aexit__"):
            yield name + (signature(member) if inspect.isfunction(member) else "")


def python_names():
    for name in sorted(firsttoken.__all__):
        value = getattr(firsttoken, name)
        if inspect.isclass(value):
            yield f"class {name}"
            yield from (f"    {member}" for member in members(value))
        else:
            yield name + (signature(value) if callable(value) else "")


def commands(parser=None):
    parser = parser or build_parser()
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, command in action.choices.items():
                yield name
                yield from (f"    {line}" for line in commands(command))
        elif not isinstance(action, argparse._HelpAction):
            words = [", ".join(action.option_strings) or action.dest.upper()]
            if action.nargs != 0:
                words.append(f"takes={action.nargs or 1}")
            if action.choices:
                words.append(f"choices={','.join(map(str, action.choices))}")
            if action.default not in (None, False, [], argparse.SUPPRESS):
                words.append(f"default={action.default}")
            if action.required and action.option_strings:
                words.append("required")
            yield " ".join(words)


def settings():
    for argument, option in [*config.OPTIONS.items(), ("(no argument)", config.CONFIGURE_SDK)]:
        yield f"{argument} = {option.default!r}: {', '.join(option.variables)}"


def entry_points():
    found = metadata.distribution("firsttoken").entry_points
    return sorted(f"{entry.group}: {entry.name}" for entry in found)


def extras():
    names = metadata.metadata("firsttoken").get_all("Provides-Extra")
    return sorted(name for name in names if not name.startswith("test"))


def telemetry_names():
    return [
        f"{name} = {value!r}" for name, value in sorted(vars(semconv).items()) if name.isupper()
    ]


def metric_units():
    telemetry = Telemetry()
    firsttoken.start_generation(**telemetry.providers).end()
    meter = telemetry.meter_provider.get_meter(semconv.SCOPE, firsttoken.__version__)
    instruments = meter._instrument_id_instrument.values()
    return sorted(f"{i.name}: {type(i).__name__.lstrip('_')} in {i.unit}" for i in instruments)


def bucket_bounds():
    """Alert rules name these."""
    for name, bounds in sorted(vars(buckets).items()):
        if name.isupper() and not name.startswith("_"):
            yield name
            for start in range(0, len(bounds), 10):
                yield "    " + " ".join(f"{bound:.10g}" for bound in bounds[start : start + 10])


def surface():
    parts = python_names, commands, settings, entry_points, extras
    parts += telemetry_names, metric_units, bucket_bounds
    return "\n".join(
        f"# {part.__name__.replace('_', ' ')}\n" + "".join(f"{line}\n" for line in part())
        for part in parts
    )


def test_the_public_surface_is_as_promised():
    assert surface().splitlines() == SNAPSHOT.read_text().splitlines(), __doc__


if __name__ == "__main__":
    SNAPSHOT.write_text(surface())
