"""What the repository says, read once for all queues."""

from dataclasses import dataclass

from ...lifecycle.totals import QUEUED, Series, Total
from ...settings import Settings
from ...settings.pool_table import PoolTable
from ...storage import Backlog, Lane, Repository, Row
from ..clock import Clock
from ..declarations import DeclaredBroker, read_alias, read_broker, read_pools
from ..heartbeats import HEARTBEATS, Heartbeat
from ..origins import Stranger, read_strangers


@dataclass(frozen=True, kw_only=True)
class Ledger:
    now: int
    pools: PoolTable
    totals: dict[Series, Total]
    #: By process id.
    heartbeats: dict[int, Heartbeat]
    backlogs: dict[Lane, Backlog]
    running: list[Row]
    #: The queued rows of the jobs that heartbeats list as held, by delivery id.
    held_rows: dict[int, Row]
    #: Each broker that a row or a heartbeat names, by id. None if no process has described it.
    brokers: dict[int, DeclaredBroker | None]
    #: For some of them, another id of the same broker.
    aliases: dict[int, int]
    strangers: list[Stranger]

    @property
    def active_queues(self) -> set[str]:
        worked = (name for heartbeat in self.heartbeats.values() for name in heartbeat.queues)
        return {
            *worked,
            *(lane.queue_name for lane in self.backlogs),
            *(row.queue_name for row in self.running),
        }

    @property
    def counted_queues(self) -> set[str]:
        """Those that have totals of their own."""
        return {name for metric, name, _, _ in self.totals if name and metric != QUEUED}

    @property
    def queues(self) -> set[str]:
        return self.active_queues | self.counted_queues

    @property
    def witnesses(self) -> dict[str, set[int]]:
        """The brokers that each witness vouches for."""
        loads = (load for heartbeat in self.heartbeats.values() for load in heartbeat.queues.values())
        pairs = {(load.witness, load.broker_id) for load in loads}
        pairs |= {(broker.witness, broker_id) for broker_id, broker in self.brokers.items() if broker}
        witnesses: dict[str, set[int]] = {}
        for witness, broker_id in pairs:
            if witness:
                witnesses.setdefault(witness, set()).add(broker_id)
        return witnesses


def read_ledger(repository: Repository, settings: Settings, clock: Clock, *, with_totals: bool) -> Ledger:
    clock.check_if_due(repository)
    totals = repository.read_totals() if with_totals else {}
    # Heartbeats before rows, so that the rows are at least as fresh as what the heartbeats promise.
    heartbeats = {int(name, 16): beat for name, beat in HEARTBEATS.read_all(repository).items()}
    loads = [load for heartbeat in heartbeats.values() for load in heartbeat.queues.values()]
    held = repository.read_open_rows_by_id({held.delivery_id for load in loads for held in load.held_since})
    running = repository.read_running_rows()
    now = clock.now()
    backlogs = repository.read_backlogs(now)
    broker_ids = {lane.broker_id for lane in backlogs} | {load.broker_id for load in loads}
    broker_ids |= {row.broker_id for row in running}
    return Ledger(
        now=now,
        pools=read_pools(repository, settings.pools),
        totals=totals,
        heartbeats=heartbeats,
        backlogs=backlogs,
        running=running,
        held_rows={row.delivery_id: row for row in held if row.run_id is None},
        brokers={broker_id: read_broker(repository, broker_id) for broker_id in broker_ids if broker_id},
        aliases={one: same for one in broker_ids if (same := read_alias(repository, one))},
        strangers=read_strangers(repository, now),
    )
