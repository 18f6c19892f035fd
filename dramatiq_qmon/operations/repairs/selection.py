"""The jobs that a repair is about, each by its latest row."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace

from ...errors import InvalidInput, NotFound, QmonError
from ...settings import Settings
from ...storage import Repository, Row
from ...text import storable_name
from ..jobs import latest_rows, with_reports
from ..reports.filters import JobFilter, to_search
from ..reports.finding import each_page
from .plan import MOST_JOBS

_READ_AT_ONCE = 1000
_NAMED = 5


@dataclass(frozen=True)
class Selection:
    #: Whole ones: once a job is gone, its id could pass for the start of another's.
    job_ids: Collection[str] = ()
    wanted: JobFilter = field(default_factory=JobFilter)
    #: Only so many of those that match, the oldest first.
    limit: int | None = None

    def __str__(self) -> str:
        ids = list(self.job_ids)
        named = ", ".join(ids[:_NAMED]) + (f" and {len(ids) - _NAMED:,} more" if ids[_NAMED:] else "")
        return named or str(self.wanted) + (f", at most {self.limit:,}" if self.limit else "")

    def rows(self, repository: Repository, settings: Settings, usual_statuses: Collection[str]) -> list[Row]:
        """A filter is judged by each job's latest attempt, so one that failed and then succeeded is left."""
        if bool(self.job_ids) == bool(self.wanted.given()):
            raise QmonError(
                "give job ids or a filter, " + ("not both" if self.job_ids else "such as a status")
            )
        if self.limit is not None and not 1 <= self.limit <= MOST_JOBS:
            raise InvalidInput("limit", f"give a number from 1 to {MOST_JOBS:,}")
        if len(self.job_ids) > MOST_JOBS:
            raise InvalidInput("job_ids", f"at most {MOST_JOBS:,} at a time")
        found: dict[str, Row] = {}
        for row in (
            self._named(repository) if self.job_ids else self._matching(repository, settings, usual_statuses)
        ):
            found[row.job_id] = row
            if len(found) == self.limit:
                break
            if len(found) > MOST_JOBS:
                raise InvalidInput(
                    "limit", f"over {MOST_JOBS:,} jobs match; narrow the filter, or set a limit"
                )
        return list(found.values())

    def _named(self, repository: Repository) -> Iterator[Row]:
        ids = list(map(storable_name, self.job_ids))
        for start in range(0, len(ids), _READ_AT_ONCE):
            latest = latest_rows(repository.read_rows(some := ids[start : start + _READ_AT_ONCE]))
            for job_id in some:
                if job_id not in latest:
                    raise NotFound(f"no job has the id {job_id!r}")
                yield latest[job_id]

    def _matching(self, repository: Repository, settings: Settings, usual: Collection[str]) -> Iterator[Row]:
        now = repository.now()
        search = to_search(
            repository, settings, replace(self.wanted, status=self.wanted.status or usual), now
        )
        search = replace(search, ascending=True, changed_before=min(search.changed_before, now + 1))
        for page in each_page(with_reports(repository), search):
            latest = latest_rows(repository.read_rows({row.job_id for row in page}))
            yield from (row for row in page if latest.get(row.job_id) == row)
