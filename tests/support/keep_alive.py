"""A scripted server that keeps its connections open, and can be slow to set each one up."""

import ssl
import time

from tests.support.server import ScriptedServer


class KeepAliveServer(ScriptedServer):
    """With `authority`, it speaks TLS under that authority's certificate for 127.0.0.1."""

    keeps_alive = True
    handshake_seconds = 0.0

    def __init__(self, authority=None):
        super().__init__()
        self._tls = authority and ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        if authority:
            authority.issue_cert("127.0.0.1").configure_cert(self._tls)
            self.url = self.url.replace("http:", "https:")

    def finish_request(self, request, address):
        if self._tls:
            time.sleep(self.handshake_seconds)
            request = self._tls.wrap_socket(request, server_side=True)
        with request:
            super().finish_request(request, address)
