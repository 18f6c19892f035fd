"""One measurement, in a process of its own. Reads a JSON plan as its argument and prints JSON."""

import itertools
import json
import sys
import threading
import time
from collections.abc import Callable
from typing import Any

import dramatiq
from dramatiq import Broker, Worker

Waiter = Callable[[], None]


def make_broker(url: str) -> Broker:
    if url.startswith("redis"):
        from dramatiq.brokers.redis import RedisBroker

        return RedisBroker(url=url)
    from dramatiq.brokers.rabbitmq import RabbitmqBroker

    return RabbitmqBroker(url=url)


def add_bare(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    """Each set-up returns a function that waits for its last row, and one that counts completed rows."""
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
    return lambda: None, Task.tasks.filter(status=Task.STATUS_DONE).count


def add_qmon(broker: Broker, database: str) -> tuple[Waiter, Callable[[], int] | None]:
    from dramatiq_qmon import QueueMonitor
    from dramatiq_qmon.storage import Search

    monitor = QueueMonitor(database=database)
    broker.add_middleware(monitor)
    everything = Search(statuses=["completed"], limit=10**9)
    return monitor.flush, lambda: len(monitor.repository.search(everything))


SETUPS = {"bare": add_bare, "prometheus": add_prometheus, "django": add_django, "qmon": add_qmon}


def measure(plan: dict[str, Any]) -> dict[str, float]:
    jobs = plan["jobs"]
    broker = make_broker(plan["broker"])
    wait_for_rows, count_rows = SETUPS[plan["setup"]](broker, plan["database"])
    done, finished = itertools.count(1), threading.Event()
    arguments = [[{"sku": f"item-{n:05}", "quantity": n} for n in range(plan["argument_bytes"] // 35)]]

    @dramatiq.actor(broker=broker)
    def job(items: object = None) -> None:
        if plan["job_seconds"]:
            time.sleep(plan["job_seconds"])
        if next(done) == jobs:
            finished.set()

    broker.emit_after("process_boot")
    wait_for_rows()
    cpu, clock = time.process_time(), time.perf_counter()
    if plan["phase"] == "send":
        for _ in range(jobs):
            job.send(*arguments if plan["argument_bytes"] else ())
    else:
        worker = Worker(broker, worker_threads=8)
        worker.start()
        finished.wait()
        worker.work_queue.join()
    wait_for_rows()
    cpu, clock = time.process_time() - cpu, time.perf_counter() - clock

    if plan["phase"] == "work":
        worker.stop()
        if count_rows and (rows := count_rows()) != jobs:
            sys.exit(f"{plan['setup']} stored {rows} completed rows for {jobs} jobs")
    broker.close()
    return {"cpu_us": cpu / jobs * 1e6, "per_second": jobs / clock}


if __name__ == "__main__":
    print(json.dumps(measure(json.loads(sys.argv[1]))))
