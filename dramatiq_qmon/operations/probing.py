"""Sends probes, and waits for what becomes of them."""

import math
import time
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from dramatiq import Message

from ..brokers.depot import Depot
from ..durations import to_datetime
from ..errors import MissingQueue, QmonError
from ..ids import id_sequence
from ..lifecycle.records import Delivery
from ..settings import Settings
from ..settings.pool_table import Pool
from ..storage import Repository
from .ages import Observer, QueueState, Snapshot
from .clock import Clock
from .dispatch import stamped
from .probes import PROBE_OPTION, PROBES, Probe, ProbeResult
from .reports.queues import find_queue
from .storing import store

_POLL_SECONDS = 0.1


@dataclass(frozen=True, kw_only=True)
class ProbeReport:
    queue_name: str
    pool: str
    wait_seconds: float | None
    threshold_seconds: float
    #: `passed`, `late` or `never ran`.
    verdict: str
    at: datetime


class Prober:
    def __init__(
        self,
        repository: Repository,
        depot: Depot,
        actor: str,
        patience: float,
        may_send: Callable[[], bool] | None,
    ) -> None:
        self._repository, self._depot, self._actor = repository, depot, actor
        self._patience, self._may_send = patience, may_send or (lambda: True)
        self._clock = Clock()

    def run(self, queues: list[QueueState], interval: float | None) -> Iterator[ProbeReport]:
        """Yields each result as it comes. A slow queue holds up no other."""
        due = {queue.name: 0.0 for queue in queues}
        under_way: dict[str, Probe] = {}
        while due or under_way:
            self._clock.check_if_due(self._repository)
            ready = [
                queue
                for queue in queues
                if queue.name not in under_way and due.get(queue.name, math.inf) <= time.monotonic()
            ]
            for queue in ready if ready and self._may_send() else ():
                under_way[queue.name] = self._send(queue)
                if interval:
                    due[queue.name] = time.monotonic() + interval
                else:
                    del due[queue.name]
            time.sleep(_POLL_SECONDS)
            for queue in (queue for queue in queues if queue.name in under_way):
                if result := under_way[queue.name].result(self._repository, self._clock.now):
                    del under_way[queue.name]
                    if not result.cut_short:
                        PROBES.write(self._repository, result, queue.name)
                    yield _report(queue, result)

    def _send(self, queue: QueueState) -> Probe:
        message: Message[Any] = Message(
            queue.name, self._actor, (), {}, {PROBE_OPTION: True, "max_retries": 0}
        )
        sent_at, threshold = self._clock.now(), queue.pool.threshold
        delivery = Delivery(
            next(id_sequence()), message.message_id, self._actor, queue.name, sent_at, sent_at
        )
        delivery.broker_id, delivery.hidden, delivery.probe = self._depot.address.id, True, True
        message, record = stamped(self._depot, message, delivery)
        # A queue that no worker has declared is one on which a probe never runs.
        with suppress(MissingQueue):
            self._depot.send_one(message)
            store(self._repository, [record])
        return Probe(queue.name, message.message_id, sent_at, threshold, min(threshold, self._patience))


def once_busy(repository: Repository, settings: Settings, pool: Pool, patience: float) -> Callable[[], bool]:
    """Tells whether every thread of the pool is busy, and raises once it has been asked for too long."""
    observer, deadline = Observer(repository, settings), time.monotonic() + patience

    def is_busy() -> bool:
        if time.monotonic() > deadline:
            raise QmonError(f"{pool.name} did not become busy within --timeout, so nothing was sent")
        return any(q.pool == pool and q.running and q.idle_threads == 0 for q in observer.observe().queues)

    return is_busy


def choose_queues(snapshot: Snapshot, names: Collection[str]) -> list[QueueState]:
    every = [queue.name for queue in snapshot.queues if not queue.name.startswith("__other")]
    if not every:
        raise QmonError("there are no queues yet; start a worker first")
    return [find_queue(snapshot, name) for name in dict.fromkeys(names or every)]


def _report(queue: QueueState, result: ProbeResult) -> ProbeReport:
    return ProbeReport(
        queue_name=queue.name,
        pool=queue.pool.name,
        wait_seconds=result.wait_seconds,
        threshold_seconds=queue.pool.threshold,
        verdict="passed" if result.passed else "never ran" if result.wait_seconds is None else "late",
        at=to_datetime(result.at),
    )
