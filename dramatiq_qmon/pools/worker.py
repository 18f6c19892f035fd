"""Makes a `dramatiq` process the worker of one pool. `qmon work` names `set_up` as its broker."""

import logging
import os
from typing import Any

import dramatiq
from dramatiq import Actor, Broker, Middleware, Worker
from dramatiq.cli import import_broker
from dramatiq.middleware import TimeLimit

from ..errors import SettingsError
from ..settings.pool_table import Pool, PoolTable
from .declaring import pools_of
from .overflow import add_overflow

POOL_VARIABLE, BROKER_VARIABLE = "DRAMATIQ_QMON_POOL", "DRAMATIQ_QMON_BROKER"
#: An idle Redis worker asks for jobs this often, in milliseconds. Dramatiq's second would be most of a wait.
_POLL_INTERVAL = 100

logger = logging.getLogger("dramatiq_qmon")


def set_up() -> None:
    _, broker = import_broker(os.environ[BROKER_VARIABLE])
    broker.add_middleware(PoolWorker(os.environ[POOL_VARIABLE]))
    dramatiq.set_broker(broker)


def check_time_limits(broker: Broker) -> None:
    if not any(isinstance(one, TimeLimit) for one in broker.middleware):
        raise SettingsError(
            "a pool cannot keep its time limit without Dramatiq's TimeLimit middleware; add it"
        )


class PoolWorker(Middleware):
    def __init__(self, pool_name: str) -> None:
        self._pool_name = pool_name
        self._table: PoolTable | None = None

    def before_worker_boot(self, broker: Broker, worker: Worker) -> None:
        table = self._table = pools_of(broker)
        pool = table.get(self._pool_name)
        for actor in broker.actors.values():
            self.after_declare_actor(broker, actor)
        queues = _QueuesOf(table, pool, worker.consumer_whitelist)
        worker.consumer_whitelist = queues  # type: ignore[assignment]
        if not any(name in queues for name in broker.get_declared_queues()):
            logger.warning("No actor is declared on a queue of the pool %s.", pool.name)
        if "dramatiq_queue_prefetch" not in os.environ:
            # Running jobs count towards it, so a busy process leaves the queue to the others.
            worker.queue_prefetch = worker.worker_threads
        if "dramatiq_worker_timeout" not in os.environ:
            worker.worker_timeout = _POLL_INTERVAL
        helped = [
            name for name in sorted(broker.get_declared_queues()) if table.pool_of(name).name in pool.helps
        ]
        add_overflow(worker, [name for name in helped if name not in queues])

    def after_declare_actor(self, broker: Broker, actor: Actor[Any, Any]) -> None:
        if self._table is not None:
            own, its = self._table.get(self._pool_name), self._table.pool_of(actor.queue_name)
            # An actor of an unrelated pool runs here only if its message was sent to one of our queues.
            pool = its if its.name in own.helps else own
            actor.options.setdefault("time_limit", round(pool.time_limit * 1000))


class _QueuesOf:
    """Stands in for `--queues`, since globs and later declarations cannot be listed in advance."""

    def __init__(self, table: PoolTable, pool: Pool, chosen: set[str] | None) -> None:
        self._table, self._pool, self._chosen = table, pool, chosen

    def __contains__(self, queue_name: str) -> bool:
        return self._table.pool_of(queue_name) == self._pool and (
            not self._chosen or queue_name in self._chosen
        )
