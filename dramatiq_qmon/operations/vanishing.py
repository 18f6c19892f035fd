"""Writes down which rows' messages are missing, so that every reader agrees, and closes them much later."""

import time
from collections.abc import Iterable
from itertools import takewhile

from msgspec import Struct

from ..durations import SECOND
from ..lifecycle.records import Sought
from ..lifecycle.rows import MISSING
from ..settings import Settings
from ..storage import Changes, Queued, Repository, Row
from .ages.case import Findings, Gone
from .ages.snapshot import Snapshot
from .declarations import declare_alias
from .heartbeats import HEARTBEATS
from .notes import Notes
from .origins import read_strangers
from .storing import store

_BATCH = 2000
#: A slow exporter's rounds can be this far apart, so a shorter timeout must not take it for gone.
_LONGEST_ROUND = 15 * SECOND


class Inspection(Struct):
    """An exporter's last round. While there is one, workers leave the search for missing jobs to it."""

    at: int
    misconfigured: bool
    #: Queues that hold messages without rows, which may be those of their missing rows.
    unexplained: list[str]
    #: When the last misconfiguration ended, put later by the time since then in which nobody could tell.
    sound_since: int = 0


_INSPECTION = Notes("inspection", Inspection)


def note_inspection(repository: Repository, snapshot: Snapshot, earlier: Snapshot | None, now: int) -> None:
    """`earlier` is the same exporter's last, since a starting worker looks like a stray for one round."""
    unexplained = [queue.name for queue in snapshot.queues if queue.untracked != 0]
    with repository.transaction([_INSPECTION.lock()]):
        last, changes = _INSPECTION.read(repository), Changes()
        sound_since, elapsed = (last.sound_since, max(0, now - last.at)) if last else (0, 0)
        if snapshot.misconfigured and earlier and earlier.misconfigured:
            sound_since = now
        elif snapshot.misconfigured or any(snapshot.sources.values()) or elapsed > _LONGEST_ROUND:
            sound_since += elapsed
        _INSPECTION.put(changes, Inspection(now, bool(snapshot.misconfigured), unexplained, sound_since))
        repository.write(changes)


def read_inspection(repository: Repository, now: int, seconds: float) -> Inspection | None:
    """None if no exporter has reported for so long."""
    inspection = _INSPECTION.read(repository)
    since = now - max(seconds * SECOND, _LONGEST_ROUND)
    return inspection if inspection and inspection.at > since else None


class Marker:
    """Acts only on what two rounds in a row have found."""

    def __init__(self, repository: Repository) -> None:
        self._repository = repository
        self._earlier = Findings()

    def mark(self, findings: Findings, now: int, seconds: float) -> None:
        earlier, self._earlier = self._earlier, findings
        confirmed = {row.id for row in earlier.missing}
        for alias in findings.aliases:
            declare_alias(self._repository, *alias)
        self._store(findings.found, None)
        self._store([row for row in findings.missing if row.id in confirmed], now)
        deadline = time.monotonic() + seconds
        limits = {_lane(gone): gone.until for gone in earlier.ranges}
        for gone in findings.ranges:
            until = min(gone.until, limits.get(_lane(gone), -1))
            while until >= 0 and self._mark_some(gone, until, now) and time.monotonic() < deadline:
                pass

    def _mark_some(self, gone: Gone, until: int, now: int) -> bool:
        rows = self._repository.read_queued(
            gone.queued, "ready_at" if gone.by_ready_at else "published_at", _BATCH
        )
        rows = list(
            takewhile(
                lambda row: ((row.ready_at if gone.by_ready_at else row.published_at) or 0) <= until, rows
            )
        )
        self._store(rows, now)
        return len(rows) == _BATCH

    def _store(self, rows: list[Row], missing_since: int | None) -> None:
        if rows:
            store(
                self._repository,
                [Sought(r.job_id, r.id, r.run_id, r.published_at, missing_since) for r in rows],
            )


def close_vanished(repository: Repository, settings: Settings, now: int) -> int:
    """Close one batch of each queue's long-missing rows. Returns how many."""
    inspection = read_inspection(repository, now, settings.vanish_timeout)
    # Strays show only once their rows are marked, and not while they restart. So an exporter must have
    # looked at the marks, and have found nothing wrong for the whole timeout.
    before = (inspection.at if inspection else now) - round(settings.vanish_timeout * SECOND)
    in_doubt = inspection and (inspection.misconfigured or inspection.sound_since > before)
    if in_doubt or read_strangers(repository, now):
        return 0
    live = (beat for beat in HEARTBEATS.read_all(repository).values() if beat.is_alive(now, settings))
    before = min([before, *(beat.shipped_through for beat in live)])

    def close(rows: Iterable[Row]) -> int:
        expired = [row for row in rows if row.missing_since is not None and row.missing_since < before]
        if expired:
            store(
                repository,
                [
                    Sought(r.job_id, r.id, r.run_id, r.published_at, r.missing_since, True, r.batch_id)
                    for r in expired
                ],
            )
        return len(expired)

    unexplained = inspection.unexplained if inspection else []
    lanes = [
        lane
        for lane in repository.read_backlogs(now)
        if lane.place == MISSING and lane.queue_name not in unexplained
    ]
    batches = (
        repository.read_queued(Queued(name, place, [broker]), "published_at", _BATCH)
        for name, place, broker in lanes
    )
    return close(repository.read_running_rows()) + sum(map(close, batches))


def _lane(gone: Gone) -> tuple[str, int, bool]:
    return gone.queued.queue_name, gone.queued.place, gone.by_ready_at
