"""What the benchmarks that put load on a real server share."""

import os
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

# A wrk script that sends the given requests in turn.
REPLAY = """
local requests, turn = {{{}}}, 0
function request() turn = turn % #requests + 1; return requests[turn] end
"""


def start(stack, command, port=None):
    process = subprocess.Popen(list(map(str, command)), start_new_session=True)
    stack.callback(process.wait)
    stack.callback(os.killpg, process.pid, 15)  # its own group, so that fcgiwrap's children end too
    while port and process.poll() is None:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.1)


@contextmanager
def counting_relay(port, both_ways=False):
    """Yields a port that leads to `port`, and a list of the sizes of what the server sends, or that both sides do."""
    counted = []

    def relay(source, sink, sizes):
        with suppress(OSError):
            while data := source.recv(2**16):
                sizes.append(len(data))
                sink.sendall(data)
            sink.shutdown(socket.SHUT_WR)

    def accept(listener):
        with suppress(OSError):
            while True:
                client, server = listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                threading.Thread(target=relay, args=(client, server, counted if both_ways else []), daemon=True).start()
                threading.Thread(target=relay, args=(server, client, counted), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, args=(listener,), daemon=True).start()
        yield listener.getsockname()[1], counted
