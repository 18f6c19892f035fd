"""A small workload to watch. `dramatiq shop` works it, and `python shop.py` keeps sending it."""

import itertools
import os
import random
import time

import dramatiq
from dramatiq.brokers.redis import RedisBroker

from dramatiq_qmon import QueueMonitor

broker = RedisBroker(url=os.environ.get("QMON_BROKER_URL", "redis://localhost:6379/0"))
broker.add_middleware(QueueMonitor())
dramatiq.set_broker(broker)


@dramatiq.actor(queue_name="interactive")
def reset_password(customer: int) -> None:
    time.sleep(random.uniform(0.02, 0.2))


@dramatiq.actor(queue_name="standard", max_retries=2, min_backoff=1000)
def charge_card(order: int) -> None:
    time.sleep(random.uniform(0.1, 0.6))
    if order % 10 == 0:
        raise ConnectionError("the bank did not answer")


@dramatiq.actor(queue_name="bulk")
def export_catalogue() -> None:
    time.sleep(random.uniform(20, 40))


if __name__ == "__main__":
    for number in itertools.count():
        reset_password.send(number)
        charge_card.send(number)
        if number % 60 == 0:
            export_catalogue.send()
        time.sleep(0.5)
