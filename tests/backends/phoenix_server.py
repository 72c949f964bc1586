"""`phoenix serve`, with gRPC on loopback: Phoenix has no setting for that listener's address."""

import sys

import grpc
from phoenix.server.main import main

make_server = grpc.aio.server


def loopback_server(*args, **kwargs):
    server = make_server(*args, **kwargs)
    add_port = server.add_insecure_port
    server.add_insecure_port = lambda address: add_port(f"127.0.0.1:{address.rpartition(':')[2]}")
    return server


if __name__ == "__main__":
    grpc.aio.server = loopback_server
    sys.argv[1:] = ["serve"]
    main()
