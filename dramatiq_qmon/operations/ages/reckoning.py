"""One queue's state, from its cases."""

from ...durations import SECOND
from ...lifecycle.rows import DELAYED, MISSING, READY
from ...settings import Settings
from ...settings.pool_table import Pool
from ...storage import Row
from .case import Case, Findings, Tally
from .crew import FRESH
from .lanes import YOUNG, front, tally_delayed, tally_ready
from .snapshot import QueueState
from .untracked import tally_untracked


def reckon(cases: list[Case], pool: Pool, settings: Settings, findings: Findings) -> QueueState:
    """The first case is that of the inspected broker, if there is one."""
    tallies = [_tally(case, findings) for case in cases]
    now, evidence = cases[0].now, cases[0].evidence
    age = max(now - (tally.oldest_ready_at or now) for tally in tallies)
    blind = any(tally.blind for tally in tallies)
    threads = sum(case.crew.total("threads") for case in cases)
    busy = sum(case.crew.total("busy_threads") for case in cases)
    # Workers that do not report are no reason to say that there are none.
    threads_known = threads > 0 or not (blind or cases[0].has_unreported_consumers)
    return QueueState(
        name=cases[0].queue_name,
        pool=pool,
        age=None if blind and age <= 0 else max(age, 0) / SECOND,
        age_exact=not blind and all(tally.exact for tally in tallies),
        waiting=None if blind else sum(tally.waiting for tally in tallies),
        delayed=sum(tally.delayed for tally in tallies),
        running=None if blind else sum(case.crew.total("running") for case in cases),
        dead=evidence.sample.dead if evidence else None,
        untracked=sum(tally.untracked for tally in tallies),
        stuck=sum(is_stuck(row, now, settings) for case in cases for row in case.running),
        busy_threads=busy if threads_known else None,
        idle_threads=threads - busy if threads_known else None,
    )


def is_stuck(row: Row, now: int, settings: Settings) -> bool:
    limit = row.time_limit_us
    allowed = settings.stuck_timeout * SECOND if limit is None else limit + settings.stuck_grace * SECOND
    return row.status == "processing" and now - (row.started_at or now) > allowed


def _tally(case: Case, findings: Findings) -> Tally:
    tally, own = Tally(), Findings()
    for row in case.spared.values():
        tally.add(min(row.ready_at or case.now, case.now))
        if row.place == MISSING and row.delivery_id in case.held_ids:
            findings.found.append(row)
    tally_ready(case, tally, own)
    overdue = tally.waiting
    tally_delayed(case, tally, own)
    overdue = tally.waiting - overdue
    tally_untracked(case, tally)
    _count(case, tally, overdue)

    crew = case.crew
    unconfirmed = crew.silent if case.evidence is None else case.lingering
    overdue_beat = any(member.beat.seen_at < case.now - FRESH for member in crew.live)
    tally.exact &= not overdue_beat and not any(
        member.beat.seen_at > case.now - case.vanish_timeout for member in unconfirmed
    )
    tally.blind |= any(member in unconfirmed for member in crew.awaited)
    tally.blind |= _silent_worker_may_hold_jobs(case, tally)
    findings.found += own.found
    # Nothing is written down while a worker may yet account for it.
    if not crew.in_doubt and not case.lingering:
        findings.missing += own.missing
        findings.ranges += own.ranges
    return tally


def _silent_worker_may_hold_jobs(case: Case, tally: Tally) -> bool:
    """It is alive and no longer says what it has started, so its prefetched jobs cannot be seen."""
    if case.evidence is None or not case.lingering:
        return False
    if case.evidence.sample.has_identities:
        taken = case.evidence.sample.taken
        # Threads that were busy with other queues cannot have started these.
        return any(
            len(taken.get(member.load.witness or "", ()))
            > member.load.threads - member.load.busy_threads + member.load.running
            for member in case.lingering
        )
    if tally.has_surplus:
        return True
    first = case.repository.read_queued(case.queued(READY), "published_at", 1)
    return any((row.published_at or 0) <= front(case) for row in first)


def _count(case: Case, tally: Tally, overdue: int) -> None:
    """Rows that are gone but not yet looked at would swell the counts, so the broker's cap them."""
    tally.delayed = case.backlog(DELAYED).not_due + case.backlog(READY).not_due
    if case.evidence is None:
        return
    sample, crew = case.evidence.sample, case.crew
    possible = sample.ready + case.abandoned + crew.total("held") + overdue
    if tally.waiting > possible:
        tally.waiting = min(tally.waiting, max(1, possible + _in_transit(case, READY)))
    kept = max(crew.total("delayed"), sum(sample.taken_delayed.values()))
    seen = max(0, sample.delayed + kept - overdue)
    if seen >= tally.delayed:
        tally.delayed = seen
    elif sample.has_identities or not case.has_unreported_consumers:
        tally.delayed = min(tally.delayed, seen + _in_transit(case, DELAYED))


def _in_transit(case: Case, place: int) -> int:
    """The newest rows may be on their way into the broker, or from it into a heartbeat."""
    backlog = case.backlog(place)
    if not (total := backlog.due + backlog.not_due):
        return 0
    return max(
        0, total - case.repository.count_published(case.queue_name, place, case.broker_ids, case.now - YOUNG)
    )
