"""The Collector's ClickHouse table as a source, aggregated in the server."""
