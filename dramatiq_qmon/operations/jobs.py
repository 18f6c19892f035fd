"""Reads attempts."""

from collections.abc import Iterable

from ..errors import NotFound, ReportsUnsupported
from ..lifecycle.attempt import Attempt
from ..lifecycle.chain import in_run_order
from ..lifecycle.rows import Row, by_job
from ..storage import ReportRepository, Repository
from ..text import storable_name


def get_retry_chain(repository: Repository, job_id: str) -> list[Attempt]:
    """A job's attempts in the order they ran. Empty for a job that is unknown, pruned or not monitored."""
    rows = in_run_order(repository.read_rows([storable_name(job_id)]))
    return attempts_of(repository, [row for row in rows if row.is_shown])


def resolve_job_id(repository: Repository, start: str) -> str:
    """The id itself, or the only one that starts so."""
    job_id = storable_name(start)
    if repository.read_rows([job_id]):
        return job_id
    can_search = isinstance(repository, ReportRepository) and job_id
    match with_reports(repository).read_job_ids(job_id, 3) if can_search else []:
        case []:
            raise NotFound(f"no job has the id {start!r}; `qmon jobs` lists the latest")
        case [only]:
            return only
        case several:
            raise NotFound(
                f"several jobs have an id that starts with {start!r}, such as {' and '.join(several[:2])}"
            )


def latest_rows(rows: Iterable[Row]) -> dict[str, Row]:
    """By job, the last of its rows that is no release."""
    return {
        job_id: max(reversed(in_run_order(chain)), key=lambda row: row.status != "released")
        for job_id, chain in by_job(rows).items()
    }


def with_reports(repository: Repository) -> ReportRepository:
    if not isinstance(repository, ReportRepository):
        raise ReportsUnsupported(
            f"{type(repository).__name__} cannot search, since it does not implement ReportRepository"
        )
    return repository


def attempts_of(repository: Repository, rows: list[Row]) -> list[Attempt]:
    details = repository.read_details([row.id for row in rows if row.has_details])
    return [Attempt.from_row(row, details.get(row.id)) for row in rows]
