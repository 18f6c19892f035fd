"""Real Prometheus and Alertmanager servers on the shipped files, with only their addresses replaced."""

import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlencode

from .marks import required_programs
from .processes import ROOT, fetch, run
from .servers import Server, find_program

EXPORTER = ROOT / "exporter"


def tool(name, *arguments, **options):
    with required_programs():
        program = find_program(name, "prometheus" if name == "promtool" else "prometheus-alertmanager")
    return run(program, *arguments, **options)


class Webhook(ThreadingHTTPServer):
    """Stands for the pager and the ticket system."""

    def __init__(self):
        self.notifications = notifications = []

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                notifications.append(body | {"at": time.time(), "path": self.path})
                self.send_response(200)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__(("127.0.0.1", 0), Handler)
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        super().__exit__()

    def received(self, path="/page"):
        sent = (one for one in self.notifications if one["path"] == path)
        return [
            (one["status"], one["commonLabels"]["alertname"], one["commonLabels"].get("queue_name"))
            for one in sent
        ]


class WebServer(Server):
    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def ping(self):
        fetch(f"{self.url}/-/ready")


class Alertmanager(WebServer):
    program = package = "prometheus-alertmanager"

    def __init__(self, webhook):
        super().__init__()
        shipped = (EXPORTER / "alertmanager.yml").read_text()
        (self.folder / "config.yml").write_text(shipped.replace(":5001/", f":{webhook.server_port}/"))

    def command(self):
        address = [f"--web.listen-address=127.0.0.1:{self.port}", "--cluster.listen-address="]
        return [self.executable, "--config.file=config.yml", "--storage.path=data", *address]


class Prometheus(WebServer):
    program = package = "prometheus"

    def __init__(self, alertmanager, exporters):
        super().__init__()
        targets = ", ".join(json.dumps(exporter.url.removeprefix("http://")) for exporter in exporters)
        shipped = (EXPORTER / "prometheus.yml").read_text()
        assert all(name in shipped for name in ('"exporter:19191"', "alertmanager:9093"))
        config = shipped.replace('"exporter:19191"', targets).replace(
            "alertmanager:9093", f"127.0.0.1:{alertmanager.port}"
        )
        (self.folder / "config.yml").write_text(config)
        (self.folder / "alerts.yml").write_text((EXPORTER / "alerts.yml").read_text())

    def command(self):
        address = f"--web.listen-address=127.0.0.1:{self.port}"
        return [self.executable, "--config.file=config.yml", "--storage.tsdb.path=data", address]

    def api(self, path, **parameters):
        return json.loads(fetch(f"{self.url}/api/v1/{path}?{urlencode(parameters)}"))["data"]

    def query(self, expression):
        return [
            (one["metric"], float(one["value"][1])) for one in self.api("query", query=expression)["result"]
        ]
