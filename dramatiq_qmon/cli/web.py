"""`qmon web`"""

import logging
import signal
import socket
from contextlib import suppress
from typing import Annotated

import typer

from ..settings import Settings
from .options import administering, listening, with_settings
from .repairing import App


@with_settings
def web(
    settings: Settings,
    listen: Annotated[
        str, typer.Option(metavar="HOST:PORT", help="Where to serve. Port 0 takes a free one.")
    ] = "127.0.0.1:19192",
    app: App = None,
) -> None:
    """Serve the dashboard and the REST API.

    Access needs QMON_WEB_TOKEN, or else the token in the link that this prints.

    Example: qmon web --broker redis://localhost:6379/0
    """
    from ..web.serving import prepare

    # It logs many lines for each failed connection, and the pages say it once.
    logging.getLogger("pika").setLevel(logging.CRITICAL)
    # So that it exits in the ordinary way, and repairs can end between two steps.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    settings.open_inspector()
    with administering(settings, app) as admin, open_listener(listen) as listener:
        service = prepare(admin, listener)
        for purpose, link in service.links:
            print(f"{purpose}: {link}", flush=True)
        with suppress(KeyboardInterrupt):
            service.server.run([listener])


def open_listener(address: str) -> socket.socket:
    with listening(address) as (family, place):
        listener = socket.create_server(place, family=family)
    # Connections inherit it. Otherwise each answer would wait 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
