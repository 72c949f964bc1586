"""What the drivers of WebSockets share. Each has one response on a socket of its own."""

import asyncio

#: A server that waits at a gate does not answer a close.
SOCKET_OPTIONS = {"close_timeout": 0.05}
SOCKETS_LACK = frozenset({"http", "retries", "timeout", "visible_http", "untimed_span"})


class Refused(Exception):
    """What a program raises at an error that does not say which request it answers."""


class Events:
    """Reads a connection as a program does: up to the last event of the response.

    It closes the connection on the way out, as the `with` around a program's loop does.
    """

    def __init__(self, connection, is_last):
        self._connection, self._is_last, self.close = connection, is_last, connection.close

    def __iter__(self):
        try:
            for event in self._connection:
                yield event
                if self._is_last(event):
                    return
        except Refused:
            self.close()
            raise

    async def __aiter__(self):
        try:
            async for event in self._connection:
                yield event
                if self._is_last(event):
                    return
        except (asyncio.CancelledError, Refused):
            await self.close()
            raise
