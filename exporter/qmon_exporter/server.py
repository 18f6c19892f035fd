"""The exporter's three pages."""

from contextlib import suppress
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from socketserver import TCPServer
from urllib.parse import urlsplit

from prometheus_client import CollectorRegistry, MetricsHandler

from dramatiq_qmon.cli.options import listening

_LANDING_PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta name="color-scheme" content="light dark">
<title>dramatiq-qmon exporter</title>
<body style="font: 1rem/1.6 system-ui, sans-serif; max-width: 36rem; margin: 3rem auto; padding: 0 1rem">
<h1>dramatiq-qmon exporter</h1>
<p>How long each queue's oldest job has waited, beside the threshold of its pool.</p>
<ul>
<li><a href="metrics">/metrics</a>: for Prometheus to scrape
<li><a href="healthz">/healthz</a>: 200 while this process serves, even if a source is down
</ul>
</html>
"""


class _Handler(MetricsHandler):
    #: A client that sends nothing does not keep its thread.
    timeout = 30

    def do_GET(self) -> None:
        path = urlsplit(self.path).path
        with suppress(ConnectionError):
            if path == "/metrics":
                super().do_GET()
            elif path == "/healthz":
                self._reply(HTTPStatus.OK, "text/plain", "ok\n")
            elif path == "/":
                self._reply(HTTPStatus.OK, "text/html", _LANDING_PAGE)
            else:
                self._reply(HTTPStatus.NOT_FOUND, "text/plain", "Not found. Try /metrics.\n")

    def _reply(self, status: HTTPStatus, content_type: str, body: str) -> None:
        self.send_response(status)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.end_headers()
        self.wfile.write(body.encode())


class Server(ThreadingHTTPServer):
    request_queue_size = 128

    def __init__(self, listen: str, registry: CollectorRegistry) -> None:
        self._host = listen.strip().rpartition(":")[0]
        with listening(listen) as (self.address_family, address):
            super().__init__(address, _Handler.factory(registry))

    @property
    def url(self) -> str:
        return f"http://{self._host}:{self.server_address[1]}"

    def server_bind(self) -> None:
        # The base class also looks the host's name up, which can hang.
        TCPServer.server_bind(self)
