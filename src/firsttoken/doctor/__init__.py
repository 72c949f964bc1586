"""What `firsttoken doctor` checks. An instrumented program never imports this."""
