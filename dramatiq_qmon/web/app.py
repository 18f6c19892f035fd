"""Puts the application together."""

import os
from collections.abc import Callable, Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from a2wsgi import ASGIMiddleware
from fastapi import FastAPI, Request
from starlette.staticfiles import StaticFiles

from ..admin import Admin
from ..errors import SettingsError
from . import api_repairs, api_reports, page_repairs, pages
from .access import HostAccess, TokenAccess, as_visitor
from .gate import Gate
from .problems import EXPLAINED, explain

_VISITOR = "dramatiq_qmon.visitor"


def create_app(
    admin: Admin | None = None,
    *,
    authorize: Callable[[Request], Any] | None = None,
    token: str | None = None,
    read_token: str | None = None,
) -> FastAPI:
    """An ASGI application. With neither `authorize` nor a token, it refuses everyone.

    Parameters:
      admin: Such as `monitor.admin`. Defaults to one made from the `QMON_*` variables and `qmon.toml`.
      authorize: Takes each Starlette request, and may be async. `True` or a `Visitor` lets it in.
      token: In place of `authorize`: lets its bearer look and repair.
      read_token: Lets its bearer only look.
    """
    if authorize is not None and (token or read_token):
        raise SettingsError("give `authorize` or tokens, not both")
    app = FastAPI(
        title="dramatiq-qmon",
        version=version("dramatiq-qmon"),
        openapi_url="/api/openapi.json",
        # Their pages load scripts from a CDN.
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
    )
    app.state.admin = admin or Admin()
    for module in api_reports, api_repairs, pages, page_repairs:
        app.include_router(module.router)
    app.mount("/static", StaticFiles(directory=Path(__file__).with_name("static")))
    for kind in EXPLAINED:
        app.add_exception_handler(kind, explain)
    app.add_middleware(Gate, TokenAccess(token, read_token) if token or read_token else HostAccess(authorize))
    return app


def create_wsgi_app(
    admin: Admin | None = None,
    *,
    authorize: Callable[[dict[str, Any]], Any] | None = None,
    token: str | None = None,
    read_token: str | None = None,
) -> Callable[[dict[str, Any], Any], Iterable[bytes]]:
    """The same for WSGI. Here `authorize` takes the WSGI environment, on the request's own thread."""

    def recall(request: Request) -> Any:
        return request.scope["wsgi_environ"][_VISITOR]

    app: Any = create_app(admin, authorize=recall if authorize else None, token=token, read_token=read_token)
    # Each has a thread, which a preloading server's fork would leave behind.
    bridge = cache(lambda pid: ASGIMiddleware(app))

    def serve(environ: Any, start_response: Any) -> Iterable[bytes]:
        environ[_VISITOR] = as_visitor(authorize(environ)) if authorize else None
        return bridge(os.getpid())(environ, start_response)

    return serve
