"""Finds the SDK's threads that export for a provider. The private names for that are all here."""

import threading
from collections.abc import Iterator
from typing import Any, NamedTuple


class ExportThread(NamedTuple):
    #: A batch processor or a periodic metric reader.
    owner: Any
    thread_field: str

    @property
    def thread(self) -> threading.Thread | None:
        """A forked child has a new one. A reader whose interval is infinite has none."""
        return getattr(self.owner, self.thread_field)  # type: ignore[no-any-return]

    @property
    def exporter(self) -> Any:
        return self.owner._exporter


def of(provider: object) -> Iterator[ExportThread]:
    processors = (
        *_members(provider, "_active_span_processor", "_span_processors"),
        *_members(provider, "_multi_log_record_processor", "_log_record_processors"),
    )
    for processor in processors:
        if hasattr(batches := getattr(processor, "_batch_processor", None), "_worker_thread"):
            yield ExportThread(batches, "_worker_thread")
    for reader in _members(provider, "_measurement_consumer", "_reader_storages"):
        if hasattr(reader, "_daemon_thread"):
            yield ExportThread(reader, "_daemon_thread")


def _members(provider: object, group: str, field: str) -> list[object]:
    return list(getattr(getattr(provider, group, None), field, ()))
