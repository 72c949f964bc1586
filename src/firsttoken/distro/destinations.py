"""Where the SDK's providers export to, as far as their private fields tell.

A program often exports by the same `OTEL_*` variables as we do. If both sent our telemetry there,
each stream would count twice.
"""

#: An exporter's class, and its address if it has one.
Destination = tuple[type, object]


def of_span_processor(processor: object) -> set[Destination]:
    exporters = (
        getattr(each, "span_exporter", None) for each in getattr(processor, "_span_processors", ())
    )
    return {_destination(exporter) for exporter in exporters if exporter is not None}


def of_meter_provider(provider: object) -> set[Destination]:
    readers = getattr(getattr(provider, "_measurement_consumer", None), "_reader_storages", {})
    return {_destination(getattr(reader, "_exporter", reader)) for reader in list(readers)}


def _destination(exporter: object) -> Destination:
    endpoint = getattr(exporter, "_endpoint", None)
    if not isinstance(endpoint, str):
        return type(exporter), None
    # The address alone says it: some tools export through a subclass of the SDK's exporter.
    return object, endpoint.replace("//localhost:", "//127.0.0.1:")
