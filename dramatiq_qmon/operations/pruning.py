"""Removes old history: whole finished chains, judged by their last row, in bounded batches."""

import time
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial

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
#: Nothing younger is pruned, whatever the settings, so that a timely record never finds its job gone.
_GRACE = 2 * SECOND
#: A sweep passes over chains that must stay. It goes back for them, and for late rows, this often.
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
        #: How far each sweep has come, and when it began.
        self._sweeps: dict[str, tuple[int, float]] = {}

    def step(self, now: int) -> bool:
        """One batch of each sweep. Says whether any has more to do."""
        settings = self._settings

        has_expired = partial(is_expired, settings, now)
        more = [
            self._sweep(name, statuses, before, has_expired)
            for name, (statuses, before) in sweeps(settings, now).items()
        ]
        if (excess := self._repository.read_total((ROWS, "", "", "")).value - settings.max_rows) > 0:
            more.append(self._sweep("oldest", _FINISHED, _cut_off(now, 0), None, min(excess, PRUNE_BATCH)))
        return any(more)

    def _sweep(
        self,
        name: str,
        statuses: Collection[str],
        before: int,
        has_expired: Callable[[Row], bool] | None,
        limit: int = PRUNE_BATCH,
    ) -> bool:
        reached, began = self._sweeps.get(name, (0, time.monotonic()))
        search = Search(
            statuses=statuses,
            hidden=name == "hidden",
            changed_since=reached,
            changed_before=before,
            ascending=True,
            limit=limit,
        )
        if found := self._repository.search(search):
            end = found[-1].changed_at
            prune_jobs(self._repository, found, has_expired or (lambda last: last.changed_at <= end))
            # Rows that share the last one's time are met again, unless that would be no step forward.
            reached = end if end > reached else reached + 1
        if len(found) < limit and time.monotonic() - began > min(
            _RESTART_SECONDS, self._settings.keep_hidden
        ):
            self._sweeps.pop(name, None)
        else:
            self._sweeps[name] = reached, began
        return len(found) == limit


def sweeps(settings: Settings, now: int) -> dict[str, tuple[Collection[str], int]]:
    """By name: the statuses that each looks for, and the time before which they have expired."""
    return {
        "hidden": (_FINISHED, _cut_off(now, settings.keep_hidden)),
        "successes": (["completed"], _cut_off(now, settings.keep_successes)),
        "failures": (_UNSUCCESSFUL, _cut_off(now, settings.keep_failures)),
    }


def is_expired(settings: Settings, now: int, last: Row) -> bool:
    kept = settings.keep_successes if last.status == "completed" else settings.keep_failures
    return last.changed_at < _cut_off(now, settings.keep_hidden if last.hidden else kept)


def finished_chains(rows: Iterable[Row]) -> Iterator[list[Row]]:
    """Each with the row that changed last at its end."""
    chains = by_job(sorted(rows, key=_change))
    return (chain for chain in chains.values() if not any(row.is_open for row in chain))


def prune_jobs(repository: Repository, found: list[Row], has_expired: Callable[[Row], bool]) -> set[str]:
    """Those jobs of `found`, which are all hidden or all shown, that have expired. Returns their ids."""
    job_ids, kind = {row.job_id for row in found}, _kind(found[0].hidden)
    with repository.transaction({*job_ids, _PRUNED_THROUGH.lock(kind)}):
        chains = finished_chains(repository.read_rows(job_ids))
        expired = [row for chain in chains if has_expired(chain[-1]) for row in chain]
        changes = removal(expired)
        through = max([_PRUNED_THROUGH.read(repository, kind) or 0, *map(_change, expired)])
        _PRUNED_THROUGH.put(changes, through, kind)
        repository.write(changes)
    return {row.job_id for row in expired}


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


def _cut_off(now: int, seconds: float) -> int:
    return now - max(_GRACE, round(seconds * SECOND))


def _kind(hidden: bool) -> str:
    return "hidden" if hidden else "shown"


def _change(row: Row) -> int:
    return row.changed_at
