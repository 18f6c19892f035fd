"""`qmon replay`, `cancel`, `recover` and `prune`"""

from typing import Annotated, Any

import typer

from ..errors import QmonError
from ..settings import Settings
from .filters import JobIds, with_filters
from .options import administering, with_settings
from .repairing import App, Limit, Manner, carry_out, whole_ids, with_manner


@with_settings
@with_filters
@with_manner
def replay(
    settings: Settings,
    manner: Manner,
    filters: dict[str, Any],
    job_ids: JobIds = None,
    limit: Limit = None,
    app: App = None,
) -> None:
    """Send finished jobs again, with fresh retries.

    Takes ids or a filter, which is judged by each job's latest attempt. With no --status it means the
    jobs that failed or timed out. Exits with 1 if any is refused.

    Example: qmon replay --error 3fa91c07 --rate 50 --broker redis://localhost:6379/0
    """
    with administering(settings, app) as admin:
        job_ids, asks = whole_ids(admin, job_ids)
        carry_out(admin, admin.plan("replay", *job_ids, limit=limit, **filters), manner, asks=asks)


@with_settings
@with_filters
@with_manner
def cancel(
    settings: Settings, manner: Manner, filters: dict[str, Any], job_ids: JobIds = None, limit: Limit = None
) -> None:
    """Stop waiting, prefetched or delayed jobs from running.

    Each is cancelled (every worker has agreed), requested (not every worker has yet) or too late. Exits
    with 1 if it is too late for any.

    Example: qmon cancel --actor send_newsletter
    """
    with administering(settings) as admin:
        job_ids, asks = whole_ids(admin, job_ids)
        carry_out(admin, admin.plan("cancel", *job_ids, limit=limit, **filters), manner, asks=asks)


@with_settings
@with_manner
def recover(settings: Settings, manner: Manner, app: App = None) -> None:
    """Hand back the jobs that dead Redis workers still hold.

    Example: qmon recover --broker redis://localhost:6379/0
    """
    with administering(settings, app) as admin:
        carry_out(admin, admin.plan("recover"), manner)


@with_settings
@with_filters
@with_manner
def prune(
    settings: Settings,
    manner: Manner,
    filters: dict[str, Any],
    job_ids: JobIds = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="SPAN", help="In place of keep_successes and keep_failures.")
    ] = None,
    limit: Limit = None,
) -> None:
    """Remove expired history now, or that of given jobs.

    Example: qmon prune --older-than 3d
    """
    given = bool(job_ids or filters or limit)
    if given and older_than is not None:
        raise QmonError("--older-than takes no ids or filters; with a filter, use --until")
    with administering(settings) as admin:
        action, job_ids = "delete" if given else "prune", whole_ids(admin, job_ids)[0]
        carry_out(admin, admin.plan(action, *job_ids, limit=limit, older_than=older_than, **filters), manner)
