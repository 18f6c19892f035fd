"""Asks workers to drop jobs that have not started, and waits to hear that they will."""

import time
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator

from ...durations import SECOND
from ...errors import QmonError
from ...lifecycle.records import Withdrawn
from ...lifecycle.rows import Row
from ...settings import Settings
from ...storage import Repository
from ..actions import Result
from ..cancellations import INDEX, MOST_PENDING, add_request, read_index
from ..heartbeats import HEARTBEATS
from ..storing import store, storing
from .plan import Pace, Plan
from .selection import Selection

_PAGE = 1000
#: Workers ask about once a second.
_PATIENCE_SECONDS = 5
_POLL_SECONDS = 0.1


def plan_cancel(repository: Repository, settings: Settings, selection: Selection) -> Plan:
    rows = selection.rows(repository, settings, ["queued"])
    waiting = [row for row in rows if _waits(row)]
    if sum(read_index(repository).sizes.values()) + len(waiting) > MOST_PENDING:
        raise QmonError(
            f"workers keep at most {MOST_PENDING:,} cancellations; wait, or purge the queue instead"
        )

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        if dry_run:
            yield from (Result(row.job_id, "requested") for row in waiting)
            return
        # All are asked for before any answer is awaited, since workers are taking them meanwhile.
        asked = [(page, _request(repository, page)) for page in pace.pages(waiting, _PAGE)]
        queues = {row.queue_name for row in waiting}
        doubts = _await_workers(repository, settings, queues, asked[-1][1]) if asked else {}
        for page, _ in asked:
            yield from _answer(repository, page, doubts)

    return Plan(
        action="cancel",
        what=str(selection),
        count=len(waiting),
        refused=[_settled(row) for row in rows if not _waits(row)],
        steps=steps,
    )


def _waits(row: Row) -> bool:
    """A job whose worker has died waits to be delivered again."""
    return row.is_open and (row.run_id is None or row.silent_since is not None)


def _request(repository: Repository, rows: list[Row]) -> int:
    now = repository.now()
    records = [Withdrawn(row.job_id, row.delivery_id, now, False) for row in rows]
    with storing(repository, records, [INDEX.lock()]) as changes:
        return add_request(repository, changes, rows)


def _await_workers(
    repository: Repository, settings: Settings, queues: Collection[str], number: int
) -> dict[str, str]:
    """By queue, why it is not certain that its jobs will be dropped."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        alive_since = repository.now() - settings.heartbeat_timeout * SECOND
        beats = HEARTBEATS.read_all(repository).values()
        unaware = [
            beat for beat in beats if beat.cancellations < number or beat.shipped_through < beat.seen_at
        ]
        doubts = {}
        for queue in queues:
            if not any(queue in beat.queues and beat.seen_at >= alive_since for beat in beats):
                doubts[queue] = "no worker is taking its queue; the next one learns of it as it boots"
            for beat in unaware:
                # One that names no queue yet is booting, and may take any.
                if queue in beat.queues or (not beat.queues and beat.seen_at >= alive_since):
                    doubts[queue] = f"{beat.host}, pid {beat.pid} has not confirmed it"
        awaited = (beat for beat in unaware if not beat.queues or not beat.queues.keys().isdisjoint(queues))
        if time.monotonic() > deadline or not any(beat.seen_at >= alive_since for beat in awaited):
            return doubts
        time.sleep(_POLL_SECONDS)


def _answer(repository: Repository, asked: list[Row], doubts: dict[str, str]) -> Iterator[Result]:
    now = repository.now()
    certain = [row for row in asked if row.queue_name not in doubts]
    if certain:
        store(repository, [Withdrawn(row.job_id, row.delivery_id, now, True) for row in certain])
    by_delivery: defaultdict[int, list[Row]] = defaultdict(list)
    for row in repository.read_rows({row.job_id for row in asked}):
        by_delivery[row.delivery_id].append(row)
    for before in asked:
        row = max(by_delivery[before.delivery_id], key=lambda row: row.started_at or 0, default=before)
        if row.status == "cancelled" or not _waits(row):
            yield _settled(row)
        else:
            yield Result(
                row.job_id, "requested", doubts.get(row.queue_name, "its worker is silent, and may be alive")
            )


def _settled(row: Row) -> Result:
    if row.status == "cancelled":
        return Result(row.job_id, "cancelled")
    if row.is_open:
        return Result(row.job_id, "too late", "it is already running")
    return Result(row.job_id, "too late", f"it has already run ({row.status})")
