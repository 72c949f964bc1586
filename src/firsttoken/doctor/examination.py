"""Runs every check."""

import os
from concurrent.futures import ThreadPoolExecutor

from firsttoken.doctor import export, neighbours, sdks, sending, settings, turns
from firsttoken.doctor.findings import Section
from firsttoken.doctor.isolation import run_probe, set_variables


def examine(send: bool) -> list[Section]:
    # First: reading a bad setting here gives a problem, and later a stray warning.
    checked_settings = settings.check()
    with ThreadPoolExecutor(min(4, os.cpu_count() or 1)) as pool:
        starting = pool.submit(run_probe, "start_up")
        checked_sdks = sdks.check(pool)
        checked_turns = turns.check(pool)
        start_up = starting.result()
    # What the program would see, once the distro has added its defaults.
    environment = {**set_variables(), **start_up.facts.get("defaults", {})}
    checked_export = export.check(environment, start_up)
    if send:
        sending.check(checked_export, environment)
    return [
        checked_sdks,
        checked_turns,
        neighbours.check(start_up),
        checked_settings,
        checked_export,
    ]
