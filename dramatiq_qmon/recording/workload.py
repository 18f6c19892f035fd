"""What this process holds and runs, for its heartbeat."""

from collections import defaultdict
from typing import Any

from dramatiq import Worker
from dramatiq.common import dq_name, q_name
from msgspec import Struct

from ..durations import from_milliseconds, now
from ..lifecycle.stamp import delivery_id_of
from ..operations.heartbeats import Held, QueueLoad
from ..text import storable_name
from .actors import Actors
from .brokers import Brokers
from .idleness import Idleness
from .proxies import prefetched_by
from .receipts import Receipts
from .runs import ActiveRun, current_worker

#: Keeps a heartbeat small where the prefetch is huge.
_MOST_LISTED = 1000


class Workload:
    """Other threads change what it reads, so it copies each collection in one step."""

    def __init__(self, brokers: Brokers, actors: Actors, idle_seconds: float) -> None:
        self.workers: list[Worker] = []
        #: Each run, with the worker whose thread it occupies. An inline run has none.
        self.runs: dict[ActiveRun, Worker | None] = {}
        #: By queue: how many jobs its workers have started, and when the last of them was ready.
        self.started: defaultdict[str, int] = defaultdict(int)
        self.last_ready_at: dict[str, int | None] = {}
        self._receipts = Receipts()
        self._ran_inline = False
        self._brokers = brokers
        self._actors = actors
        self._idleness: defaultdict[str, Idleness] = defaultdict(lambda: Idleness(idle_seconds))

    def __bool__(self) -> bool:
        return bool(self.workers or self.runs)

    @property
    def has_worked(self) -> bool:
        """It makes history, so it takes a share of the housekeeping."""
        return bool(self.workers) or self._ran_inline

    @property
    def takes_jobs(self) -> bool:
        """It has a worker that is not about to stop."""
        return any(thread.running for worker in list(self.workers) for thread in list(worker.workers))

    def add(self, run: ActiveRun) -> None:
        if run.proxy is None:
            self.runs[run], self._ran_inline = None, True
        else:
            self.runs[run], delivery = current_worker.get(), run.delivery
            self.started[delivery.queue_name] += 1
            self.last_ready_at[delivery.queue_name] = delivery.ready_at
            if run.proxy._qmon_sighting is None:
                self._receipts.unsighted[delivery.queue_name] = run

    def threads(self) -> tuple[int, int]:
        """All of them, and the busy ones."""
        runs = self.runs.copy()
        counts = [_threads_of(worker, runs) for worker in list(self.workers)]
        return sum(threads for threads, _ in counts), sum(busy for _, busy in counts)

    def measure(self, clock_offset: int) -> dict[str, QueueLoad]:
        loads: defaultdict[str, QueueLoad] = defaultdict(QueueLoad)
        consumers: defaultdict[str, list[Any]] = defaultdict(list)
        workers = list(self.workers)
        looked_at, newcomers = now() + clock_offset, {}
        # Held before running: a job that starts in between is then in one of them.
        for worker in workers:
            newcomers.update(_add_held(loads, worker, clock_offset))
        self._receipts.update(workers, newcomers, looked_at)
        runs = self.runs.copy()
        for run in runs:
            load = loads[run.delivery.queue_name]
            load.running += 1
            load.broker_id = load.broker_id or run.delivery.broker_id
        for worker in workers:
            threads, busy = _threads_of(worker, runs)
            broker = self._brokers.describe(worker.broker)
            threads_by_queue = dict(worker.consumers)
            for name in {q_name(name) for name in threads_by_queue}:
                load = loads[storable_name(name)]
                load.broker_id, load.witness = self._brokers[worker.broker], broker.witness
                load.longest_limits = self._actors.longest_limits().get(name, [])
                subscribes = not getattr(threads_by_queue.get(name), "is_overflow", False)
                load.consumers += subscribes
                load.threads += threads
                load.busy_threads += busy
                _add_delayed(load, threads_by_queue.get(dq_name(name)), clock_offset)
                consumers[storable_name(name)].append(threads_by_queue.get(name) if subscribes else None)
        for name, load in loads.items():
            load.taken, load.receipt = self.started[name] + load.held, self._receipts.latest.get(name)
            if name in consumers:
                load.drained_at = self._idleness[name].update(
                    load, consumers[name], self.last_ready_at.get(name), now() + clock_offset
                )
        return dict(loads)


def _threads_of(worker: Worker, runs: dict[ActiveRun, Worker | None]) -> tuple[int, int]:
    busy = sum(owner is worker for owner in runs.values())
    # A worker that is stopping or paused starts nothing on its free threads.
    return max(busy, sum(thread.running and not thread.paused for thread in list(worker.workers))), busy


class _Sighting(Struct, gc=False):
    queue_name: str
    delivery_id: int
    since: int


def _add_held(loads: defaultdict[str, QueueLoad], worker: Worker, clock_offset: int) -> dict[str, Any]:
    """Returns the proxy of a job that is new since the previous look, by queue."""
    seen_at, newcomers = now(), {}
    for proxy in prefetched_by(worker):
        if (sighting := proxy._qmon_sighting) is None:
            message = proxy._message
            sighting = _Sighting(storable_name(message.queue_name), delivery_id_of(message), seen_at)
            proxy._qmon_sighting, newcomers[sighting.queue_name] = sighting, proxy
        load = loads[sighting.queue_name]
        load.held += 1
        if load.held <= _MOST_LISTED:
            load.held_since.append(Held(sighting.delivery_id, sighting.since + clock_offset))
    return newcomers


def _add_delayed(load: QueueLoad, consumer: Any, clock_offset: int) -> None:
    if consumer is None:
        return
    waiting = consumer.delay_queue
    load.delayed += waiting.unfinished_tasks
    for item in waiting.queue[:1]:
        due = from_milliseconds(item[0] if isinstance(item, tuple) else item.priority) + clock_offset
        load.next_due = min(due, load.next_due or due)
