"""Names the code behind a turn's wait, by sampling the work that is done for it."""
