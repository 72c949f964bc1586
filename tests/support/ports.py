"""Ports for servers that run as programs of their own, and so cannot be handed a socket."""

import socket
import sys

_held = []


def free_port():
    """A port that no other test is given, before its server starts or after it has ended.

    Tests run side by side. A port that was only looked at could go to another test's server, which
    would then get this test's requests. Linux lets a server listen on a port that is held so.
    """
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    port = holder.getsockname()[1]
    if sys.platform == "linux":
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
        _held.append(holder)
    else:
        holder.close()
    return port
