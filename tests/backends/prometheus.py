"""Prometheus, started from the shipped configuration with only its ports and pace changed."""

import contextlib
from urllib.parse import urlencode

from tests.backends.programs import MONITORING, eventually, fetch, fetch_json, program, running
from tests.support.ports import free_port


def copy_with(name, folder, replacements):
    text = (MONITORING / name).read_text()
    for old, new in replacements.items():
        assert old in text
        text = text.replace(old, new)
    (folder / name).write_text(text)


def scraped_on(port):
    """The variables that the manual gives for a service that Prometheus scrapes."""
    return {
        "OTEL_TRACES_EXPORTER": "none",
        "OTEL_METRICS_EXPORTER": "prometheus",
        "OTEL_EXPORTER_PROMETHEUS_HOST": "127.0.0.1",
        "OTEL_EXPORTER_PROMETHEUS_PORT": str(port),
    }


class Prometheus:
    def __init__(self, url):
        self.url = url

    def api(self, path, parameters=()):
        return fetch_json(f"{self.url}/api/v1/{path}?{urlencode(parameters)}")["data"]

    def values(self, query):
        return [float(each["value"][1]) for each in self.api("query", {"query": query})["result"]]


@contextlib.contextmanager
def scraping(folder, service_port, alertmanager_port=None, pace="1s", rule_changes=None):
    alertmanagers = f'["127.0.0.1:{alertmanager_port}"]' if alertmanager_port else "[]"
    changes = {"15s": pace, "localhost:9464": f"127.0.0.1:{service_port}"}
    copy_with("prometheus.yml", folder, {**changes, '["localhost:9093"]': alertmanagers})
    copy_with("rules.yml", folder, rule_changes or {})
    address = f"127.0.0.1:{free_port()}"
    command = [program("prometheus", "prometheus"), "--config.file=prometheus.yml"]
    command += [f"--web.listen-address={address}", f"--storage.tsdb.path={folder / 'data'}"]
    with running(command, folder / "prometheus.log") as process:
        eventually(lambda: fetch(f"http://{address}/-/ready"), process)
        yield Prometheus(f"http://{address}")
