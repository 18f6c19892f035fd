"""A repository for tests: the same rules, no files."""

import heapq
import threading
from collections import defaultdict
from collections.abc import Collection
from contextlib import AbstractContextManager

from ..durations import LATEST_TIME
from ..lifecycle.fold import Changes
from ..lifecycle.records import Details
from ..lifecycle.rollups import Rollup
from ..lifecycle.rows import Row
from ..lifecycle.totals import Series, Total
from .contract import Period, ReportRepository
from .search import Condition, Search


class InMemoryRepository(ReportRepository):
    """Seen only by this process, and gone with it."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._jobs: defaultdict[str, dict[int, Row]] = defaultdict(dict)
        self._details: dict[int, Details] = {}
        self._totals: dict[Series, Total] = {}
        self._rollups: dict[int, Rollup] = {}
        self._notes: defaultdict[str, dict[str, str]] = defaultdict(dict)

    def transaction(self, locks: Collection[str]) -> AbstractContextManager[object]:
        return self._lock

    def write(self, changes: Changes) -> None:
        for row in changes.old_rows:
            del self._jobs[row.job_id][row.id]
            if not self._jobs[row.job_id]:
                del self._jobs[row.job_id]
        for row in changes.new_rows:
            self._jobs[row.job_id][row.id] = row
        for row_id, details in changes.details.items():
            if details is None:
                self._details.pop(row_id, None)
            else:
                self._details[row_id] = details
        for series, amount in changes.amounts.items():
            self._totals[series] = self._totals.get(series, Total()).plus(amount)
            if series in changes.fleeting and not self._totals[series].value:
                del self._totals[series]
        for rollup_id in changes.old_rollups:
            self._rollups.pop(rollup_id, None)
        self._rollups.update((rollup.id, rollup) for rollup in changes.new_rollups)
        for (kind, name), note in changes.notes.items():
            if note is None:
                self._notes[kind].pop(name, None)
            else:
                self._notes[kind][name] = note

    def read_rows(self, job_ids: Collection[str]) -> list[Row]:
        with self._lock:
            return [row for job_id in job_ids for row in self._jobs.get(job_id, {}).values()]

    def read_open_rows(self) -> list[Row]:
        return [row for row in self.read_rows(self._jobs) if row.is_open]

    def read_details(self, row_ids: Collection[int]) -> dict[int, Details]:
        with self._lock:
            return {row_id: self._details[row_id] for row_id in row_ids if row_id in self._details}

    def read_notes(self, kind: str) -> dict[str, str]:
        with self._lock:
            return dict(self._notes[kind])

    def read_totals(self) -> dict[Series, Total]:
        with self._lock:
            return dict(self._totals)

    def search(self, search: Search) -> list[Row]:
        with self._lock:
            rows = self.read_rows(self._jobs)
            return search.best(row for row in rows if search.matches(row, self._details.get(row.id)))

    def read_job_ids(self, prefix: str, limit: int) -> list[str]:
        shown = {row.job_id for row in self.read_rows(self._jobs) if not row.hidden}
        return heapq.nsmallest(limit, (job_id for job_id in shown if job_id.startswith(prefix)))

    def read_periods(self, periods: Collection[Period], where: Collection[Condition] = ()) -> list[Rollup]:
        with self._lock:
            return super().read_periods(periods, where)

    def read_rollups(
        self, span: int, *, since: int = 0, before: int = LATEST_TIME, limit: int
    ) -> list[Rollup]:
        matches = (
            r
            for r in self.read_rollups_by_id(self._rollups)
            if r.span == span and since <= r.starts_at < before
        )
        return heapq.nsmallest(limit, matches, key=lambda rollup: rollup.starts_at)

    def read_rollups_by_id(self, ids: Collection[int]) -> list[Rollup]:
        with self._lock:
            return [self._rollups[one] for one in ids if one in self._rollups]
