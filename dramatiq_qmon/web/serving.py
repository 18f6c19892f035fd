"""Serves the application by itself."""

import secrets
import socket
from dataclasses import dataclass

import uvicorn

from ..admin import Admin
from .app import create_app

_EXIT_SECONDS = 3


@dataclass(frozen=True)
class Service:
    server: uvicorn.Server
    #: Each with what it is for. A token that the user set is left out, since the output may be logged.
    links: list[tuple[str, str]]


def prepare(admin: Admin, listener: socket.socket) -> Service:
    """The caller runs it: `service.server.run([listener])`."""
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    url = f"http://{f'[{host}]' if ':' in host else host}:{port}/"
    token: str | None = admin.settings.web_token
    read_token: str | None = admin.settings.web_read_token
    links = [("Dashboard", url)]
    if not token:
        token = secrets.token_urlsafe(24)
        links = [("Dashboard", f"{url}?token={token}")]
        if not read_token:
            read_token = secrets.token_urlsafe(24)
            links.append(("Read-only", f"{url}?token={read_token}"))
    config = uvicorn.Config(
        create_app(admin, token=token, read_token=read_token),
        log_level="warning",
        # A ready link holds its token.
        access_log=False,
        server_header=False,
        ws="none",
        timeout_graceful_shutdown=_EXIT_SECONDS,
    )
    return Service(uvicorn.Server(config), links)
