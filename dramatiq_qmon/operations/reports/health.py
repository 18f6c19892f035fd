"""Whether anything needs attention now. `doctor` is about the set-up, and this is about the moment."""

import shutil
from collections.abc import Iterator
from dataclasses import dataclass

from ...durations import format_duration
from ...lifecycle import totals
from ...settings import Settings
from ...storage import ReportRepository, Repository, Total
from ...text import counted, format_size
from ..ages import Snapshot
from .doctor import Finding, examine_broker, examine_database
from .periods import window_of
from .stats import Scope, compute_stats

#: The same as the alert rules have.
_FAILURE_WINDOW, _FAILURE_RATE, _LEAST_FAILURES = "10m", 0.1, 5
_LAG_SECONDS = 60
#: Pruning works in rounds, so a little more than `max_rows` is usual.
_EXCESS = 1.1
_LEAST_FREE_BYTES = 100 * 2**20


@dataclass(frozen=True)
class Health:
    #: No check found a problem. Warnings do not count.
    healthy: bool
    checks: list[Finding]


def check_health(repository: Repository, settings: Settings, snapshot: Snapshot) -> Health:
    checks = [examine_database(repository, snapshot), examine_broker(snapshot)]
    ages = list(_ages(snapshot))
    if snapshot.sources["database"]:
        checks += ages
    else:
        rows = snapshot.totals.get((totals.ROWS, "", "", ""), Total()).value
        checks += ages or [Finding("ages", "ok", f"none of {counted(len(snapshot.queues), 'queue')} is late")]
        checks += list(_stuck(snapshot)) or [Finding("stuck", "ok", "no job is stuck")]
        checks += _failures(repository, settings)
        checks += list(_storage(repository, settings, snapshot, rows)) or [
            Finding("storage", "ok", f"{counted(rows, 'row')} of at most {settings.max_rows:,}")
        ]
    return Health(all(finding.level != "problem" for finding in checks), checks)


def _ages(snapshot: Snapshot) -> Iterator[Finding]:
    for queue in snapshot.queues:
        if queue.age is None and not snapshot.sources["database"]:
            yield Finding("ages", "problem", f"the age of {queue.name} is unknown", "Run: qmon doctor")
        elif queue.age is not None and queue.is_late:
            waited, allowed = format_duration(round(queue.age)), format_duration(queue.pool.threshold)
            found = f"{queue.name} is late: a job has waited {waited}, and may wait {allowed}"
            yield Finding("ages", "problem", found, f"Run: qmon why {queue.name}")


def _stuck(snapshot: Snapshot) -> Iterator[Finding]:
    for queue in snapshot.queues:
        if queue.stuck:
            yield Finding(
                "stuck", "problem", f"{queue.name} has {counted(queue.stuck, 'stuck job')}", "Run: qmon stuck"
            )


def _failures(repository: Repository, settings: Settings) -> list[Finding]:
    if not isinstance(repository, ReportRepository):
        return [
            Finding(
                "failures", "warning", f"not checked, since {type(repository).__name__} keeps no statistics"
            )
        ]
    now = repository.now()
    stats = compute_stats(repository, settings, "actor", Scope(), window_of(_FAILURE_WINDOW, None, now), now)
    return [
        Finding(
            "failures",
            "problem",
            f"{one.name} failed {one.failures:,} times in the last 10 min ({one.failure_rate:.0%})",
            "Run: qmon errors --since 10m",
        )
        for one in stats.groups
        if one.failures >= _LEAST_FAILURES and (one.failure_rate or 0) > _FAILURE_RATE
    ] or [
        Finding(
            "failures",
            "ok",
            f"{stats.total.failures:,} in {counted(stats.total.attempts, 'attempt')} of the last 10 min",
        )
    ]


def _storage(repository: Repository, settings: Settings, snapshot: Snapshot, rows: int) -> Iterator[Finding]:
    if split := (snapshot.misconfigured or {}).get("split_database"):
        yield Finding("storage", "problem", split, "Run: qmon doctor")
    if (lag := snapshot.journal_lag or 0) > _LAG_SECONDS:
        found = f"a worker stores its records {format_duration(round(lag))} late"
        yield Finding("storage", "problem", found, "See its log. The database may be too slow.")
    if rows > settings.max_rows * _EXCESS:
        yield Finding(
            "storage", "problem", f"{rows:,} rows, where {settings.max_rows:,} are allowed", "Run: qmon prune"
        )
    path = (repository.address or "").removeprefix("sqlite:///")
    if path != (repository.address or "") and (free := shutil.disk_usage(path).free) < _LEAST_FREE_BYTES:
        yield Finding(
            "storage", "problem", f"the database's disk has {format_size(free)} free", "Free some space."
        )
    if dropped := snapshot.totals.get((totals.DROPPED, "", "", ""), Total()).value:
        found = f"the history has gaps: {counted(dropped, 'record')} could not be stored at some time"
        yield Finding("storage", "warning", found)
