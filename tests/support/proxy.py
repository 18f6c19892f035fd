"""A TCP relay to one of the tests' own servers, whose connections a test can cut or freeze."""

import itertools
import select
import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    def __init__(self, url):
        self._target = urlsplit(url).port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = url.replace(f":{self._target}/", f":{self._listener.getsockname()[1]}/")
        self._sockets = set()
        #: How many more replies to COMMIT to lose, with their connections. Two in three get through.
        self.replies_to_lose = 0
        self._commits = itertools.count()
        self._open = True
        self._flowing = threading.Event()
        self._flowing.set()
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """End every connection, and new ones too until `restore`."""
        self._open = False
        for connection in list(self._sockets):
            with suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def freeze(self):
        self._flowing.clear()

    def restore(self):
        self._open = True
        self._flowing.set()

    def close(self):
        self.cut()
        self._flowing.set()
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._relay, args=[self._listener.accept()[0]], daemon=True).start()

    def _relay(self, client):
        with client, suppress(OSError), socket.create_connection(("127.0.0.1", self._target)) as server:
            other = {client: server, server: client}
            self._sockets.update(other)
            try:
                for end in other:
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while self._open:
                    for source in select.select(list(other), [], [])[0]:
                        data = source.recv(65536)
                        self._flowing.wait()
                        if not data or not self._open:
                            return
                        other[source].sendall(data)
                        if (
                            source is client
                            and self.replies_to_lose
                            and _is_commit(data)
                            and next(self._commits) % 3 == 0
                        ):
                            self.replies_to_lose -= 1
                            server.recv(65536)
                            return
            finally:
                self._sockets.difference_update(other)


def _is_commit(data):
    return data.rstrip(b"\0").endswith(b"COMMIT")
