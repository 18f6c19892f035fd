"""Removes old history: whole finished chains, judged by their last row, in bounded batches."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from ..durations import SECOND
from ..lifecycle.fold import removal
from ..lifecycle.records import Enqueued, Finished, JobRecord, Promoted, Started
from ..lifecycle.rows import by_job
from ..lifecycle.totals import ROWS
from ..settings import Settings
from ..storage import ReportRepository, Repository, Row, Search
from .notes import Notes

#: Small enough that other writers barely wait.
PRUNE_BATCH = 1000
#: Rows of chains that must stay are passed in steps of at least this many.
_LEAST_BATCH = 100
#: Nothing younger is pruned, whatever the settings, so that a timely record never finds its job gone.
_GRACE = 2 * SECOND
_RESTART_SECONDS = 600

#: The latest change of any pruned row, for hidden jobs and for the rest.
_PRUNED_THROUGH = Notes("pruned", int)
_SENDS = (Enqueued, Promoted)
_UNSUCCESSFUL = ("failed", "timeout", "skipped", "cancelled")
_FINISHED = ("completed", *_UNSUCCESSFUL)


class Pruner:
    def __init__(self, repository: ReportRepository, settings: Settings) -> None:
        self._repository = repository
        self._settings = settings
        restart_seconds = min(_RESTART_SECONDS, settings.keep_hidden)
        self._sweeps: defaultdict[str, _Sweep] = defaultdict(lambda: _Sweep(repository, restart_seconds))
        # Sooner, since newer chains go in place of the late ones that it has passed.
        self._oldest = _Sweep(repository, min(restart_seconds, settings.silence_timeout))

    def step(self, now: int) -> bool:
        """One batch of each sweep. Says whether any has more to do."""
        more = False
        for name, search in sweeps(self._settings, now).items():
            if found := self._sweeps[name].next_batch(search):
                prune_expired(self._repository, self._settings, now, found)
            more |= self._sweeps[name].move_past(found, search)
        # What has expired goes first, since that may be enough.
        return more or self._meet_row_limit(now)

    def _meet_row_limit(self, now: int) -> bool:
        if (excess := rows_over_limit(self._repository, self._settings)) <= 0:
            return False
        search = _oldest_first(_FINISHED, _cut_off(now, 0), limit=min(max(excess, _LEAST_BATCH), PRUNE_BATCH))
        if found := self._oldest.next_batch(search):
            with _pruning(self._repository, found) as (chains, going):
                # Counted again under the lock, since another process may have pruned meanwhile.
                excess = rows_over_limit(self._repository, self._settings)
                for chain in sorted(chains, key=lambda chain: chain[-1].changed_at):
                    if len(going) < excess and chain[-1].changed_at <= found[-1].changed_at:
                        going += chain
            if len(going) >= excess:
                self._oldest.rest()
                return False
        return self._oldest.move_past(found, search)


class _Sweep:
    """A walk through rows in order of time. It starts over now and then, for those that it left or missed."""

    def __init__(self, repository: ReportRepository, restart_seconds: float) -> None:
        self._repository = repository
        self._restart_seconds = restart_seconds
        self._reached: tuple[int, int] | None = None
        self._restart_at: float | None = None

    def next_batch(self, search: Search) -> list[Row]:
        return self._repository.search(replace(search, after=self._reached))

    def move_past(self, found: list[Row], search: Search) -> bool:
        """Says whether more may follow."""
        if found:
            self._reached = search.position(found[-1])
        if len(found) < search.limit:
            self.rest()
        return len(found) == search.limit

    def rest(self) -> None:
        """It has caught up. The wait begins here, so that a long walk is not repeated at once."""
        if self._restart_at is None:
            self._restart_at = time.monotonic() + self._restart_seconds
        elif time.monotonic() > self._restart_at:
            self._reached = self._restart_at = None


def rows_over_limit(repository: Repository, settings: Settings) -> int:
    return repository.read_total((ROWS, "", "", "")).value - settings.max_rows


def sweeps(settings: Settings, now: int) -> dict[str, Search]:
    """By name, the searches for rows that have expired."""
    return {
        "hidden": _oldest_first(_FINISHED, _cut_off(now, settings.keep_hidden), hidden=True),
        "successes": _oldest_first(["completed"], _cut_off(now, settings.keep_successes)),
        "failures": _oldest_first(_UNSUCCESSFUL, _cut_off(now, settings.keep_failures)),
    }


def is_expired(settings: Settings, now: int, last: Row) -> bool:
    kept = settings.keep_successes if last.status == "completed" else settings.keep_failures
    return last.changed_at < _cut_off(now, settings.keep_hidden if last.hidden else kept)


def finished_chains(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Each with the row that changed last at its end."""
    chains = by_job(sorted(rows, key=_change))
    return (chain for chain in chains.values() if not any(row.is_open for row in chain))


def prune_expired(repository: Repository, settings: Settings, now: int, found: list[Row]) -> set[str]:
    """Those jobs of `found` that have expired. Returns their ids."""
    with _pruning(repository, found) as (chains, going):
        going += (row for chain in chains if is_expired(settings, now, chain[-1]) for row in chain)
    return {row.job_id for row in going}


@contextmanager
def _pruning(repository: Repository, found: list[Row]) -> Iterator[tuple[Iterator[list[Row]], list[Row]]]:
    """Gives the finished chains of `found`, all hidden or all shown, and a list for the rows to remove."""
    job_ids, kind = {row.job_id for row in found}, _kind(found[0].hidden)
    going: list[Row] = []
    with repository.transaction({*job_ids, _PRUNED_THROUGH.lock(kind)}):
        yield finished_chains(repository.read_rows(job_ids)), going
        changes = removal(going)
        through = max([_PRUNED_THROUGH.read(repository, kind) or 0, *map(_change, going)])
        _PRUNED_THROUGH.put(changes, through, kind)
        repository.write(changes)


def without_revivals(
    repository: Repository, rows: list[Row], records: list[JobRecord], now: int
) -> list[JobRecord]:
    """Leave out a sender's record that comes after its job may have been pruned: it would wait for ever."""
    timely = now - _GRACE
    late = [r for r in records if isinstance(r, _SENDS) and r.published_at < timely]
    if not late:
        return records
    through = {
        hidden: _PRUNED_THROUGH.read(repository, _kind(hidden)) or 0
        for hidden in {r.delivery.hidden for r in late}
    }
    known = {row.job_id for row in rows} | {
        r.delivery.job_id for r in records if isinstance(r, Started | Finished)
    }
    revivals = {
        id(record)
        for record in late
        if record.delivery.job_id not in known
        and (record.delivery.ready_at or 0) <= through[record.delivery.hidden]
    }
    return [record for record in records if id(record) not in revivals]


def _oldest_first(
    statuses: Collection[str], before: int, *, hidden: bool = False, limit: int = PRUNE_BATCH
) -> Search:
    return Search(statuses=statuses, hidden=hidden, changed_before=before, ascending=True, limit=limit)


def _cut_off(now: int, seconds: float) -> int:
    return now - max(_GRACE, round(seconds * SECOND))


def _kind(hidden: bool) -> str:
    return "hidden" if hidden else "shown"


def _change(row: Row) -> int:
    return row.changed_at
