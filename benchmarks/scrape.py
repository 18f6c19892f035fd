"""How a scrape's time grows with the backlog: a small one beside a large one, scraped in turn."""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median

import dramatiq

from dramatiq_qmon.brokers.address import address_of
from dramatiq_qmon.durations import SECOND, now
from dramatiq_qmon.ids import id_sequence
from dramatiq_qmon.lifecycle.records import Delivery, Enqueued
from dramatiq_qmon.operations.storing import store
from tests.support.cluster import Cluster
from tests.support.servers import MariaDB, Postgres, RabbitMQ, Redis, Server
from tests.support.waiting import wait_for

_BATCH = 5000


def fill(cluster: Cluster, jobs: int) -> None:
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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="redis")
    parser.add_argument("--database", choices=["sqlite", "postgres", "mariadb"], default="sqlite")
    options = parser.parse_args()
    kinds = {"redis": Redis, "rabbitmq": RabbitMQ, "postgres": Postgres, "mariadb": MariaDB}

    with ExitStack() as stack:
        server: Server | None = (
            None if options.database == "sqlite" else stack.enter_context(kinds[options.database]())
        )
        exporters = {}
        for jobs in 100, options.jobs:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            database = server.new_database() if server else f"sqlite:///{folder}/qmon.db"
            cluster = stack.enter_context(
                Cluster(stack.enter_context(kinds[options.broker]()), database, folder)
            )
            fill(cluster, jobs)
            exporter = exporters[jobs] = cluster.inspecting_exporter()
            wait_for(lambda e=exporter, n=jobs: e.value("qmon_queue_jobs") == n and e.age() > 3)

        times: dict[int, list[float]] = {jobs: [] for jobs in exporters}
        for _ in range(100):
            for jobs, exporter in exporters.items():
                began = time.perf_counter()
                exporter.scrape()
                times[jobs].append((time.perf_counter() - began) * 1000)
        small, large = (median(times[jobs]) for jobs in exporters)
        print(f"{options.broker}, {options.database}: {small:.1f} ms with 100, {large:.1f} ms with more")
        print(f"ratio {large / small:.2f}")

        began = time.perf_counter()
        cluster.purge()
        cluster.app.noop.send()
        wait_for(
            lambda: (age := exporter.age()) is not None and age < time.perf_counter() - began, timeout=300
        )
        print(f"a purge of them, with one new job, showed after {time.perf_counter() - began:.1f} s")


if __name__ == "__main__":
    main()
