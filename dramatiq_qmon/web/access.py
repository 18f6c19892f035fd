"""Who may look and who may repair. Without a token or the host's own function, nobody may."""

import hmac
import inspect
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response

from ..errors import SettingsError

SESSION_SECONDS = 7 * 86400


@dataclass(frozen=True)
class Visitor:
    """What an `authorize` function returns for someone who is let in. `name` goes into the action log."""

    name: str
    may_repair: bool = True


def as_visitor(answer: object) -> Visitor | None:
    """Nothing but `True` and a `Visitor` lets in: a framework's anonymous user is a true value too."""
    return Visitor("a web user") if answer is True else answer if isinstance(answer, Visitor) else None


class HostAccess:
    def __init__(self, authorize: Callable[[Request], Any] | None) -> None:
        self._authorize = authorize
        self.refusal = (
            "you may not see this"
            if authorize
            else "nobody is let in, since this app was made without `authorize` or a token"
        )

    async def admit(self, request: Request, *, by_cookie: bool) -> Visitor | None:
        if self._authorize is None:
            return None
        answer = await run_in_threadpool(self._authorize, request)
        return as_visitor(await answer if inspect.isawaitable(answer) else answer)


class TokenAccess:
    """A session is a signature by its token, so changing a token ends its sessions and a restart does not."""

    refusal = "send the token as `Authorization: Bearer TOKEN`"

    def __init__(self, token: str | None, read_token: str | None) -> None:
        if token == read_token:
            raise SettingsError("web_token and web_read_token must differ")
        offered = (
            (token, Visitor("the web token")),
            (read_token, Visitor("the read-only token", may_repair=False)),
        )
        self._visitors = {token.encode(): visitor for token, visitor in offered if token}

    async def admit(self, request: Request, *, by_cookie: bool) -> Visitor | None:
        scheme, _, offered = request.headers.get("authorization", "").partition(" ")
        session = request.cookies.get(_cookie_name(request), "")
        expires = session.partition(".")[0]
        for token, visitor in self._visitors.items():
            if scheme.lower() == "bearer" and hmac.compare_digest(token, offered.strip().encode("latin-1")):
                return _at(visitor, request)
            if (
                by_cookie
                and hmac.compare_digest(_sign(token, expires), session.encode())
                and int(expires) > time.time()
            ):
                return _at(visitor, request)
        return None

    def sign_in(self, request: Request, response: Response, offered: str) -> bool:
        token = next(
            (one for one in self._visitors if hmac.compare_digest(one, offered.strip().encode())), None
        )
        if token is not None:
            session = _sign(token, str(int(time.time()) + SESSION_SECONDS)).decode()
            # Lax, so that a link from a chat or an alert opens signed in.
            response.set_cookie(
                _cookie_name(request),
                session,
                SESSION_SECONDS,
                path=root_of(request) or "/",
                secure=request.url.scheme == "https",
                httponly=True,
                samesite="lax",
            )
        return token is not None

    def sign_out(self, request: Request, response: Response) -> None:
        response.delete_cookie(_cookie_name(request), path=root_of(request) or "/")


def root_of(request: Request) -> str:
    """The prefix that the app is mounted under."""
    return str(request.scope.get("root_path", "")).rstrip("/")


def is_cross_site(request: Request) -> bool:
    """Browsers say where a request comes from. One that does not say must be one that no form can send."""
    headers = request.headers
    if site := headers.get("sec-fetch-site"):
        return site != "same-origin"
    if origin := headers.get("origin"):
        return origin.partition("://")[2] != headers.get("host")
    is_json = headers.get("content-type", "").startswith("application/json")
    return not (
        is_json or request.method != "POST" or headers.get("authorization", "").lower().startswith("bearer ")
    )


def _at(visitor: Visitor, request: Request) -> Visitor:
    return (
        Visitor(f"{visitor.name} from {request.client.host}", visitor.may_repair)
        if request.client
        else visitor
    )


def _sign(token: bytes, expires: str) -> bytes:
    return f"{expires}.{hmac.new(token, f'session {expires}'.encode(), 'sha256').hexdigest()}".encode()


def _cookie_name(request: Request) -> str:
    """Cookies ignore ports, and two dashboards may be forwarded to one localhost."""
    port = request.headers.get("host", "").rpartition(":")[2]
    return f"qmon_session_{port}" if port.isascii() and port.isdecimal() else "qmon_session"
