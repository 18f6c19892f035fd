"""One measurement, in a process of its own. Reads a JSON plan as its argument and prints JSON."""

import itertools
import json
import logging
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import dramatiq
from dramatiq import Broker, Worker

from .loads import LOADS

Waiter = Callable[[], None]


def make_broker(url: str) -> Broker:
    if url.startswith("redis"):
        from dramatiq.brokers.redis import RedisBroker
        from redis import Redis

        # With the default 100, many queues or greenlets spend their time waiting to reconnect.
        return RedisBroker(client=Redis.from_url(url, max_connections=2000))
    from dramatiq.brokers.rabbitmq import RabbitmqBroker

    return RabbitmqBroker(url=url)


def add_bare(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    """Each set-up returns a function that waits for its last row, and one that counts finished rows."""
    return lambda: None, None


def add_prometheus(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    from dramatiq.middleware.prometheus import Prometheus

    broker.add_middleware(Prometheus())
    return lambda: None, None


def add_django(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    import django
    from django.conf import settings
    from django.core.management import call_command
    from playhouse.db_url import parse

    parts = parse(database)
    connection = {key.upper(): value for key, value in parts.items()} | {"NAME": parts["database"]}
    if database.startswith("sqlite"):
        pragmas = "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL"
        options = {"init_command": pragmas, "transaction_mode": "IMMEDIATE", "timeout": 60}
        connection |= {"ENGINE": "django.db.backends.sqlite3", "OPTIONS": options}
    else:
        connection["ENGINE"] = "django.db.backends.postgresql"
    unused_broker = {"BROKER": "dramatiq.brokers.stub.StubBroker", "OPTIONS": {}, "MIDDLEWARE": []}
    settings.configure(
        INSTALLED_APPS=["django_dramatiq"], DATABASES={"default": connection}, DRAMATIQ_BROKER=unused_broker
    )
    django.setup()
    call_command("migrate", verbosity=0)

    from django_dramatiq.middleware import AdminMiddleware
    from django_dramatiq.models import Task

    broker.add_middleware(AdminMiddleware())
    return lambda: None, Task.tasks.filter(status__in=[Task.STATUS_DONE, Task.STATUS_FAILED]).count


def add_qmon(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    from dramatiq_qmon import QueueMonitor
    from dramatiq_qmon.storage import Search

    monitor = QueueMonitor(database=database)
    broker.add_middleware(monitor)
    everything = Search(statuses=["completed", "failed"], limit=10**9)
    return monitor.flush, lambda: len(monitor.repository.search(everything))


SETUPS = {"bare": add_bare, "prometheus": add_prometheus, "django": add_django, "qmon": add_qmon}


def measure(plan: dict[str, Any]) -> dict[str, float]:
    jobs, load = plan["jobs"], LOADS[plan["load"]]
    broker = make_broker(plan["broker"])
    wait_for_rows, count_rows = SETUPS[plan["setup"]](broker, plan["database"])
    done, finished = itertools.count(1), threading.Event()
    # A failure would otherwise be printed, which costs more than any monitor.
    logging.disable()

    def job(items: object = None) -> None:
        try:
            load.work()
        finally:
            if next(done) == jobs:
                finished.set()

    actors = [
        dramatiq.actor(
            job, broker=broker, actor_name=f"job{n}", queue_name=f"q{n % load.queues}", max_retries=0
        )
        for n in range(load.actors)
    ]
    broker.emit_after("process_boot")
    wait_for_rows()
    cpu, clock = time.process_time(), time.perf_counter()
    if plan["phase"] == "send":
        for actor in itertools.islice(itertools.cycle(actors), jobs):
            actor.send(*load.arguments)
    else:
        worker = Worker(broker, worker_threads=load.threads)
        worker.start()
        finished.wait()
        worker.work_queue.join()
    wait_for_rows()
    cpu, clock = time.process_time() - cpu, time.perf_counter() - clock

    if plan["phase"] == "work":
        worker.stop()
        broker.flush_all()
        if count_rows and (rows := count_rows()) != jobs:
            sys.exit(f"{plan['setup']} stored {rows} finished rows for {jobs} jobs")
    broker.close()
    return {"cpu_us": cpu / jobs * 1e6, "per_second": jobs / clock}


if __name__ == "__main__":
    print(json.dumps(measure(json.loads(sys.argv[1]))))
