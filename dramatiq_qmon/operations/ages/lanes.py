"""Which of the queued rows that no worker holds still stand for a waiting job."""

from dataclasses import replace

from ...durations import SECOND
from ...lifecycle.rows import DELAYED, READY
from ...storage import Queued
from .case import Case, Findings, Gone, Tally
from .counting import Balance, balance
from .identities import inquire
from .orphans import find_orphans

#: A younger row is believed without asking, so a healthy queue costs no further read.
YOUNG = 2 * SECOND


def tally_ready(case: Case, tally: Tally, findings: Findings) -> None:
    """The jobs in the broker's queue, with those that a dead worker was running."""
    orphans = find_orphans(case, findings)
    loose = [row for _, row in orphans if row.delivery_id not in case.held_ids]
    queued, counts = case.queued(READY), Balance()
    if case.evidence is not None:
        sample = case.evidence.sample
        counts = balance(case, READY, len(loose))
        tally.untracked += min(counts.deficit, sample.ready + case.abandoned)
        if counts.surplus:
            tally.has_surplus = True
            case.evidence.watch.forget_standing()
        if not sample.has_identities or sample.has_stray_bodies:
            gone = loose[: counts.surplus]
            findings.missing += gone
            orphans = [orphan for orphan in orphans if orphan[1] not in gone]
            counts = replace(counts, surplus=counts.surplus - len(gone))
            queued = replace(queued, published_after=max(counts.gone_through, front(case)))
    elif case.trusts_idleness:
        queued = replace(queued, ready_after=_drained_at(case))
    for since, _ in orphans:
        tally.add(since)
    _tally_lane(case, queued, counts, tally, findings)


def tally_delayed(case: Case, tally: Tally, findings: Findings) -> None:
    """The due jobs that are still on the delay queue."""
    backlog = case.backlog(DELAYED)
    queued, counts = case.queued(DELAYED), Balance()
    if backlog.oldest_ready_at is not None and backlog.oldest_ready_at < case.now - YOUNG:
        if (promoted_through := _promoted_through(case)) >= 0:
            queued = replace(queued, ready_after=promoted_through)
            if backlog.due + backlog.not_due <= case.crew.total("delayed"):
                # Workers still have them all, and only their clocks say that these are not due.
                findings = Findings()
            elif case.evidence is not None and case.evidence.sample.has_identities:
                # Only its id can prove a message gone, so each is asked for.
                _tally_lane(case, case.queued(DELAYED), counts, Tally(), findings)
                findings = Findings()
        elif case.evidence is not None:
            counts = balance(case, DELAYED)
            if not case.evidence.sample.has_identities:
                queued = replace(queued, published_after=counts.gone_through)
    _tally_lane(case, queued, counts, tally, findings)


def _tally_lane(case: Case, queued: Queued, counts: Balance, tally: Tally, findings: Findings) -> None:
    backlog = case.backlog(queued.place)
    count = backlog.due - sum(row.place == queued.place for row in case.spared.values())
    oldest, surplus = backlog.oldest_ready_at, counts.surplus
    if oldest is None or count <= 0:
        return
    if oldest >= case.now - YOUNG:
        tally.add(oldest, count)
        return

    if case.evidence is not None and case.evidence.sample.has_identities:
        inquiry = inquire(case, queued)
        if inquiry.exhausted and counts.gone_through > queued.published_after:
            # A great many are gone. Counts skip most of them, and ids settle the rest.
            queued = replace(queued, published_after=counts.gone_through)
            inquiry = inquire(case, queued)
        findings.missing += inquiry.missing
        tally.exact &= not inquiry.unsure
        tally.blind |= inquiry.exhausted
        survivor, surplus = inquiry.survivor, max(surplus, len(inquiry.missing) + inquiry.unsure)
    elif case.crew.in_doubt and case.settled is None:
        tally.blind = True
        return
    elif queued.published_after < 0 and queued.ready_after < 0:
        # No row is ruled out, which saves a read for each of very many queues.
        tally.add(oldest, max(1, count - surplus))
        return
    else:
        survivor = next(iter(case.repository.read_queued(queued, "ready_at", 1)), None)

    whole = case.queued(queued.place)
    if queued.published_after >= 0:
        findings.ranges.append(Gone(whole, False, queued.published_after))
    if queued.ready_after >= 0:
        findings.ranges.append(Gone(whole, True, queued.ready_after))
    if survivor is not None and (survivor.ready_at or 0) <= case.now:
        tally.add(survivor.ready_at, max(1, count - surplus))


def front(case: Case) -> int:
    """RabbitMQ delivers in order, so what a worker has just received shows that all before it has left."""
    listed_all = all(member.load.held == len(member.load.held_since) for member in case.crew.live)
    if case.evidence is None or case.settled is None or not listed_all:
        return -1
    return case.evidence.watch.front_by(case.settled.at)


def _drained_at(case: Case) -> int:
    """Capped by every live worker's last report, since one of them may have taken a job just before."""
    drained = max((member.load.drained_at or -1 for member in case.crew.live), default=-1)
    return min([drained, *(member.beat.seen_at - YOUNG for member in case.crew.live)])


def _promoted_through(case: Case) -> int:
    """Where live workers keep every delayed message, none is due before the first that they name."""
    live = case.crew.live
    if case.evidence is not None and case.settled is not None:
        sample, reporting = case.evidence.sample, {member.load.witness for member in live}
        elsewhere = any(count for client, count in sample.taken_delayed.items() if client not in reporting)
        # A worker that loses its connection forgets its delayed messages, and Redis still has them as taken.
        taken = min(sum(look.taken_delayed.values()) for look in (sample, case.settled.sample))
        forgotten = taken > case.crew.total("delayed")
        if not live or sample.delayed or case.settled.sample.delayed or elsewhere or forgotten:
            return -1
        until = case.settled.at - YOUNG
    elif case.trusts_idleness and not any(member.load.delayed for member in case.crew.silent):
        until = _drained_at(case)
    else:
        return -1
    # A due time and its row's `ready_at` are rounded differently.
    return min([until, *(member.load.next_due - SECOND for member in live if member.load.next_due)])
