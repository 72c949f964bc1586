"""From spans, in files or in ClickHouse, to figures. An instrumented program never imports this."""
