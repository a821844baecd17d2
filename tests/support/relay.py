"""A TCP relay on loopback that stalls one connection part-way, as a slow scanner would."""

import socket
import threading
from contextlib import suppress


class Relay:
    def __init__(self, target_port, stall_after):
        self._server = socket.create_server(("127.0.0.1", 0))
        self.port, self.is_stalled = self._server.getsockname()[1], False
        self._target, self._budget = target_port, stall_after
        self._resumed, self._ends = threading.Event(), []

    def __enter__(self):
        threading.Thread(target=self._serve, daemon=True).start()
        return self

    def __exit__(self, *_):
        self.cut()
        for end in (self._server, *self._ends):
            end.close()

    def resume(self):
        self._resumed.set()

    def cut(self):
        for end in self._ends:
            with suppress(OSError):
                end.shutdown(socket.SHUT_RDWR)
        self.resume()

    def _serve(self):
        self._ends = [self._server.accept()[0], socket.create_connection(("127.0.0.1", self._target))]
        threading.Thread(target=self._pump, args=self._ends[::-1], daemon=True).start()
        self._pump(*self._ends)

    def _pump(self, source, sink):
        passed = 0
        with suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
                if (passed := passed + len(data)) > self._budget:
                    self.is_stalled = True
                    self._resumed.wait()
        self.cut()
