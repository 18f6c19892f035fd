"""Lets idle threads take another pool's jobs without ever holding one that they cannot start.

A consumer would prefetch while every thread is busy. Here the thread that has nothing to do fetches one job
itself, and runs it at once.
"""

import logging
import threading
import time
from queue import Empty, PriorityQueue
from typing import Any

import dramatiq.worker
from dramatiq import MessageProxy, Worker
from dramatiq.worker import _ConsumerThread

from .pullers import Puller, puller_for

#: How often a worker with idle threads looks at an empty queue, and at one that gave trouble.
_POLL_SECONDS, _TROUBLE_SECONDS = 0.1, 3
#: Handing a job back sends it to the end of a Redis queue, so that must be rare.
_UNKNOWN_ACTOR_SECONDS = 3600

logger = logging.getLogger("dramatiq_qmon")


def add_overflow(worker: Worker, queue_names: list[str]) -> None:
    """Call it before the worker starts its threads."""
    if not queue_names:
        return
    if (puller := puller_for(worker.broker)) is None:
        logger.warning("Overflow needs Redis or RabbitMQ, so this worker takes only its own pool's jobs.")
        return
    helpers = [Helper(worker, name, puller) for name in queue_names]
    worker.work_queue = _WorkQueue(helpers)
    for helper in helpers:
        helper.work_queue = worker.work_queue
        worker.consumers[helper.queue_name] = helper
        helper.start()


class Helper(_ConsumerThread):
    """Takes a consumer's place, so that Dramatiq acknowledges through it and stops it as usual."""

    #: The heartbeat does not count it among the broker's consumers.
    is_overflow = True

    def __init__(self, worker: Worker, queue_name: str, puller: Puller) -> None:
        super().__init__(
            broker=worker.broker,
            queue_name=queue_name,
            prefetch=1,
            work_queue=worker.work_queue,
            worker_timeout=worker.worker_timeout,
        )
        self.consumer = self._puller = puller
        self.running = True
        self._pulling = threading.Lock()
        self._due = 0.0
        self._in_trouble = False

    def run(self) -> None:
        while self.running:
            self.paused_event.set()
            self._puller.keep_alive()
            time.sleep(_POLL_SECONDS)

    def pull(self) -> MessageProxy | None:
        """For an idle thread. While one asks, the others go back to their own queue."""
        if time.monotonic() < self._due or not self._pulling.acquire(blocking=False):
            return None
        try:
            message = self._puller.pull(self.queue_name)
            if message is None:
                self._due = time.monotonic() + _POLL_SECONDS
            elif message.actor_name not in self.broker.actors or "eta" in message.options:
                # The queue's own workers may know it, so it must not be dead-lettered here.
                self._puller.requeue([message])
                raise LookupError(f"this worker cannot run {message.actor_name!r}")
            self._in_trouble = False
            return message
        except Exception as error:
            if not self._in_trouble:
                logger.warning("Overflow from %s is paused: %r", self.queue_name, error)
            pause = _UNKNOWN_ACTOR_SECONDS if isinstance(error, LookupError) else _TROUBLE_SECONDS
            self._in_trouble, self._due = True, time.monotonic() + pause
            return None
        finally:
            self._pulling.release()


class _WorkQueue(PriorityQueue[Any]):
    def __init__(self, helpers: list[Helper]) -> None:
        super().__init__()
        self._helpers = helpers

    def get(self, block: bool = True, timeout: float | None = None) -> Any:
        """The pool's own jobs come first."""
        try:
            return super().get(block=False)
        except Empty:
            if not block:
                raise
        for helper in self._helpers:
            if (message := helper.pull()) is not None:
                with self.mutex:
                    self.unfinished_tasks += 1
                # Dramatiq 1 queues pairs of a priority and a message.
                return getattr(dramatiq.worker, "_WorkQueueItem", lambda *pair: pair)(0, message)
        return super().get(timeout=min(timeout or _POLL_SECONDS, _POLL_SECONDS))
