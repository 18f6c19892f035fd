"""Asks workers to drop jobs that have not started, and waits to hear that they will."""

import time
from collections import deque
from collections.abc import Generator, Iterator
from dataclasses import replace

from ...errors import Interrupted, QmonError
from ...lifecycle.records import Withdrawn
from ...lifecycle.rows import Row, by_job
from ...settings import Settings
from ...storage import Repository
from ..actions import Result
from ..cancellations import INDEX, MOST_PENDING, add_request, read_index, retract
from ..heartbeats import HEARTBEATS
from ..jobs import latest_rows
from ..storing import store, storing
from .plan import Pace, Plan
from .selection import Selection

_PAGE = 1000
#: Workers ask about once a second.
_USUAL_SECONDS, _PATIENCE_SECONDS = 2, 5
_POLL_SECONDS = 0.1
#: A job that keeps putting itself back can slip past a request, so its next message gets another.
_ROUNDS = 5


def plan_cancel(repository: Repository, settings: Settings, selection: Selection) -> Plan:
    rows = selection.rows(repository, settings, ["queued"])
    waiting = [row.job_id for row in rows if _waits(row)]
    if sum(read_index(repository).sizes.values()) + len(waiting) > MOST_PENDING:
        raise QmonError(
            f"workers keep at most {MOST_PENDING:,} cancellations; wait, or purge the queue instead"
        )

    def steps(pace: Pace, dry_run: bool) -> Generator[Result, None, None]:
        if dry_run:
            yield from (Result(job_id, "requested") for job_id in waiting)
            return
        # Answers trail the requests, since workers are taking the later jobs meanwhile.
        asked: deque[_Request] = deque()
        try:
            for page in pace.pages(waiting, _PAGE):
                asked.append(_Request(repository, settings, page))
                while pace.is_slow and asked[0].made_at < time.monotonic() - _USUAL_SECONDS:
                    yield from asked.popleft().answers()
        except Interrupted:
            yield from (result for request in asked for result in request.answers())
            raise
        yield from (result for request in asked for result in request.answers())

    return Plan(
        action="cancel",
        what=str(selection),
        count=len(waiting),
        refused=[_answer([row], {}) for row in rows if not _waits(row)],
        steps=steps,
    )


class _Request:
    """For every message of some jobs that waits as it is made."""

    def __init__(self, repository: Repository, settings: Settings, job_ids: list[str]) -> None:
        self._repository, self._settings, self._job_ids = repository, settings, job_ids
        self._rows = list(filter(_waits, repository.read_rows(job_ids)))
        self._number, self.made_at = 0, time.monotonic()
        if self._rows:
            with storing(repository, self._records(self._rows, confirmed=False), [INDEX.lock()]) as changes:
                self._number = add_request(repository, changes, self._rows)

    def answers(self, rounds: int = _ROUNDS) -> Iterator[Result]:
        repository, doubts = self._repository, self._await_workers()
        if certain := [row for row in self._rows if row.queue_name not in doubts]:
            store(repository, self._records(certain, confirmed=True))
        chains = by_job(rows := repository.read_rows(self._job_ids))
        named = {row.delivery_id for row in self._rows}
        awaited = {row.delivery_id for row in rows if _waits(row) or row.status == "cancelled"}
        if started := named - awaited:
            # Or a redelivery of a job that was too late to stop would be dropped.
            retract(repository, self._number, started)
        slipped = {row.job_id for row in rows if _waits(row) and row.delivery_id not in named}
        for job_id in self._job_ids:
            if not (chain := chains[job_id]):
                yield Result(job_id, "too late", "its history is gone")
            elif job_id not in slipped:
                yield _answer(chain, doubts)
            elif rounds == 1:
                yield Result(job_id, "too late", "it keeps starting before workers hear; cancel it again")
        if slipped and rounds > 1:
            for result in _Request(repository, self._settings, sorted(slipped)).answers(rounds - 1):
                yield replace(
                    result, reason=result.reason or "it started once more first, and will not again"
                )

    def _records(self, rows: list[Row], *, confirmed: bool) -> list[Withdrawn]:
        now = self._repository.now()
        return [Withdrawn(row.job_id, row.delivery_id, now, confirmed) for row in rows]

    def _await_workers(self) -> dict[str, str]:
        """By queue, why it is not certain that its jobs will be dropped."""
        queues = {row.queue_name for row in self._rows}
        while True:
            now, beats = self._repository.now(), HEARTBEATS.read_all(self._repository).values()
            taken = {queue for beat in beats if beat.is_alive(now, self._settings) for queue in beat.queues}
            doubts = dict.fromkeys(
                queues - taken, "no worker is taking its queue; the next learns of it as it boots"
            )
            may_yet_hear = False
            for beat in beats:
                is_alive = beat.is_alive(now, self._settings)
                # One that names no queue yet is booting, and may take any.
                its = queues & beat.queues.keys() if beat.queues or not is_alive else queues
                if its and (beat.cancellations < self._number or beat.shipped_through < beat.seen_at):
                    doubts |= dict.fromkeys(its, f"{beat.host}, pid {beat.pid} has not confirmed it")
                    may_yet_hear |= is_alive
            if not may_yet_hear or time.monotonic() > self.made_at + _PATIENCE_SECONDS:
                return doubts
            time.sleep(_POLL_SECONDS)


def _waits(row: Row) -> bool:
    """A job whose worker has died waits to be delivered again."""
    return row.is_open and (row.run_id is None or row.silent_since is not None)


def _answer(chain: list[Row], doubts: dict[str, str]) -> Result:
    [last] = latest_rows(chain).values()
    if any(row.is_open and not _waits(row) for row in chain):
        return Result(last.job_id, "too late", "it is already running")
    for row in chain:
        if _waits(row) and not row.withdrawn:
            return Result(
                last.job_id, "requested", doubts.get(row.queue_name, "its worker is silent, and may be alive")
            )
    if last.status == "cancelled":
        return Result(last.job_id, "cancelled")
    return Result(last.job_id, "too late", f"it has already run ({last.status})")
