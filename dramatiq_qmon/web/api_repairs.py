"""The API's repairs. Each answers once it is done; `/api/actions` shows its progress meanwhile."""

from starlette.responses import Response

from ..admin import Admin
from ..errors import QmonError
from ..operations.probing import ProbeReport
from ..operations.repairs.plan import Plan, Report
from .api_reports import answer, api_router
from .inputs import AnAdmin, Expired, Manner, Named, Probed, Selected

router = api_router("repairs")


def _run(admin: Admin, plan: Plan, manner: Manner | None) -> Response:
    manner = manner or Manner.model_validate({})
    if manner.at_most is not None and plan.count > manner.at_most:
        raise QmonError(f"{plan.count:,} jobs are selected, which is more than at_most; nothing was changed")
    return answer(admin.run(plan, rate=manner.rate, dry_run=manner.dry_run))


def _run_on(admin: Admin, action: str, body: Selected) -> Response:
    return _run(
        admin,
        admin.plan(action, *body.job_ids or (), limit=body.limit, **body.given().get("filter", {})),
        body,
    )


@router.post("/jobs/{job_id:path}/replay", response_model=Report)
def replay_job(admin: AnAdmin, job_id: str, body: Manner | None = None) -> Response:
    """Send one finished job again. If it cannot be, its result says `refused` and why."""
    return _run(admin, admin.plan("replay", job_id), body)


@router.post("/jobs/{job_id:path}/cancel", response_model=Report)
def cancel_job(admin: AnAdmin, job_id: str, body: Manner | None = None) -> Response:
    """Its result says `cancelled`, `requested` or `too late`."""
    return _run(admin, admin.plan("cancel", job_id), body)


@router.delete("/jobs/{job_id:path}", response_model=Report)
def delete_job(admin: AnAdmin, job_id: str, body: Manner | None = None) -> Response:
    """Remove one finished job's history."""
    return _run(admin, admin.plan("delete", job_id), body)


@router.post("/replay", response_model=Report)
def replay_jobs(admin: AnAdmin, body: Selected) -> Response:
    """A filter without a status means the jobs that failed or timed out."""
    return _run_on(admin, "replay", body)


@router.post("/cancel", response_model=Report)
def cancel_jobs(admin: AnAdmin, body: Selected) -> Response:
    """A filter without a status means the jobs that are queued."""
    return _run_on(admin, "cancel", body)


@router.post("/delete", response_model=Report)
def delete_jobs(admin: AnAdmin, body: Selected) -> Response:
    """Remove the history of finished jobs."""
    return _run_on(admin, "delete", body)


@router.post("/stuck/resolve", response_model=Report)
def resolve_stuck(admin: AnAdmin, body: Named) -> Response:
    """Close these stuck jobs, or all, as inferred timeouts."""
    return _run(admin, admin.plan("resolve", *body.job_ids or ()), body)


@router.post("/stuck/retry", response_model=Report)
def retry_stuck(admin: AnAdmin, body: Named) -> Response:
    """Resolve them and send them again. Each may then run twice."""
    return _run(admin, admin.plan("retry", *body.job_ids or ()), body)


@router.post("/recover", response_model=Report)
def recover_jobs(admin: AnAdmin, body: Manner) -> Response:
    """Hand back the jobs that dead Redis workers hold."""
    return _run(admin, admin.plan("recover"), body)


@router.post("/prune", response_model=Report)
def prune_history(admin: AnAdmin, body: Expired) -> Response:
    """Remove expired history now."""
    return _run(admin, admin.plan("prune", older_than=body.older_than), body)


@router.post("/probe", response_model=list[ProbeReport])
def probe_queues(admin: AnAdmin, body: Probed) -> Response:
    """Send a real job through each queue, and measure how long it takes to start."""
    return answer(list(admin.probe(*body.queues, timeout=body.timeout)))
