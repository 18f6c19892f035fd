"""Proves by counts that messages are gone, or that some have no row. It cannot say which: the oldest go."""

from dataclasses import dataclass
from itertools import pairwise

from ...durations import SECOND
from ...lifecycle.rows import DELAYED, READY
from .case import Case

#: How far the times of rows and of a look at the broker can disagree.
_MARGIN = SECOND // 4
_TRIES = 2
_MOST_COMPARED = 2000


@dataclass(frozen=True)
class Balance:
    #: Rows that the broker did not have.
    surplus: int = 0
    #: When the last of those rows was published, taking them to be the oldest. -1 for none.
    gone_through: int = -1
    #: Messages that no row explains.
    deficit: int = 0


def balance(case: Case, place: int, orphans: int = 0) -> Balance:
    """Compare a settled look with the rows that were published before it, and that no worker has."""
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

    earliest, latest = look.at - _MARGIN, look.at + _MARGIN
    count = rows(latest)
    for _ in range(_TRIES):
        most = count + received - unlisted - in_broker
        least = rows(earliest) - unlisted - in_broker if most > 0 else 0
        if least <= 0:
            return Balance(deficit=max(0, in_broker - count - received) if place == READY else 0)
        # Orphans had started, so they are older than any queued row.
        if most <= orphans:
            return Balance(least)
        gone, through = _likeliest_end(case, place, max(1, least - orphans), most - orphans, latest)
        # If housekeeping has marked some of these rows since they were counted, that skipped real ones.
        counted, count = count, rows(latest)
        if count == counted:
            break
    return Balance(orphans + gone, through)


def _likeliest_end(case: Case, place: int, least: int, most: int, latest: int) -> tuple[int, int]:
    """How many rows went, and when the last of them was published.

    Jobs that came and went around the look leave the number uncertain. It is taken to end at the longest
    pause between sends, since that is where one row too few or too many would put the age furthest off.
    """
    least = max(least, most - _MOST_COMPARED)
    rows = case.repository.read_queued(case.queued(place), "published_at", most - least + 2, least - 1)
    times = [row.published_at or 0 for row in rows]
    pauses = [later - time for time, later in pairwise([*times, case.now])][: most - least + 1]
    if not pauses:
        return least, latest
    longest = max(range(len(pauses)), key=lambda index: (pauses[index], index))
    return least + longest, min(times[longest], latest)
