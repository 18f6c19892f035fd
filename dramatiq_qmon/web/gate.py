"""Every request passes here first, so no route can forget its checks."""

from urllib.parse import parse_qsl, quote, urlencode

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from .access import HostAccess, TokenAccess, is_cross_site, root_of
from .problems import explain, is_api, path_of, problem
from .rendering import render

LARGEST_BODY = 2 * 2**20
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
#: They change nothing, and are posts only because a selection can be too long for an address.
_READING_POSTS = ("/export", "/export/confirm")


class Gate:
    def __init__(self, app: ASGIApp, access: HostAccess | TokenAccess) -> None:
        self._app, self._access = app, access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        received = 0

        async def receive_bounded() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > LARGEST_BODY:
                raise HTTPException(413, f"a request may be {LARGEST_BODY // 2**20} MB at most")
            return message

        async def send_guarded(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                if path_of(request).startswith("/static/"):
                    headers["Cache-Control"] = "no-cache"
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        request = Request(scope, receive_bounded)
        request.state.visitor, request.state.has_sessions = None, isinstance(self._access, TokenAccess)
        try:
            answer = await self._intercept(request)
        except HTTPException as error:
            answer = explain(request, error)
        return await (answer or self._app)(scope, receive_bounded, send_guarded)

    async def _intercept(self, request: Request) -> Response | None:
        access, path, changes = self._access, path_of(request), request.method not in ("GET", "HEAD")
        if path.startswith("/static/"):
            return None
        if request.scope["path"] == root_of(request):
            return RedirectResponse(
                f"{root_of(request)}/" + f"?{request.url.query}" * bool(request.url.query)
            )
        if (
            isinstance(access, TokenAccess)
            and not is_api(request)
            and (answer := await _sessions(access, request))
        ):
            return answer
        visitor = request.state.visitor = await access.admit(
            request, by_cookie=not is_api(request) or path == "/api/openapi.json"
        )
        if visitor is None and isinstance(access, HostAccess):
            return problem(request, 403, access.refusal)
        if visitor is None:
            answer = (
                problem(request, 401, access.refusal)
                if is_api(request)
                else _sign_in_page(request, wrong=False)
            )
            answer.headers["WWW-Authenticate"] = "Bearer"
            return answer
        if changes and is_cross_site(request):
            return problem(
                request, 403, "this request did not come from these pages; an API call must be JSON"
            )
        if changes and not visitor.may_repair and path not in _READING_POSTS:
            return problem(request, 403, "your access is read-only")
        return None


async def _sessions(access: TokenAccess, request: Request) -> Response | None:
    """Signing in, by a ready link or by the form, and signing out."""
    path, query = path_of(request), request.query_params
    if request.method == "GET" and "token" in query:
        rest = urlencode([(name, value) for name, value in query.multi_items() if name != "token"])
        token, target = query["token"], quote(path) + f"?{rest}" * bool(rest)
    elif request.method == "POST" and path in ("/sign-in", "/sign-out") and not is_cross_site(request):
        form = dict(parse_qsl((await request.body()).decode(errors="replace")))
        token, target = form.get("token", ""), form.get("next", "/")
    else:
        return None
    # Only a path of our own, so that the form cannot send anyone to another site.
    answer = RedirectResponse(root_of(request) + "/" + target.lstrip("/\\"), 303)
    if path == "/sign-out":
        access.sign_out(request, answer)
    elif not access.sign_in(request, answer, token):
        return _sign_in_page(request, wrong=True, target=target)
    return answer


def _sign_in_page(request: Request, *, wrong: bool, target: str | None = None) -> Response:
    here = (
        quote(path_of(request)) + f"?{request.url.query}" * bool(request.url.query)
        if request.method == "GET"
        else "/"
    )
    return render(request, "sign_in", 401, wrong=wrong, target=target or here)
