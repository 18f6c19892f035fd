"""The API's reads."""

from collections.abc import Iterator
from typing import Annotated, Any

from fastapi import APIRouter, Depends, Path, Query, Request
from fastapi.security import HTTPBearer
from starlette.responses import JSONResponse, Response, StreamingResponse

from ..errors import InvalidInput, suggest
from ..lifecycle.attempt import Attempt
from ..operations.actions import Action
from ..operations.reports.doctor import Finding, examine
from ..operations.reports.errors import ErrorGroup
from ..operations.reports.export import Chunk
from ..operations.reports.finding import Page
from ..operations.reports.health import Health
from ..operations.reports.queues import Queue
from ..operations.reports.review import Advice
from ..operations.reports.stats import Point, Stats
from ..operations.reports.story import Story
from ..operations.reports.threads import Occupancy
from ..operations.reports.why import Explanation
from ..operations.reports.workers import RunningJob, WorkerProcess
from ..recording.journal.checkup import examine_journals
from ..text import json_of
from .inputs import MOST_ROWS, AnAdmin, ErrorsQuery, ExportQuery, JobsQuery, StatsQuery, WindowQuery
from .problems import Problem

_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}

Limit = Annotated[int, Query(ge=1, le=MOST_ROWS)]


def _refuse_unknown_parameters(request: Request) -> None:
    """One that is ignored, such as a misplaced `dry_run`, would do more than was meant."""
    routes = (route for path in request.app.openapi()["paths"].values() for route in path.values())
    route = next(route for route in routes if route["operationId"] == request.scope["endpoint"].__name__)
    known = {parameter["name"] for parameter in route.get("parameters", ()) if parameter["in"] == "query"}
    for name in request.query_params.keys() - known:
        raise InvalidInput(
            name, f"it is no parameter of this route; {suggest(name, known) if known else 'it takes none'}"
        )


def api_router(tag: str) -> APIRouter:
    return APIRouter(
        prefix="/api",
        tags=[tag],
        # The first is only for the schema: the gate does the checking.
        dependencies=[Depends(HTTPBearer(auto_error=False)), Depends(_refuse_unknown_parameters)],
        responses={status: {"model": Problem} for status in ("4XX", "5XX")},
        generate_unique_id_function=lambda route: route.name,
    )


def answer(report: object) -> Response:
    """Spelled exactly as `--json` spells it."""
    return JSONResponse(json_of(report))


def download(chunks: Iterator[Chunk], form: str) -> Response:
    disposition = {"Content-Disposition": f'attachment; filename="attempts.{form}"'}
    return StreamingResponse((chunk.text for chunk in chunks), media_type=_TYPES[form], headers=disposition)


router = api_router("reports")


@router.get("/jobs", response_model=Page)
def list_jobs(admin: AnAdmin, query: Annotated[JobsQuery, Query()]) -> Response:
    """Attempts, the latest first. Follow `next_cursor` until it is null, also after a page that is empty."""
    return answer(admin.jobs(**query.given()))


@router.get("/jobs/{job_id:path}/chain", response_model=list[Attempt])
def get_chain(request: Request, admin: AnAdmin, job_id: str) -> Response:
    """One job's attempts, in the order they ran. A unique start of the id is enough."""
    if request.scope.get("raw_path", b"").lower().endswith(b"%2fchain"):
        # Routes are matched after decoding, and this slash is part of the id.
        return get_job(admin, f"{job_id}/chain")
    return answer(admin.job(job_id).attempts)


@router.get("/jobs/{job_id:path}", response_model=Story)
def get_job(admin: AnAdmin, job_id: str) -> Response:
    """The same with its timeline, parent and children."""
    return answer(admin.job(job_id))


@router.get(
    "/export", response_class=Response, responses={200: {"content": {kind: {} for kind in _TYPES.values()}}}
)
def export_jobs(admin: AnAdmin, query: Annotated[ExportQuery, Query()]) -> Response:
    """Every matching attempt, oldest first, as a stream."""
    return download(admin.export(**query.given()), query.format)


@router.get("/queues", response_model=list[Queue])
def list_queues(admin: AnAdmin) -> Response:
    """Each queue's age beside its threshold."""
    return answer(admin.queues())


@router.get("/queues/{queue:path}/why", response_model=Explanation)
def explain_queue(admin: AnAdmin, queue: str, at: str | None = None) -> Response:
    """Why its jobs wait, now or at a past time."""
    return answer(admin.why(queue, at=at))


@router.get("/queues/{queue:path}/threads", response_model=Occupancy)
def get_threads(admin: AnAdmin, queue: str) -> Response:
    """What its workers' threads have run lately."""
    return answer(admin.threads(queue))


@router.get("/review", response_model=list[Advice])
def review_history(admin: AnAdmin) -> Response:
    """Actors and workers that will break their pool's promise."""
    return answer(admin.review())


@router.get("/stats", response_model=Stats)
def get_stats(admin: AnAdmin, query: Annotated[StatsQuery, Query()]) -> Response:
    """Throughput, failures, waits, durations and CPU, beside the window before."""
    return answer(admin.stats(**query.given()))


@router.get("/series", response_model=list[Point])
def get_series(admin: AnAdmin, query: Annotated[WindowQuery, Query()]) -> Response:
    """The same figures over time, in at most about 120 steps."""
    return answer(admin.series(**query.given()))


@router.get("/errors", response_model=list[ErrorGroup])
def list_errors(admin: AnAdmin, query: Annotated[ErrorsQuery, Query()]) -> Response:
    """Failures by exception class and place, the most frequent first."""
    return answer(admin.errors(**query.given()))


@router.get("/workers", response_model=list[WorkerProcess])
def list_workers(admin: AnAdmin) -> Response:
    return answer(admin.workers())


@router.get("/stuck", response_model=list[RunningJob])
def list_stuck(admin: AnAdmin) -> Response:
    return answer(admin.stuck())


@router.get("/batches", response_model=list[dict[str, Any]])
def list_batches(admin: AnAdmin, id: str = "", limit: Limit = 20) -> Response:
    """The progress of batches, the newest first. `id` may be the start of one."""
    return answer(admin.batches(id, limit=limit))


@router.get("/health", response_model=Health)
def get_health(admin: AnAdmin) -> Response:
    """It answers 200 even if a source is down: read `healthy`."""
    return answer(admin.health())


@router.get("/doctor", response_model=list[Finding])
def examine_set_up(
    admin: AnAdmin, consumer_timeout: Annotated[int, Query(ge=1, le=10**9)] = 1800
) -> Response:
    """What to change in the set-up. `consumer_timeout` is RabbitMQ's, in seconds."""
    found = examine(admin.repository, admin.settings, admin.snapshot(), consumer_timeout)
    return answer([*found, *examine_journals(admin.settings, admin.repository)])


@router.get("/actions", response_model=list[Action])
def list_actions(
    admin: AnAdmin, limit: Limit = 50, before: Annotated[int | None, Query(ge=1)] = None
) -> Response:
    """The log of repairs, the newest first. For the next page, pass the last id as `before`."""
    return answer(admin.actions(limit=limit, before=before))


@router.get("/actions/{action_id}", response_model=Action)
def get_action(admin: AnAdmin, action_id: Annotated[int, Path(ge=1, lt=2**53)]) -> Response:
    return answer(admin.action(action_id))
