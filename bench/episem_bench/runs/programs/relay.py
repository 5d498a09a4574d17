"""The server that a program starts. It only carries bytes to and from the run, which has the world.

So it starts at once, every copy of it shows the same world, and it holds nothing about the task.
It is run as a script, with the standard library alone.
"""

import os
import socket
import sys
from contextlib import suppress
from threading import Thread

CHUNK = 2**16


def relay(address: str) -> None:
    run = socket.socket(socket.AF_UNIX)
    try:
        run.connect(address)
    except OSError as error:
        sys.exit(f"The rollout that this server belongs to has ended: {error}")
    Thread(target=_send, args=[run], daemon=True).start()
    with suppress(ConnectionError):
        while received := run.recv(CHUNK):
            sys.stdout.buffer.write(received)
            sys.stdout.buffer.flush()


def _send(run: socket.socket) -> None:
    with suppress(OSError):
        while written := os.read(sys.stdin.fileno(), CHUNK):
            run.sendall(written)
        run.shutdown(socket.SHUT_WR)


if __name__ == "__main__":
    relay(sys.argv[1])
