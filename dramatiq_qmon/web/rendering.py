"""Templates, and the few things that they can call. Whatever they print is escaped."""

from datetime import datetime
from functools import partial
from typing import Any
from urllib.parse import quote, urlencode

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response

from ..durations import format_duration
from ..operations.reports.story import call_of, remarks
from ..text import counted, format_rate, format_share, format_size, printable
from . import charts
from .access import root_of

UNKNOWN = "\N{EN DASH}"


def render(request: Request, template: str, status: int = 200, /, **context: Any) -> Response:
    html = _environment.get_template(f"{template}.html").render(
        url=partial(address, request),
        query=request.query_params,
        visitor=request.state.visitor,
        may_repair=bool(request.state.visitor and request.state.visitor.may_repair),
        has_sessions=request.state.has_sessions,
        **context,
    )
    return HTMLResponse(html, status)


def address(request: Request, page: str, name: object = None, /, **query: Any) -> str:
    """Of one of our pages. Parameters that are empty are left out."""
    path = f"{root_of(request)}/{page}" + ("" if name is None else f"/{quote(str(name), safe='')}")
    given = {key: "true" if value is True else value for key, value in query.items() if value}
    return f"{path}?{urlencode(given, doseq=True)}" if given else path


def _finalize(value: object) -> object:
    if value is None:
        return UNKNOWN
    if type(value) is str and not value.isprintable():
        return "\n".join(map(printable, value.expandtabs().split("\n")))
    return value


def _time(moment: datetime | None, style: str = "") -> Markup | None:
    """The script shows it in the reader's own zone."""
    if moment is None:
        return None
    written = f"{moment:%H:%M}" if style == "axis" else f"{moment:%Y-%m-%d %H:%M:%S} UTC"
    return Markup('<time datetime="{}" data-style="{}">{}</time>').format(
        moment.isoformat(timespec="milliseconds"), style, written
    )


def _with_code(sentence: str) -> Markup:
    """Our sentences put commands between backticks."""
    parts = printable(sentence).split("`")
    return Markup("").join(
        Markup("<code>{}</code>").format(part) if n % 2 else part for n, part in enumerate(parts)
    )


def _or_none(function: Any) -> Any:
    return lambda value, *rest: None if value is None else function(value, *rest)


_environment = Environment(
    loader=PackageLoader(__package__ or ""),
    autoescape=True,
    undefined=StrictUndefined,
    finalize=_finalize,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_environment.globals |= {"charts": charts, "remarks": remarks, "call_of": call_of}
_environment.filters |= {
    "time": _time,
    "with_code": _with_code,
    "seconds": _or_none(format_duration),
    "ms": _or_none(lambda milliseconds: format_duration(milliseconds / 1000)),
    "number": _or_none("{:,}".format),
    "size": _or_none(format_size),
    "share": format_share,
    "rate": format_rate,
    "counted": counted,
    "quoted": partial(quote, safe=""),
    "instant": _or_none(datetime.fromisoformat),
}
