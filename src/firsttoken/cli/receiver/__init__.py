"""The OTLP receiver behind `firsttoken capture`."""
