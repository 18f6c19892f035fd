"""Makes a week of a shop's history, and long queues, through the real write path."""

import uuid
from random import Random

import dramatiq

from dramatiq_qmon.brokers.address import address_of
from dramatiq_qmon.durations import SECOND, now
from dramatiq_qmon.ids import id_sequence
from dramatiq_qmon.lifecycle.records import (
    Delivery,
    Details,
    Enqueued,
    Finished,
    Outcome,
    Record,
    Run,
    Started,
)
from dramatiq_qmon.operations.rollups import merge_rollups, prune_rollups
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.storage import ReportRepository, Search
from tests.support.cluster import Cluster

#: A little under the week that successes are kept, so that housekeeping leaves it alone.
SPAN = round(6.8 * 86400) * SECOND
#: Name, queue, share of the jobs, usual seconds, and how often it fails.
ACTORS = [
    ("reset_password", "interactive", 5, 0.05, 0.002),
    ("send_receipt", "interactive", 25, 0.12, 0.01),
    ("charge_card", "standard", 20, 0.6, 0.05),
    ("resize_image", "standard", 30, 1.5, 0.004),
    ("sync_stock", "default", 19, 0.3, 0.02),
    ("export_catalogue", "bulk", 1, 60, 0.03),
]
ERRORS = [
    ("ConnectionError", "shop/payments.py:88 in charge", "the gateway did not answer in 5 s"),
    ("KeyError", "shop/stock.py:41 in reserve", "'warehouse'"),
    ("ValueError", "shop/images.py:17 in open_image", "cannot identify the image file"),
]
_BATCH = 2000


def fill(repository: ReportRepository, rows: int) -> None:
    """At the rate of so many rows a week, from the last stored one until now."""
    random, ids, end = Random(), id_sequence(), now()
    last = repository.search(Search(statuses=["completed"], limit=1))
    span = end - last[0].changed_at if last else SPAN
    rows = rows * span // SPAN
    weights = [actor[2] for actor in ACTORS]
    for first in range(0, rows, _BATCH):
        records: list[Record] = []
        for number in range(first, min(rows, first + _BATCH)):
            actor, queue, _, seconds, failures = random.choices(ACTORS, weights)[0]
            finished_at = end - span + span * (number + 1) // rows
            duration = round(seconds * random.lognormvariate(0, 0.5) * SECOND)
            ready_at = finished_at - duration - round(random.lognormvariate(-3, 1.5) * SECOND)
            job_id = str(uuid.UUID(int=random.getrandbits(128), version=4))
            delivery = Delivery(next(ids), job_id, actor, queue, ready_at, ready_at, broker_id=2**62)
            run = Run(next(ids), 2**62, f"worker-{number % 4}.internal", 4000, finished_at - duration)
            outcome = Outcome("completed", False, finished_at, duration, duration // 7, 90 * 2**20, 0)
            finished = Finished(delivery, run, outcome)
            if random.random() < failures:
                outcome.verdict, outcome.rejected = "failed", True
                outcome.exception_class, outcome.raised_in, message = random.choice(ERRORS)
                arguments = f'{{"args":[{number}],"kwargs":{{}}}}'
                finished.details = Details(arguments, True, message, f"Traceback\n{message}\n" * 20)
            records += Enqueued(delivery, ready_at, False), Started(delivery, run), finished
        store(repository, records)
        merge_rollups(repository)
    while prune_rollups(repository, end, 90 * 86400 * SECOND):
        pass


def fill_queue(cluster: Cluster, jobs: int) -> None:
    """Real messages and their rows, written in bulk since `send` would take minutes."""
    cluster.app.noop.send()
    cluster.monitor.flush()
    ids, broker = id_sequence(), cluster.app.broker
    body, broker_id = cluster.app.noop.message().encode(), address_of(broker).id
    for first in range(1, jobs, _BATCH):
        names = [dramatiq.message.generate_unique_id() for _ in range(min(_BATCH, jobs - first))]
        if cluster.on_redis:
            broker.client.hset("dramatiq:default.msgs", mapping=dict.fromkeys(names, body))
            broker.client.rpush("dramatiq:default", *names)
        else:
            for _ in names:
                broker.channel.basic_publish("", "default", body)
        at = now() - SECOND
        deliveries = [
            Delivery(
                next(ids),
                name,
                "noop",
                "default",
                at + n,
                at + n,
                broker_id=broker_id,
                broker_message_id=name,
            )
            for n, name in enumerate(names)
        ]
        store(cluster.monitor.repository, [Enqueued(one, one.ready_at or 0, False) for one in deliveries])
