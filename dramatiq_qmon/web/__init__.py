"""The dashboard and the REST API, as an application that can be served alone or mounted under any prefix."""

from ..errors import MissingExtra

try:
    from .access import Visitor
    from .app import create_app, create_wsgi_app
except ModuleNotFoundError:
    raise MissingExtra("The web dashboard", "web") from None

__all__ = ["Visitor", "create_app", "create_wsgi_app"]
