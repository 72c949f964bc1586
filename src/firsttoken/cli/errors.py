"""How a command refuses."""


class CommandError(Exception):
    """Its message is shown as it is: it names the cause, and says what to do."""

    def __init__(self, message: str, exit_code: int = 2) -> None:
        super().__init__(message)
        self.exit_code = exit_code
