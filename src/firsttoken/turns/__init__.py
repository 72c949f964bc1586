"""A user's request, timed until the first word of the answer leaves the process."""
