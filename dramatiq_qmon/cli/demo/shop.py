"""The application that the demo plays: a shop with quick jobs and long ones."""

import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from random import Random
from typing import Any

import dramatiq
from dramatiq import Actor, Broker, Worker

from ...recording.middleware import QueueMonitor
from ...settings.pool_table import DEFAULT_POOLS

THREADS = 6
EXPORTS = 6
#: In real time. The demo divides these by its speed.
EXPORT_SECONDS = 90
SECONDS_BETWEEN_RESETS = 6
RESETS = 12


class Shop:
    def __init__(self, broker: Broker, prefix: str, speed: float) -> None:
        self.broker = broker
        self.speed = speed
        self.queues = {name: prefix + name for name in DEFAULT_POOLS}
        self.monitor = QueueMonitor(
            pools={
                name: {"threshold": pool.threshold / speed, "queues": [self.queues[name]]}
                for name, pool in DEFAULT_POOLS.items()
            }
        )
        broker.add_middleware(self.monitor)
        self._closing = threading.Event()
        self._charges: Counter[int] = Counter()
        # Resets even have the highest priority, which does nothing while every thread is busy.
        self.reset_password = self._actor(self._reset_password, "interactive", priority=0)
        self.charge_card = self._actor(self._charge_card, "standard", priority=10, min_backoff=100)
        self.export_catalogue = self._actor(self._export_catalogue, "bulk", priority=100)
        self.send_receipt = self._actor(
            self._send_receipt,
            "interactive",
            max_retries=0,
            display_name="Receipt for order {}".format,
            tags=["mail"],
        )
        self.resize_images = self._actor(self._resize_images, "standard", priority=10, max_retries=0)
        self._random = Random()

    def run_errands(self, closed: threading.Event) -> None:
        """Everyday traffic, with the odd failure that a replay cures."""
        for order in itertools.count(5001):
            self.send_receipt.send(order)
            if order % 60 == 22:
                self.monitor.send_batch(self.resize_images, range(300), chunk_size=10, name="Thumbnails")
            if closed.wait(self._random.uniform(0.2, 0.8)):
                return

    @contextmanager
    def workers(self, *, shared: bool) -> Iterator[None]:
        """The same number of threads either way."""
        every_queue = set(self.queues.values())
        groups = [every_queue] if shared else [{queue} for queue in every_queue]
        workers = [
            Worker(self.broker, queues=group, worker_threads=THREADS // len(groups), worker_timeout=50)
            for group in groups
        ]
        for worker in workers:
            worker.start()
        try:
            yield
        finally:
            self._closing.set()
            for worker in workers:
                worker.stop()
            self._closing.clear()

    def _actor(self, method: Callable[..., None], pool: str, **options: Any) -> Actor[..., None]:
        name = method.__name__.lstrip("_")
        return dramatiq.actor(broker=self.broker, actor_name=name, queue_name=self.queues[pool], **options)(
            method
        )

    def _reset_password(self, customer: int, token: str) -> None:
        time.sleep(0.02)

    def _charge_card(self, order: int, card_number: str) -> None:
        time.sleep(0.05)
        self._charges[order] += 1
        if self._charges[order] <= 2:
            raise ConnectionError(f"no answer for card {card_number}")

    def _export_catalogue(self, region: int) -> None:
        self._closing.wait(EXPORT_SECONDS / self.speed)

    def _send_receipt(self, order: int) -> None:
        time.sleep(self._random.uniform(0.01, 0.08))
        if self._random.random() < 0.08:
            raise TimeoutError("the mail server did not answer")

    def _resize_images(self, image_ids: list[int]) -> None:
        time.sleep(self._random.uniform(0.1, 0.3))
        if self._random.random() < 0.04:
            raise ValueError(f"image {image_ids[0]} is not a JPEG")
