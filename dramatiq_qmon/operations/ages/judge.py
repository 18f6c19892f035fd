"""Joins a ledger with the broker's latest samples, queue by queue."""

from collections import defaultdict
from collections.abc import Callable, Collection
from functools import partial

from ...brokers.inspector import BrokerSample
from ...durations import SECOND
from ...lifecycle.totals import STARTS
from ...settings import Settings
from ...storage import Backlog, Repository, Row
from .case import Case, Evidence, Findings
from .crew import FRESH, Member, Outage
from .ledger import Ledger
from .reckoning import reckon
from .snapshot import QueueState
from .strays import loses_jobs_to_strays
from .watch import Clients, Look, QueueWatch

#: Takes a queue, message ids, and whether to look in the delay queue.
Find = Callable[[str, Collection[str], bool], set[str]]


class Judge:
    """One round. `own_ids` are those of the inspected broker."""

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        ledger: Ledger,
        outage: Outage | None,
        own_ids: Collection[int],
    ) -> None:
        self._repository = repository
        self._settings = settings
        self._ledger = ledger
        self._own_ids = own_ids
        self._cases: defaultdict[str, dict[bool, Case]] = defaultdict(dict)
        self._last_seen = {process_id: beat.seen_at for process_id, beat in ledger.heartbeats.items()}
        self.findings = Findings()

        for process_id, beat in ledger.heartbeats.items():
            for name, load in beat.queues.items():
                case = self._case(name, load.broker_id in own_ids)
                case.crew.add(Member(process_id, beat, load), ledger.now, case.timeout, outage)
        for row in ledger.running:
            self._case(row.queue_name, row.broker_id in own_ids).running.append(row)
        for lane, backlog in ledger.backlogs.items():
            case = self._case(lane.queue_name, lane.broker_id in own_ids)
            case.broker_ids.add(lane.broker_id)
            case.backlogs[lane.place] = _merged(backlog, case.backlog(lane.place))

    def hear_broker(
        self, sample: BrokerSample, watches: dict[str, QueueWatch], clients: Clients, find: Find
    ) -> None:
        receipts = {
            name: self._case(name, True).crew.receipts_since(queue.at - FRESH)
            for name, queue in sample.queues.items()
            if not queue.has_identities
        }
        rows = self._repository.read_rows({one.job_id for some in receipts.values() for one in some})
        published = {row.delivery_id: _published_after(row) for row in rows if row.broker_id in self._own_ids}
        for name, queue in sample.queues.items():
            case, watch = self._case(name, True), watches[name]
            live = case.crew.live
            fresh = [member for member in live if member.beat.seen_at >= queue.at - FRESH]
            # A time in the future comes from a sender whose clock has jumped.
            dated = [
                one for one in receipts.get(name, ()) if 0 < published.get(one.delivery_id, 0) < queue.at
            ]
            look = Look(
                queue,
                {member.process_id: member.load.taken for member in live},
                min((published[one.delivery_id] - SECOND // 4 for one in dated), default=-1),
                min((one.after for one in dated), default=0),
            )
            watch.add(look, all_consumers_report=queue.consumers == sum(m.load.consumers for m in fresh))
            case.evidence = Evidence(watch, clients, partial(find, name))

    def trust_idle_workers(self) -> None:
        for cases in self._cases.values():
            cases[False].trusts_idleness = True

    def queues(self) -> list[QueueState]:
        states = []
        for name in self._ledger.queues | self._cases.keys():
            by_owner = self._cases.get(name) or {False: self._case(name, False)}
            cases = [by_owner[is_own] for is_own in (True, False) if is_own in by_owner]
            states.append(reckon(cases, self._ledger.pools.pool_of(name), self._settings, self.findings))
        return states

    def journal_lag(self) -> float:
        """A silent process counts only while its broker shows it alive: a dead one's journal is adopted."""
        ledger = self._ledger
        lingering = {
            m.process_id for cases in self._cases.values() for case in cases.values() for m in case.lingering
        }
        alive_since = ledger.now - self._settings.heartbeat_timeout * SECOND
        alive = (
            beat for key, beat in ledger.heartbeats.items() if beat.seen_at >= alive_since or key in lingering
        )
        return max([0, *(ledger.now - beat.shipped_through for beat in alive)]) / SECOND

    def split_database(self) -> str | None:
        """What to change, if producers and workers write to different databases."""
        ledger, advice = self._ledger, "give every process QueueMonitor and the same QMON_DATABASE_URL"
        if ledger.strangers:
            hosts = ", ".join(sorted({stranger.host for stranger in ledger.strangers}))
            return f"workers on {hosts} run jobs whose producer writes to another database; {advice}"
        was_ever_worked = bool(ledger.heartbeats) or any(series[0] == STARTS for series in ledger.totals)
        witnesses = {load.witness for beat in ledger.heartbeats.values() for load in beat.queues.values()}
        for case in (cases[True] for cases in self._cases.values() if True in cases):
            if loses_jobs_to_strays(case, witnesses, was_ever_worked=was_ever_worked):
                return f"jobs leave {case.queue_name} for workers that do not write here; {advice}"
        return None

    def _case(self, queue_name: str, is_own: bool) -> Case:
        cases = self._cases[queue_name]
        if is_own not in cases:
            cases[is_own] = Case(
                queue_name=queue_name,
                now=self._ledger.now,
                timeout=round(self._settings.heartbeat_timeout * SECOND),
                vanish_timeout=round(self._settings.vanish_timeout * SECOND),
                repository=self._repository,
                held_rows=self._ledger.held_rows,
                last_seen=self._last_seen,
            )
        return cases[is_own]


def _published_after(row: Row) -> int:
    """A time before its message joined the queue, or 0."""
    # A sender may note its publish late, and a row that has started no longer has that time.
    if row.published_at and row.ready_at:
        return min(row.published_at, row.ready_at)
    return (row.enqueued_at or 0) if row.clock_checked else 0


def _merged(one: Backlog, other: Backlog) -> Backlog:
    oldest = min(filter(None, (one.oldest_ready_at, other.oldest_ready_at)), default=None)
    return Backlog(one.due + other.due, one.not_due + other.not_due, oldest)
