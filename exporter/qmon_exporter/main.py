"""The entry point of `qmon-exporter`."""

import logging
import signal
import threading
from contextlib import suppress
from typing import Annotated, NoReturn

import typer
from prometheus_client import CollectorRegistry

from dramatiq_qmon.cli.options import run_app, with_settings
from dramatiq_qmon.settings import Settings

from .chores import Chores
from .collector import QueueCollector
from .reader import Reader
from .server import Server

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
@with_settings
def serve(
    settings: Settings,
    listen: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where to serve.")] = "127.0.0.1:19191",
) -> None:
    """Publish each queue's age, its threshold and the totals of attempts on /metrics.

    Example: qmon-exporter --database postgresql://qmon@localhost/app --broker redis://localhost:6379/0
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    for name in "qmon_exporter", "dramatiq_qmon":
        logging.getLogger(name).setLevel(logging.INFO)
    # It logs many lines for each failed connection, and the reader says it once.
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    registry = CollectorRegistry()
    reader = Reader(settings)
    chores = Chores(settings, reader)
    registry.register(QueueCollector(reader))
    with Server(listen, registry) as server, suppress(KeyboardInterrupt):
        logging.getLogger("qmon_exporter").info("Serving %s/metrics", server.url)
        for duty in reader.keep_looking, chores.run:
            threading.Thread(target=duty, daemon=True).start()
        server.serve_forever()


def main() -> NoReturn:
    run_app(app, "qmon-exporter")
