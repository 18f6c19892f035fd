"""The pages that show things. Each reads `Admin`, and hands what it got to its template."""

from itertools import groupby
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request
from starlette.responses import RedirectResponse, Response

from ..admin import Admin
from ..errors import InvalidInput, suggest
from ..operations.ages import Snapshot
from ..operations.reports.filters import FILTERS
from ..operations.reports.finding import SORTS
from ..operations.reports.queues import describe_queue, find_queue
from ..operations.reports.suggestions import suggest_names
from .inputs import AnAdmin
from .rendering import address, render

#: Readers who refresh together share a snapshot.
_REUSE_SECONDS = 1
_MOST_EXPLAINED = 5
_ACTIONS = 20

router = APIRouter(include_in_schema=False)


def filters_in(request: Request) -> dict[str, Any]:
    """A form sends its empty fields too."""
    filters: dict[str, Any] = {}
    for name, definition in FILTERS.items():
        if values := [value for value in request.query_params.getlist(name) if value.strip()]:
            takes = definition.metadata["takes"]
            filters[name] = (
                values[0] != "false" if takes is bool else values[0] if takes == str | None else values
            )
    return filters


@router.get("/")
def overview(request: Request, admin: AnAdmin, since: str = "1h", until: str | None = None) -> Response:
    snapshot = admin.snapshot(reuse_seconds=_REUSE_SECONDS)
    queues = sorted(
        map(describe_queue, snapshot.queues),
        key=lambda q: (q.threshold_seconds, q.pool, q.verdict == "healthy"),
    )
    context: dict[str, Any] = {"reasons": {}, "stats": None}
    if admin.has_reports and not snapshot.sources["database"]:
        late = [queue.queue_name for queue in queues if queue.verdict == "late"][:_MOST_EXPLAINED]
        context = _figures(admin, "queue", since, until) | {
            "reasons": {name: admin.why(name, snapshot=snapshot) for name in late},
            "errors": admin.errors(since=since, until=until, limit=5, latest_first=True),
        }
    pools = [(pool, list(its)) for pool, its in groupby(queues, lambda queue: queue.pool)]
    return render(request, "overview", queues=queues, pools=pools, troubles=_troubles(snapshot), **context)


@router.get("/jobs")
def jobs(
    request: Request,
    admin: AnAdmin,
    sort: str = "time",
    reverse: bool = False,
    cursor: str | None = None,
    thorough: bool = False,
) -> Response:
    filters, page, mistake = filters_in(request), None, None
    try:
        for name in request.query_params.keys() - {*FILTERS, "sort", "reverse", "cursor", "thorough"}:
            raise InvalidInput(name, f"there is no such filter; {suggest(name, FILTERS)}")
        page = admin.jobs(sort=sort, reverse=reverse, cursor=cursor, thorough=thorough, **filters)
    except InvalidInput as error:
        mistake = error
    names = suggest_names(admin.repository, admin.settings)
    for kind, field in ("exception", "exception_class"), ("display_name", "display_name"), ("host", "host"):
        shown = (getattr(attempt, field) for attempt in (page.attempts if page else ()))
        names[kind] = sorted({*names.get(kind, ()), *filter(None, shown)})
    names["tag"] = sorted({tag for attempt in (page.attempts if page else ()) for tag in attempt.tags})
    order = {"sort": sort if sort != "time" else None, "reverse": reverse, "thorough": thorough}
    context = {"filters": filters, "order": order, "names": names, "sorts": SORTS, "definitions": FILTERS}
    return render(request, "jobs", 422 if mistake else 200, page=page, mistake=mistake, **context)


@router.get("/jobs/{job_id:path}")
def job(request: Request, admin: AnAdmin, job_id: str) -> Response:
    story = admin.job(job_id)
    if story.job_id != job_id:
        return RedirectResponse(address(request, "jobs", story.job_id), 303)
    return render(request, "job", story=story)


@router.get("/queues/{name:path}")
def queue(
    request: Request, admin: AnAdmin, name: str, since: str = "1h", until: str | None = None
) -> Response:
    snapshot, context = (
        admin.snapshot(reuse_seconds=_REUSE_SECONDS),
        _subject(admin, "queue", name, since, until),
    )
    context |= {"queue": describe_queue(find_queue(snapshot, name)), "occupancy": admin.threads(name)}
    return render(
        request, "queue", reason=admin.why(name, snapshot=snapshot), troubles=_troubles(snapshot), **context
    )


@router.get("/actors/{name:path}")
def actor(
    request: Request, admin: AnAdmin, name: str, since: str = "1h", until: str | None = None
) -> Response:
    return render(request, "subject", **_subject(admin, "actor", name, since, until))


@router.get("/hosts/{name:path}")
def host(
    request: Request, admin: AnAdmin, name: str, since: str = "1h", until: str | None = None
) -> Response:
    workers = [worker for worker in admin.workers() if worker.host == name]
    return render(request, "host", workers=workers, **_subject(admin, "host", name, since, until))


@router.get("/stats")
def stats(
    request: Request, admin: AnAdmin, by: str = "actor", since: str = "1h", until: str | None = None
) -> Response:
    return render(request, "stats", stats=admin.stats(by, since=since, until=until))


@router.get("/errors")
def errors(request: Request, admin: AnAdmin, since: str = "24h", until: str | None = None) -> Response:
    return render(request, "errors", errors=admin.errors(since=since, until=until))


@router.get("/workers")
def workers(request: Request, admin: AnAdmin) -> Response:
    return render(request, "workers", workers=admin.workers())


@router.get("/batches")
def batches(request: Request, admin: AnAdmin) -> Response:
    return render(request, "batches", batches=admin.batches(limit=50))


@router.get("/health")
def health(request: Request, admin: AnAdmin, before: int | None = None) -> Response:
    snapshot = admin.snapshot(reuse_seconds=_REUSE_SECONDS)
    answers = not snapshot.sources["database"]
    stuck, actions = (
        (admin.stuck(), admin.actions(limit=_ACTIONS, before=before)) if answers else (None, None)
    )
    return render(
        request, "health", health=admin.health(snapshot), stuck=stuck, actions=actions, page_size=_ACTIONS
    )


@router.get("/actions/{action_id}")
def action(request: Request, admin: AnAdmin, action_id: Annotated[int, Path(ge=1, lt=2**53)]) -> Response:
    return render(request, "action", action=admin.action(action_id))


def _figures(admin: Admin, by: str, since: str, until: str | None, **scope: str) -> dict[str, Any]:
    return {
        "stats": admin.stats(by, since=since, until=until, **scope),
        "series": admin.series(since=since, until=until, **scope),
    }


def _subject(admin: Admin, kind: str, name: str, since: str, until: str | None) -> dict[str, Any]:
    scope: dict[str, Any] = {kind: name}
    figures = _figures(admin, "actor" if kind == "queue" else "queue", since, until, **scope)
    return figures | {
        "kind": kind,
        "name": name,
        "errors": admin.errors(since=since, until=until, limit=5, **scope),
    }


def _troubles(snapshot: Snapshot) -> list[str]:
    down = [f"The {source} is down: {problem}" for source, problem in snapshot.sources.items() if problem]
    return down + [f"Misconfigured: {advice}" for advice in (snapshot.misconfigured or {}).values()]
