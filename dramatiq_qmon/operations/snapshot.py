"""Every queue's state at one moment, from rows and heartbeats. The exporter and the commands share it."""

from dataclasses import dataclass

from ..durations import SECOND
from ..lifecycle.totals import Series, Total
from ..pools import Pool
from ..settings import Settings
from ..storage import Backlog, Repository
from .declarations import read_pools
from .heartbeats import HEARTBEATS, QueueLoad

#: Rows and heartbeats that differ by less than this agree.
_TOLERANCE = 2 * SECOND


@dataclass(frozen=True, kw_only=True)
class QueueState:
    name: str
    pool: Pool
    #: Seconds that the oldest job which could start now has waited.
    age: float
    #: False when the true age may be higher.
    age_exact: bool
    waiting: int
    delayed: int
    running: int
    busy_threads: int
    idle_threads: int

    @property
    def is_late(self) -> bool:
        return self.age > self.pool.threshold


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    queues: list[QueueState]
    totals: dict[Series, Total]
    #: Seconds by which the slowest live process's stored records trail its work.
    journal_lag: float


def take_snapshot(repository: Repository, settings: Settings) -> Snapshot:
    pools = read_pools(repository, settings.pools)
    totals = repository.read_totals()
    now = repository.now()
    alive_since = now - settings.heartbeat_timeout * SECOND
    live = [beat for beat in HEARTBEATS.read_all(repository).values() if beat.seen_at >= alive_since]
    backlogs = repository.read_backlogs(now)

    loads: dict[str, list[QueueLoad]] = {name: [] for _, name, _, _ in totals if name}
    for beat in live:
        for name, load in beat.queues.items():
            loads.setdefault(name, []).append(load)
    queues = [
        _queue_state(name, pools.pool_of(name), backlogs.get(name) or Backlog(), loads.get(name, []), now)
        for name in loads.keys() | backlogs.keys()
    ]
    return Snapshot(
        queues=sorted(queues, key=lambda queue: (queue.pool.threshold, queue.name)),
        totals=totals,
        journal_lag=max((beat.seen_at - beat.shipped_through for beat in live), default=0) / SECOND,
    )


def _queue_state(name: str, pool: Pool, backlog: Backlog, loads: list[QueueLoad], now: int) -> QueueState:
    by_rows = now - (backlog.oldest_ready_at or now)
    # Workers also see the jobs whose producers have not reported them.
    by_workers = now - min((load.held_since for load in loads if load.held_since), default=now)
    untracked = sum(load.held_untracked for load in loads)
    return QueueState(
        name=name,
        pool=pool,
        age=max(by_rows, by_workers) / SECOND,
        age_exact=not untracked and by_workers <= by_rows + _TOLERANCE,
        waiting=max(backlog.waiting + untracked, sum(load.held for load in loads)),
        delayed=backlog.delayed,
        running=sum(load.running for load in loads),
        busy_threads=sum(load.busy_threads for load in loads),
        idle_threads=sum(load.threads - load.busy_threads for load in loads),
    )
