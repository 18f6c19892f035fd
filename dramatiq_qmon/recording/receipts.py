"""The latest message received in order from each queue, which shows how far the queue has moved."""

from typing import Any

from dramatiq import Message, Worker

from ..operations.heartbeats import Receipt
from ..text import storable_name
from .proxies import is_redelivered, prefetched_by
from .runs import ActiveRun


class Receipts:
    """No hook fires on receipt. But a job that the previous look did not see was received after it."""

    def __init__(self) -> None:
        #: By queue.
        self.latest: dict[str, Receipt] = {}
        #: By queue, the last run whose job no look saw waiting. Jobs' threads write it.
        self.unsighted: dict[str, ActiveRun] = {}
        self._looked_at = 0

    def update(self, workers: list[Worker], newcomers: dict[str, Any], looked_at: int) -> None:
        """After each look at the workers' queues. `newcomers` has a proxy that it first saw, by queue."""
        for name in list(self.unsighted):
            active = self.unsighted.pop(name)
            if not active.run.redelivered:
                self._note(name, active.message, active.delivery.id)
        waiting = {id(proxy) for worker in workers for proxy in prefetched_by(worker)} if newcomers else ()
        for name, proxy in newcomers.items():
            # One that has run meanwhile may have been sighted with the stamp of its next delivery.
            if id(proxy) in waiting and not is_redelivered(proxy):
                self._note(name, proxy._message, proxy._qmon_sighting.delivery_id)
        self._looked_at = looked_at

    def _note(self, queue_name: str, message: Message[Any], delivery_id: int) -> None:
        if not message.options.get("broker_priority"):
            self.latest[queue_name] = Receipt(storable_name(message.message_id), delivery_id, self._looked_at)
