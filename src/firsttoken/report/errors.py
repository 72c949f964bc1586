"""How a report refuses."""


class ReportError(Exception):
    """Its message is one sentence or two: the cause, and what to do."""
