"""Gives up on jobs that are far past their time, and can send them again."""

from collections.abc import Collection, Generator

from ...brokers.depot import Depot
from ...ids import id_of
from ...lifecycle.records import Resolved
from ...lifecycle.rows import Row
from ...settings import Settings
from ...storage import Repository
from ...text import storable_name
from ..actions import Result
from ..jobs import latest_rows
from ..reports.workers import stuck_rows
from ..storing import store
from .plan import Pace, Plan
from .replay import Replayer
from .selection import Selection

_PAGE = 100
_TWICE = "Stuck attempts are not stopped, so each job may run twice, and again if its worker is killed."


def plan_resolve(
    repository: Repository, settings: Settings, job_ids: Collection[str], depot: Depot | None
) -> Plan:
    """With no ids, every stuck job. With a depot, each is also sent again, or else stays stuck."""
    named = set(map(storable_name, job_ids))
    rows = [
        row for row in stuck_rows(repository, settings, repository.now()) if not named or row.job_id in named
    ]
    if depot is not None:
        resolved = latest_rows(repository.read_rows(named)).values()
        rows += [row for row in resolved if row.is_open and row.resolved_at is not None]

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        if depot is None:
            for page in pace.pages(rows, _PAGE):
                ended = set() if dry_run else _resolve(repository, page)
                for row in page:
                    yield (
                        Result(row.job_id, "too late", "it has just ended")
                        if row.id in ended
                        else Result(row.job_id, "resolved")
                    )
            return
        by_job = {row.job_id: row for row in rows}
        for result in Replayer(repository, depot, pace, dry_run=dry_run).replay(by_job.values()):
            if not (dry_run or result.is_refusal):
                _resolve(repository, [by_job[result.job_id]])
            yield result

    return Plan(
        action="resolve" if depot is None else "retry",
        what=str(Selection(job_ids)) if job_ids else "all stuck jobs",
        count=len(rows),
        fingerprint=id_of(sorted(row.id for row in rows)),
        refused=[
            Result(one, "refused", "it is not stuck") for one in sorted(named - {row.job_id for row in rows})
        ],
        steps=steps,
        note=_TWICE if depot and rows else None,
    )


def _resolve(repository: Repository, rows: list[Row]) -> set[int]:
    """Returns the ids of the rows that had an outcome after all."""
    now = repository.now()
    store(repository, [Resolved(row.job_id, row.run_id or 0, now) for row in rows])
    return {row.id for row in repository.read_rows({row.job_id for row in rows}) if row.verdict}
