"""Waiting jobs that have no row, and all that the broker can prove while the database is down."""

from collections.abc import Iterator
from dataclasses import replace

from ...brokers.messages import Sighting
from .case import Case, Evidence, Tally
from .crew import FRESH
from .lanes import YOUNG
from .snapshot import QueueState


def tally_untracked(case: Case, tally: Tally) -> None:
    in_broker = tally.untracked
    running = {row.delivery_id for row in case.running}
    held = {
        one.delivery_id: one.since
        for member in case.crew.live
        # An overdue heartbeat may list jobs that have since run elsewhere.
        if member.beat.seen_at >= case.now - FRESH
        for one in member.load.held_since
        if one.delivery_id not in case.held_rows
        and one.delivery_id not in running
        and one.since < member.beat.seen_at - YOUNG // 2
    }
    bounds = list(held.values())
    dated: dict[Sighting, int] = {}
    if case.evidence is not None:
        sample = case.evidence.sample
        if case.settled is not None:
            case.evidence.watch.had_untracked = in_broker > 0
        elif case.evidence.watch.had_untracked or not case.backlogs:
            # Otherwise the difference is only the rows that are still on their way.
            in_broker = max(
                0, sample.ready - sum(backlog.due + backlog.not_due for backlog in case.backlogs.values())
            )
        dated = _dated_without_row(case, case.evidence, tally.oldest_ready_at, bool(in_broker or held))
        if in_broker and (since := case.evidence.watch.standing_since()) is not None:
            # Above 0 even at first sight, since 0 would say that nothing waits.
            bounds.append(min(since, case.now - 1000))
        # Messages that carry their own time make the age exact again.
        undated = held.keys() - {sighting.delivery_id for sighting in dated}
        head_is_dated = sample.has_identities and all(
            s.ready_at for s in sample.sightings[: bool(sample.ready)]
        )
        tally.exact &= not undated and (not in_broker or head_is_dated)
    else:
        tally.exact &= not held
    tally.untracked = max(in_broker + len(held), len(dated))
    tally.add(min([*bounds, *dated.values()], default=None), tally.untracked)


def _dated_without_row(
    case: Case, evidence: Evidence, oldest: int | None, suspected: bool
) -> dict[Sighting, int]:
    """The sighted messages that wait and have no row to date them."""
    present = case.unreported_clients | {member.load.witness for member in case.crew.live}
    in_hand = {one for client, ids in evidence.sample.taken.items() if client in present for one in ids}
    # Without a reason for suspicion, only a message that would raise the age is worth a read.
    before = (case.now if suspected or oldest is None else oldest) - YOUNG // 2
    candidates = {
        sighting: ready_at
        for sighting, ready_at in _timed(evidence)
        if ready_at < before and (sighting.message_id not in in_hand or sighting.delivery_id in case.held_ids)
    }
    rows = case.repository.read_rows(
        {sighting.job_id for sighting in candidates if sighting.job_id is not None}
    )
    # A message whose row has started is a redelivery or a dead letter put back, and its time is stale.
    known = {row.delivery_id for row in rows if row.missing_since is None or row.run_id is not None}
    return {
        sighting: ready_at for sighting, ready_at in candidates.items() if sighting.delivery_id not in known
    }


def proven_by_broker(evidence: Evidence, now: int, timeout: int) -> int | None:
    """A time since which some job has surely waited."""
    takers = {one: client for client, ids in evidence.sample.taken.items() for one in ids}
    times = [evidence.watch.standing_since() or now]
    for sighting, ready_at in _timed(evidence):
        if (client := takers.get(sighting.message_id)) is None:
            times.append(ready_at)
        elif (active_at := evidence.clients.active_at(client)) and active_at < now - timeout:
            # It may have been running until its worker died.
            times.append(max(ready_at, active_at))
    # A message that was only just seen proves nothing about those that workers hold.
    return min(times) if min(times) < now - YOUNG // 2 else None


def without_broker(queue: QueueState, *, had_untracked: bool) -> QueueState:
    """Rows say nothing of untracked jobs, so those are not over just because the broker is down."""
    if had_untracked:
        queue = replace(queue, age=queue.age or None, age_exact=False, waiting=None)
    return replace(queue, untracked=None)


def _timed(evidence: Evidence) -> Iterator[tuple[Sighting, int]]:
    for sighting in evidence.sample.sightings:
        if (ready_at := evidence.watch.ready_at(sighting)) is not None:
            yield sighting, ready_at
