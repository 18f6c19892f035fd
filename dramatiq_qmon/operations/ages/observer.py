"""Takes snapshots, in time even when a source hangs. Later ones build on what earlier ones saw."""

import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial

from ...brokers.inspector import BrokerSample, Inspector
from ...durations import SECOND
from ...settings import Settings
from ...settings.pool_table import PoolTable
from ...storage import Repository
from ..clock import Clock
from ..probes import PROBES
from .case import Evidence, Findings
from .crew import Outage
from .judge import Judge
from .ledger import Ledger, read_ledger
from .overflow import bounded
from .ownership import Ownership
from .snapshot import QueueState, Snapshot
from .sources import Source, SourceDown
from .untracked import proven_by_broker, without_broker
from .watch import SETTLING, Clients, Look, QueueWatch

#: Shares of the time allowed: until the broker is asked even if the database has not answered, until both
#: must have, and until the broker must have answered further questions.
_ASK_BROKER, _FIRST_ANSWERS, _LAST_QUESTION = 0.2, 0.75, 0.9


class Observer:
    """For one thread at a time. With no `seconds`, it waits for the sources as long as they take."""

    def __init__(
        self,
        repository: Repository,
        settings: Settings,
        inspector: Inspector | None = None,
        *,
        seconds: float | None = None,
        with_totals: bool = True,
    ) -> None:
        #: What the last snapshot concluded about rows.
        self.findings = Findings()
        self._repository = repository
        self._settings = settings
        self._inspector = inspector
        self._seconds = seconds or 3600
        self._clock = Clock()
        self._read_ledger = partial(read_ledger, repository, settings, self._clock, with_totals=with_totals)
        self._database = Source("database", settings.explain, in_thread=seconds is not None)
        self._broker = Source("broker", self._explain_broker, in_thread=seconds is not None)
        self._ownership = Ownership(inspector.address) if inspector else None
        self._watches: defaultdict[str, QueueWatch] = defaultdict(QueueWatch)
        self._clients = Clients()
        self._ledger: Ledger | None = None
        self._mismatch: str | None = None
        #: The queues that had jobs without rows when the broker last answered.
        self._untracked: set[str] = set()
        self._is_down = False
        self._outage: Outage | None = None

    def close(self) -> None:
        if self._inspector is not None:
            self._inspector.close()

    def observe_settled(self) -> Snapshot:
        """For a single report: looks again after a moment if the broker's counts have a say."""
        snapshot = self.observe()
        if (
            self._inspector
            and not any(snapshot.sources.values())
            and any(q.age != 0 or q.waiting for q in snapshot.queues)
        ):
            time.sleep(1.5 * SETTLING / SECOND)
            snapshot = self.observe()
        return snapshot

    def observe(self, database_problem: str | None = None) -> Snapshot:
        """`database_problem` says that the database takes no writes, so that what it answers is stale."""
        began = time.monotonic()
        self.findings = Findings()
        sources: dict[str, str | None] = {"database": database_problem}
        reading = self._database.start(self._read_ledger)
        if reading.succeeds_by(began + _ASK_BROKER * self._seconds):
            self._ledger = reading.result(0)
        sample = self._sample(sources, began + _FIRST_ANSWERS * self._seconds)
        try:
            ledger = self._ledger = reading.result(began + _FIRST_ANSWERS * self._seconds)
            if database_problem is None:
                return self._judge_in_time(ledger, sample, sources, began)
        except SourceDown as down:
            sources["database"] = str(down)
        return self._without_database(sample, sources)

    def _sample(self, sources: dict[str, str | None], deadline: float) -> BrokerSample | None:
        if (inspector := self._inspector) is None:
            return None
        ledger = self._ledger

        def sample() -> BrokerSample:
            if ledger is None:
                return inspector.sample((), (), ())
            for beat in ledger.heartbeats.values():
                for name, load in beat.queues.items():
                    if load.witness:
                        inspector.expect(name, load.witness)
            return inspector.sample(ledger.queues, ledger.active_queues, ledger.witnesses)

        try:
            sources["broker"] = None
            result = self._broker.start(sample).result(deadline)
        except SourceDown as down:
            sources["broker"] = str(down)
            self._watches.clear()
            return None
        for name in self._watches.keys() - result.queues.keys():
            del self._watches[name]
        self._clients.update(result.clients, self._clock.now())
        for queue in result.queues.values():
            queue.at += self._clock.offset
        return result

    def _judge_in_time(
        self,
        ledger: Ledger,
        sample: BrokerSample | None,
        sources: dict[str, str | None],
        began: float,
    ) -> Snapshot:
        if self._is_down and self._outage:
            self._outage = Outage(self._outage.began_at, ledger.now)
        self._is_down = False
        if self._outage and ledger.now > self._outage.ended_at + self._settings.silence_timeout * SECOND:
            self._outage = None
        try:
            judging = partial(self._judge, ledger, sample, sources, began + _LAST_QUESTION * self._seconds)
            snapshot, self.findings = self._database.start(judging).result(began + self._seconds)
        except SourceDown as down:
            if down.source != "broker":
                raise
            return self._judge_in_time(ledger, None, sources | {"broker": str(down)}, began)
        return snapshot

    def _judge(
        self,
        ledger: Ledger,
        sample: BrokerSample | None,
        sources: dict[str, str | None],
        deadline: float,
    ) -> tuple[Snapshot, Findings]:
        def find(queue_name: str, message_ids: Collection[str], delayed: bool) -> set[str]:
            assert self._inspector is not None
            asking = partial(self._inspector.find, queue_name, message_ids, delayed=delayed)
            return self._broker.start(asking).result(deadline) if message_ids else set()

        own_ids: Collection[int] = ()
        aliases = []
        if sample and self._ownership:
            alive_since = ledger.now - round(self._settings.heartbeat_timeout * SECOND)
            aliases = self._ownership.learn(ledger, sample, alive_since)
            self._mismatch = self._ownership.mismatch(ledger, alive_since)
            own_ids = self._ownership.ids
        judge = Judge(self._repository, self._settings, ledger, self._outage, own_ids)
        if sample and not self._mismatch:
            judge.hear_broker(sample, self._watches, self._clients, find)
        elif self._inspector is None:
            judge.trust_idle_workers()
        problems = {"broker_mismatch": self._mismatch, "split_database": judge.split_database()}
        judge.findings.aliases = aliases
        queues = judge.queues()
        if sample:
            self._untracked = {q.name for q in queues if q.untracked and (q.age or 0) * SECOND > SETTLING}
        elif self._inspector:
            queues = [without_broker(queue, had_untracked=queue.name in self._untracked) for queue in queues]
        snapshot = Snapshot(
            queues=_in_order(bounded(queues, ledger.counted_queues)),
            sources=sources,
            misconfigured={reason: advice for reason, advice in problems.items() if advice},
            totals=ledger.totals,
            probes=PROBES.read_all(self._repository),
            journal_lag=judge.journal_lag(),
        )
        return snapshot, judge.findings

    def _without_database(self, sample: BrokerSample | None, sources: dict[str, str | None]) -> Snapshot:
        """The last known thresholds, or else the configured ones, and the ages that the broker proves."""
        if not self._is_down:
            began_at = self._outage.began_at if self._outage else self._ledger.now if self._ledger else 0
            self._is_down, self._outage = True, Outage(began_at, 0)
        pools = self._ledger.pools if self._ledger else PoolTable(self._settings.pools)
        names = self._ledger.queues if self._ledger else pools.named
        states = {name: QueueState(name=name, pool=pools.pool_of(name)) for name in names}
        for name, queue in sample.queues.items() if sample and not self._mismatch else ():
            watch = self._watches[name]
            watch.add(Look(queue), all_consumers_report=queue.consumers == 0)
            evidence = Evidence(watch, self._clients, lambda *_: set())
            since = proven_by_broker(evidence, queue.at, round(self._settings.heartbeat_timeout * SECOND))
            age = None if since is None else (queue.at - since) / SECOND
            states[name] = QueueState(name=name, pool=pools.pool_of(name), age=age, dead=queue.dead)
        return Snapshot(queues=_in_order(bounded(list(states.values()), set())), sources=sources)

    def _explain_broker(self, error: Exception) -> str:
        assert self._inspector is not None
        reason = next(iter(str(error).splitlines()), "") or type(error).__name__
        return str(self._settings.error("broker_url", f"cannot use {self._inspector.address}: {reason}"))


def _in_order(queues: Collection[QueueState]) -> list[QueueState]:
    return sorted(queues, key=lambda queue: (queue.pool.threshold, queue.name))
