"""Celery's prefork workers, which end in `os._exit`, at the default export intervals."""

import os
import subprocess
import sys

import pytest

from tests.backends.programs import eventually
from tests.support.collector import Collector
from tests.support.program import INSTRUMENT, write_program

pytestmark = pytest.mark.only_in("celery")
pytest.importorskip("celery", reason="needs celery: run `tox -e celery`")

APP = """
import pathlib, uuid
import celery, firsttoken
from celery.signals import worker_ready

app = celery.Celery(broker="memory://")
app.conf.broker_transport_options = {"polling_interval": 0.05}

@app.task
def answer():
    with firsttoken.start_generation(model="m") as generation:
        generation.record_chunk("a")
    pathlib.Path(f"{uuid.uuid4()}.done").touch()

@worker_ready.connect
def send(**_):
    for _ in range(3):
        answer.delay()
"""


@pytest.mark.parametrize("options", [[], ["--max-tasks-per-child", "1"]], ids=["kept", "retired"])
def test_celery(tmp_path, options):
    write_program(tmp_path, APP)
    command = [*INSTRUMENT, sys.executable, "-m", "celery", "-A", "app", "worker", "-c2", *options]
    with Collector() as collector:
        environment = {**os.environ, **collector.environment}
        with subprocess.Popen(command, cwd=tmp_path, env=environment) as worker:
            try:
                eventually(lambda: len(list(tmp_path.glob("*.done"))) == 3, worker)
            finally:
                worker.terminate()

    assert worker.returncode == 0
    collector.assert_has(m=3)
