"""Asks Redis for each of the oldest rows' messages by id."""

from dataclasses import dataclass, field

from ...lifecycle.rows import DELAYED
from ...storage import Queued, Row
from .case import Case
from .watch import SETTLING

#: Rows asked about in one round: a few, and then more only while they keep being gone.
_PAGES = (20, 480, 1500)


@dataclass
class Inquiry:
    #: The oldest due row whose message still waits.
    survivor: Row | None = None
    missing: list[Row] = field(default_factory=list)
    #: Taken by a worker that does not say whether it has started them.
    unsure: int = 0
    #: Every row that there was time for was gone.
    exhausted: bool = False


def inquire(case: Case, queued: Queued) -> Inquiry:
    assert case.evidence is not None
    inquiry, delayed = Inquiry(), queued.place == DELAYED
    unexplained = taken_without_report(case)
    absent: dict[int, int] = {}
    skip = 0
    for size in _PAGES:
        rows = [
            row
            for row in case.repository.read_queued(queued, "ready_at", size, skip)
            if (row.ready_at or 0) <= case.now
        ]
        existing = case.evidence.find(
            [row.broker_message_id for row in rows if row.broker_message_id], delayed
        )
        for row in rows:
            if row.broker_message_id in unexplained:
                inquiry.unsure += 1
            elif row.broker_message_id is not None and row.broker_message_id not in existing:
                absent[row.id] = case.evidence.watch.absent.get(row.id, case.now)
                # Promotion gives a message a new id, and the worker's record of that takes a moment.
                if not (delayed and case.crew.live) or absent[row.id] <= case.now - SETTLING:
                    inquiry.missing.append(row)
                    continue
                inquiry.survivor = inquiry.survivor or row
            else:
                inquiry.survivor = inquiry.survivor or row
        if inquiry.survivor or len(rows) < size:
            break
        skip += size
    else:
        inquiry.exhausted = True
    if delayed:
        case.evidence.watch.absent = absent
    return inquiry


def taken_without_report(case: Case) -> set[str]:
    assert case.evidence is not None
    clients = case.unreported_clients | {
        member.load.witness for member in case.crew.live if member.is_lagging
    }
    return {
        message_id
        for client, ids in case.evidence.sample.taken.items()
        if client in clients
        for message_id in ids
    }
