"""How the receiver turns a request down."""

from http import HTTPStatus


class Refusal(Exception):
    """Its message names the cause, for the sender's log and for the terminal."""

    def __init__(self, message: str, status: HTTPStatus = HTTPStatus.BAD_REQUEST) -> None:
        super().__init__(message)
        self.status = status
