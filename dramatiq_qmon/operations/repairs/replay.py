"""Sends finished jobs again, as they first were.

A message is sent inside the transaction that locks its job and stores its new row. So two replays send it
once, and one that crashes leaves the job free for the next.
"""

import json
from collections import defaultdict
from collections.abc import Collection, Generator, Iterator
from typing import Any

from dramatiq import Message

from ...brokers.depot import Depot, Letter, decode
from ...durations import SECOND
from ...ids import id_of
from ...lifecycle.records import Delivery, Details, Enqueued
from ...lifecycle.rows import FAILURES, Row
from ...settings import Settings
from ...storage import Repository
from ...text import NAME_LIMIT, counted
from ..actions import Result
from ..dispatch import redis_id_of, stamped
from ..jobs import latest_rows
from ..storing import storing
from .plan import Pace, Plan
from .reach import Reach
from .selection import Selection

_PAGE = 100
#: A worker reports a rejection just before the broker hears of it.
_REJECTING = 2 * SECOND


def plan_replay(repository: Repository, settings: Settings, depot: Depot, selection: Selection) -> Plan:
    rows = selection.rows(repository, settings, FAILURES)
    ready = [row for row in rows if not row.is_open]
    succeeded = sum(row.status == "completed" for row in ready)
    return Plan(
        note=f"This includes {counted(succeeded, 'job')} that succeeded." if succeeded else None,
        action="replay",
        what=str(selection),
        count=len(ready),
        refused=[Result(row.job_id, "refused", _why_open(row)) for row in rows if row.is_open],
        steps=lambda pace, dry_run: Replayer(repository, depot, pace, dry_run=dry_run).replay(ready),
    )


class Replayer:
    def __init__(self, repository: Repository, depot: Depot, pace: Pace, *, dry_run: bool) -> None:
        self._repository, self._depot, self._pace, self._dry_run = repository, depot, pace, dry_run
        self._reach = Reach(repository, depot)

    def replay(self, rows: Collection[Row]) -> Generator[Result, None, None]:
        """Each row is its job's latest. An open one is stuck, and is sent again although it still runs."""
        by_queue: defaultdict[str, dict[int, Row]] = defaultdict(dict)
        for row in rows:
            by_queue[row.queue_name][row.delivery_id] = row
        if newest := max((row.changed_at for row in rows if row.dead), default=0):
            self._depot.pause(min(max(0, newest + _REJECTING - self._repository.now()), _REJECTING) / SECOND)
        for queue_name, remaining in by_queue.items():
            with self._depot.sorting(queue_name):
                wanted = {one: row.broker_message_id for one, row in remaining.items() if row.dead}
                found = self._depot.dead_letters(queue_name, wanted)
                for page in self._pages(
                    (remaining.pop(one), letter) for one, letter in found if one in remaining
                ):
                    yield from self._send(queue_name, page)
                for some in self._pages(iter(remaining.values())):
                    details = self._repository.read_details([row.id for row in some if row.has_details])
                    originals = [(row, self._original(row, details.get(row.id))) for row in some]
                    yield from (
                        Result(row.job_id, "refused", why) for row, why in originals if isinstance(why, str)
                    )
                    yield from self._send(
                        queue_name, [(r, one) for r, one in originals if isinstance(one, Letter)]
                    )

    def _pages(self, items: Iterator[Any]) -> Iterator[list[Any]]:
        return self._pace.pages(items, _PAGE, self._depot.pause)

    def _original(self, row: Row, details: Details | None) -> Letter | str:
        """For a job with no dead letter: its message, or why there is none to send."""
        if obstacle := self._reach.obstacle(row.broker_id):
            return obstacle
        body = row.broker_message_id and self._depot.holds(row.queue_name, row.broker_message_id)
        if body and not row.is_open:
            return "the broker still holds its message, and will deliver it again"
        # The second is there if an earlier replay crashed after it had sent.
        if message := decode(body or self._depot.holds(row.queue_name, redis_id_of(_delivery_id(row)))):
            return Letter(message)
        lacking = "its dead letter is gone" if row.dead else "it has no dead letter"
        if details is None or details.arguments is None:
            return f"{lacking}, and its arguments were not kept (see keep_arguments)"
        if not details.arguments_whole or NAME_LIMIT in map(
            len, (row.job_id, row.actor_name, row.queue_name)
        ):
            return f"{lacking}, and its stored arguments or options are masked or cut"
        call, options = json.loads(details.arguments), json.loads(details.options or "{}")
        return Letter(
            Message(row.queue_name, row.actor_name, tuple(call["args"]), call["kwargs"], options, row.job_id)
        )

    def _send(self, queue_name: str, page: list[tuple[Row, Letter]]) -> list[Result]:
        now, sent = self._repository.now(), set[str]()
        fresh = {row.job_id: self._renew(row, letter, now) for row, letter in page}

        def send_unchanged(stored: list[Row]) -> set[str]:
            latest, own = latest_rows(stored), {row.id for row, _ in page}
            # An operator has given up on a resolved run, and knows that it may go on.
            busy = {
                row.job_id for row in stored if row.is_open and row.resolved_at is None and row.id not in own
            }
            for row, _ in page:
                current = latest.get(row.job_id)
                if (
                    current
                    and (current.id, current.status) == (row.id, row.status)
                    and row.job_id not in busy
                ):
                    sent.add(row.job_id)
            if sent and not self._dry_run:
                self._depot.send(
                    queue_name, [letter for job_id, (letter, _) in fresh.items() if job_id in sent]
                )
            return sent

        if self._dry_run:
            send_unchanged(self._repository.read_rows(fresh.keys()))
        elif page:
            with storing(self._repository, [record for _, record in fresh.values()], approve=send_unchanged):
                pass
        return [
            Result(job_id, "replayed")
            if job_id in sent
            else Result(job_id, "refused", "it is under way again, or someone else has just replayed it")
            for job_id in fresh
        ]

    def _renew(self, row: Row, letter: Letter, now: int) -> tuple[Letter, Enqueued]:
        """With fresh retries and a fresh age."""
        is_sure = row.broker_id and not self._reach.obstacle(row.broker_id)
        delivery = Delivery(
            _delivery_id(row),
            row.job_id,
            row.actor_name,
            row.queue_name,
            now,
            now,
            parent_job_id=row.parent_job_id,
            broker_id=row.broker_id if is_sure else self._depot.address.id,
            hidden=row.hidden,
            display_name=row.display_name,
            tags=row.tags,
            batch_id=row.batch_id,
            probe=row.probe,
        )
        message, record = stamped(self._depot, letter.message, delivery)
        return Letter(message, letter.receipt), record


def _delivery_id(row: Row) -> int:
    """The same for every replay of this row, so that a repeat after a crash is recognised as one."""
    return id_of("replay", row.id)


def _why_open(row: Row) -> str:
    if row.status == "queued":
        return "it is still waiting"
    if row.status == "processing":
        return "it is running; if it is stuck, `qmon stuck --retry` sends it again"
    if row.resolved_at is not None:
        return "its stuck run may still be going; `qmon stuck --retry JOB_ID` sends it again all the same"
    if row.status == "cancelled":
        return "the broker still holds its message, until a worker drops it"
    return "the broker still holds its message; if its worker died on Redis, `qmon recover` hands it back"
