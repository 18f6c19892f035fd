"""Proves by counts that messages are gone, or that some have no row. It cannot say which: the oldest go."""

from dataclasses import dataclass

from ...durations import SECOND
from ...lifecycle.rows import DELAYED, READY
from .case import Case

#: How far the times of rows and of a look at the broker can disagree.
_MARGIN = SECOND // 4
_TRIES = 2


@dataclass(frozen=True)
class Balance:
    #: Rows that the broker did not have.
    surplus: int = 0
    #: When the last of those rows was published, taking them to be the oldest. -1 for none.
    gone_through: int = -1
    #: Messages that no row explains.
    deficit: int = 0


def balance(case: Case, place: int, orphans: int = 0) -> Balance:
    """Compare a settled look with the rows that were published before it, and that no worker has.

    A surplus is reported only where it is certain. Its size then errs high, since one row too few would
    leave the oldest of the purged ageing for ever, and one too many costs a moment of age.
    """
    look = case.settled
    if look is None:
        return Balance()
    if place == DELAYED:
        in_broker = look.sample.delayed + case.crew.total("delayed")
        unlisted = received = 0
    else:
        in_broker = look.sample.ready + case.abandoned
        unlisted = sum(member.load.held - len(member.load.held_since) for member in case.crew.live)
        received = sum(
            max(0, m.load.taken - look.taken.get(m.process_id, m.load.taken)) for m in case.crew.live
        )

    def rows(until: int) -> int:
        held = sum(row.place == place and (row.published_at or 0) <= until for row in case.spared.values())
        published = (
            case.repository.count_published(case.queue_name, place, case.broker_ids, until)
            if case.backlogs.get(place)
            else held
        )
        return published - held + orphans

    latest = look.at + _MARGIN
    count = rows(latest)
    if count + received <= in_broker or rows(look.at - _MARGIN) - unlisted <= in_broker:
        return Balance(deficit=max(0, in_broker - count - received) if place == READY else 0)
    for _ in range(_TRIES):
        surplus = count + received - unlisted - in_broker
        # Orphans had started, so they are older than any queued row.
        if surplus <= orphans:
            return Balance(max(0, surplus))
        last = case.repository.read_queued(case.queued(place), "published_at", 1, surplus - orphans - 1)
        # If housekeeping has marked some of these rows since they were counted, that skipped real ones.
        counted, count = count, rows(latest)
        if count == counted:
            break
    return Balance(surplus, min([latest, *(row.published_at or 0 for row in last)]))
