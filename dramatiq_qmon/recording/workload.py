"""What this process holds and runs, for its heartbeat."""

from collections import defaultdict
from typing import Any

from dramatiq import Worker
from dramatiq.common import q_name

from ..durations import now
from ..operations.heartbeats import QueueLoad
from ..text import storable_name
from .runs import ActiveRun
from .stamp import OPTION

_HELD_SINCE = "_qmon_held_since"


class Workload:
    def __init__(self) -> None:
        self.workers: list[Worker] = []
        #: Each run, with the worker whose thread it occupies. An inline run has none.
        self.runs: dict[ActiveRun, Worker | None] = {}

    def __bool__(self) -> bool:
        return bool(self.workers or self.runs)

    def measure(self, clock_offset: int) -> dict[str, QueueLoad]:
        """Other threads change these collections, so each is copied in one step."""
        loads: defaultdict[str, QueueLoad] = defaultdict(QueueLoad)
        runs = self.runs.copy()
        for run in runs:
            loads[run.delivery.queue_name].running += 1
        for worker in list(self.workers):
            busy = sum(owner is worker for owner in runs.values())
            for queue_name in {q_name(name) for name in list(worker.consumers)}:
                load = loads[storable_name(queue_name)]
                load.threads += worker.worker_threads
                load.busy_threads += min(busy, worker.worker_threads)
            _add_held(loads, worker, clock_offset)
        return dict(loads)


def _add_held(loads: defaultdict[str, QueueLoad], worker: Worker, clock_offset: int) -> None:
    """No hook fires on prefetch, so this looks into the worker's own queue."""
    seen_at = now()
    items: list[Any] = list(worker.work_queue.queue)
    for item in items:
        # Dramatiq 1 queues pairs of a priority and a message.
        proxy = item[1] if isinstance(item, tuple) else item.message
        message = proxy._message
        # Not the stamp's time: a dead letter that was put back still carries its old one.
        since = proxy.__dict__.setdefault(_HELD_SINCE, seen_at) + clock_offset
        load = loads[storable_name(message.queue_name)]
        load.held += 1
        load.held_untracked += OPTION not in message.options
        load.held_since = min(since, load.held_since or since)
