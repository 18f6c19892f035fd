"""Serves the dashboard under /jobs to staff, and everything else from Django."""

from collections.abc import Iterable
from typing import Any
from wsgiref.util import shift_path_info

from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.middleware import SessionMiddleware
from django.core.handlers.wsgi import WSGIRequest
from django.core.wsgi import get_wsgi_application
from django.db import close_old_connections

from dramatiq_qmon import Admin
from dramatiq_qmon.web import Visitor, create_wsgi_app


def authorize(environ: dict[str, Any]) -> Visitor | None:
    # Django does this before each request of its own.
    close_old_connections()
    request = WSGIRequest(dict(environ))
    SessionMiddleware(site).process_request(request)
    user = get_user(request)
    return Visitor(user.get_username(), may_repair=user.is_superuser) if user.is_staff else None


site = get_wsgi_application()
dashboard = create_wsgi_app(Admin(broker_url=settings.DRAMATIQ_BROKER["OPTIONS"]["url"]), authorize=authorize)


def application(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
    if environ["PATH_INFO"].split("/")[1:2] != ["jobs"]:
        return site(environ, start_response)
    shift_path_info(environ)
    return dashboard(environ, start_response)
