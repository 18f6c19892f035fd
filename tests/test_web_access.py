"""Who is let in, and what a request from another site or a hostile job can do."""

import re
from html.parser import HTMLParser

import flask
import pytest
from fastapi import FastAPI
from starlette.testclient import TestClient
from werkzeug.middleware.dispatcher import DispatcherMiddleware

from dramatiq_qmon import Admin
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.web import Visitor, create_app, create_wsgi_app

from .support.history import ran

BEARER, READER = {"Authorization": "Bearer full"}, {"Authorization": "Bearer look"}
OWN_PAGE = {"Origin": "http://testserver"}


@pytest.fixture
def admin(repository):
    store(repository, ran("job", 5))
    return Admin(repository=repository)


@pytest.fixture
def client(admin):
    return TestClient(create_app(admin, token="full", read_token="look"))


def every_route(app):
    """Each API route and page, with some value for its parameters."""
    api = [(method.upper(), path) for path, methods in app.openapi()["paths"].items() for method in methods]
    pages = [
        ("GET", f"/{page}")
        for page in ("", "jobs", "jobs/job", "errors", "health", "api/openapi.json", "absent")
    ]
    forms = [("POST", "/repair/delete"), ("POST", "/repair/replay/confirm")]
    return [(method, re.sub(r"{\w+}", "job", path)) for method, path in (*api, *pages, *forms)]


def test_nothing_is_open_without_a_token_and_nothing_changes_with_the_read_only_one(client, admin):
    closed = TestClient(create_app(admin))
    for method, path in every_route(client.app):
        for headers in (
            {},
            {"Authorization": "Bearer "},
            {"Authorization": "Bearer ful"},
            {"Cookie": "qmon_session=9.x"},
        ):
            assert client.request(method, path, headers=headers | OWN_PAGE).status_code == 401, path
        assert closed.request(method, path, headers=BEARER).status_code == 403
        refused = client.request(method, path, headers=READER).status_code == 403
        assert refused == (method != "GET"), path
    assert client.get("/api/jobs?token=full").status_code == 401
    assert "Delete" not in client.get("/jobs/job", headers=READER).text
    assert client.delete("/api/jobs/job", headers=BEARER).json()["counts"] == {"deleted": 1}
    assert admin.actions()[0].who == "the web token from testclient"


def test_a_ready_link_or_the_form_starts_a_session_that_holds_no_token(client):
    assert client.get("/jobs?token=wrong").status_code == 401
    entered = client.get("/jobs?status=completed&token=full")
    assert (entered.status_code, str(entered.url)) == (200, "http://testserver/jobs?status=completed")
    cookie = entered.history[0].headers["set-cookie"]
    assert ("HttpOnly" in cookie, "SameSite=lax" in cookie, "full" in cookie) == (True, True, False)
    assert client.get("/api/jobs").status_code == 401

    assert client.post("/sign-out", headers=OWN_PAGE).status_code == 401
    form = {"token": "look", "next": "//elsewhere.example/jobs"}
    answer = client.post("/sign-in", data=form, headers=OWN_PAGE, follow_redirects=False)
    assert answer.headers["location"] == "/elsewhere.example/jobs"
    assert "read-only" in client.get("/").text


@pytest.mark.parametrize(
    "headers",
    [
        {},
        {"Origin": "http://elsewhere.example"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "same-site"} | OWN_PAGE,
    ],
)
def test_a_request_from_another_site_changes_nothing(client, admin, headers):
    client.get("/?token=full")
    mounted = TestClient(create_app(admin, authorize=lambda request: True))
    form = {"job": "job", "count": "1"}
    assert client.post("/repair/delete", data=form, headers=headers).status_code == 403
    assert mounted.post("/api/jobs/job/cancel", content="{}", headers=headers).status_code == 403
    assert client.get("/repair/delete?job=job&count=1").status_code == 405
    assert admin.actions() == []
    assert client.post("/repair/delete", data=form, headers=OWN_PAGE).url.path == "/actions/1"


def links_in(html):
    return re.findall(r'(?:href|src|action)="([^"?#][^"]*)"', html)


def test_it_mounts_under_any_prefix_in_an_asgi_application(admin):
    async def authorize(request):
        return {
            "ada": Visitor("ada"),
            "guest": Visitor("guest", may_repair=False),
            "anonymous": object(),
        }.get(request.headers.get("user"))

    host = FastAPI()
    host.mount("/ops/jobs", create_app(admin, authorize=authorize))
    client = TestClient(host)
    statuses = [
        client.get("/ops/jobs/", headers={"user": user}).status_code for user in ("ada", "anonymous", "")
    ]
    assert statuses == [200, 403, 403]
    for link in links_in(client.get("/ops/jobs/jobs/job", headers={"user": "guest"}).text):
        assert (link.startswith("/ops/jobs/"), client.get(link, headers={"user": "guest"}).status_code) == (
            True,
            200,
        )
    assert client.delete("/ops/jobs/api/jobs/job", headers={"user": "guest"}).status_code == 403
    assert client.delete("/ops/jobs/api/jobs/job", headers={"user": "ada"}).status_code == 200
    assert admin.actions()[0].who == "ada"


def test_it_mounts_in_a_wsgi_application_with_that_applications_sessions(admin):
    host = flask.Flask(__name__)
    host.secret_key = "for this test"
    host.get("/login")(lambda: flask.session.update(user="ada") or "ok")

    def authorize(environ):
        with host.request_context(environ):
            return "user" in flask.session and Visitor(flask.session["user"])

    host.wsgi_app = DispatcherMiddleware(
        host.wsgi_app, {"/jobs": create_wsgi_app(admin, authorize=authorize)}
    )
    client = host.test_client()
    assert client.get("/jobs/").status_code == 403
    client.get("/login")
    assert client.get("/jobs").location == "/jobs/"
    for link in links_in(client.get("/jobs/jobs").text):
        status = client.get(link, buffered=True).status_code
        assert (link.startswith("/jobs/"), status in (200, 405)) == (True, True), link
    assert client.post("/jobs/api/delete", json={"job_ids": ["job"]}).json["counts"] == {"deleted": 1}


def test_text_from_jobs_stays_text_on_every_page(client, repository):
    hostile = "`<img src=x onerror=alert(1)>\"'/?#%&{{7*7}}\u202e"
    names = dict.fromkeys(["actor_name", "queue_name", "display_name", "tags", "batch_id", "host"], hostile)
    store(
        repository,
        ran(hostile, 5, error=(hostile,) * 3, arguments='{"args":["<img src=x>"],"kwargs":{}}', **names),
    )
    client.get("/?token=full")
    waiting, seen, elements = ["/", "/errors", "/batches"], set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            elements.append((tag, dict(attributes)))
            if tag == "a" and (link := dict(attributes).get("href", "")).startswith("/"):
                waiting.append(link)

    while waiting:
        if (link := waiting.pop()) not in seen:
            seen.add(link)
            page = client.get(link)
            assert (page.status_code, "\u202e" in page.text) == (200, False), link
            assert (
                "default-src 'none'; script-src 'self'; style-src 'self'"
                in page.headers["content-security-policy"]
            )
            Reader().feed(page.text)
    assert {link.split("/")[1] for link in seen if "%3Cimg" in link.partition("?")[0]} == {
        "jobs",
        "queues",
        "actors",
        "hosts",
    }
    assert {found["src"] for _, found in elements if "src" in found} == {
        f"/static/{name}" for name in ("icon.svg", "theme.js", "page.js")
    }
    assert not [name for _, found in elements for name in found if name.startswith("on") or name == "style"]
