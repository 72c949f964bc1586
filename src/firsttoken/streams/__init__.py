"""The ways in which output reaches a program, with one watcher for each."""
