"""Reads attempts."""

from collections.abc import Collection
from typing import get_args

from ..errors import ReportsUnsupported
from ..lifecycle.attempt import Attempt
from ..lifecycle.chain import in_run_order
from ..lifecycle.rows import Row, Status
from ..storage import ReportRepository, Repository, Search
from ..text import storable_name

STATUSES: tuple[str, ...] = get_args(Status)


def get_retry_chain(repository: Repository, job_id: str) -> list[Attempt]:
    """A job's attempts in the order they ran. Empty for a job that is unknown, pruned or not monitored."""
    rows = in_run_order(repository.read_rows([storable_name(job_id)]))
    return _attempts(repository, [row for row in rows if row.is_shown])


def list_attempts(
    repository: Repository, *, statuses: Collection[str] = STATUSES, limit: int
) -> list[Attempt]:
    """The attempts that changed most recently, newest first."""
    return _attempts(repository, with_reports(repository).search(Search(statuses=set(statuses), limit=limit)))


def with_reports(repository: Repository) -> ReportRepository:
    if not isinstance(repository, ReportRepository):
        raise ReportsUnsupported(
            f"{type(repository).__name__} cannot search, since it does not implement ReportRepository"
        )
    return repository


def _attempts(repository: Repository, rows: list[Row]) -> list[Attempt]:
    details = repository.read_details([row.id for row in rows if row.has_details])
    return [Attempt.from_row(row, details.get(row.id)) for row in rows]
