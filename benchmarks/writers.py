"""How many jobs a second one database server takes, from a few processes and from many.

Each process puts jobs through the middleware's hooks as fast as it can, with no broker. Time counts until the
last row is stored. With `--backlog` the records are made first, so that only storing them is timed.
"""

import argparse
import logging
import multiprocessing
import time
from contextlib import ExitStack, closing
from statistics import median
from typing import Any

import dramatiq
from dramatiq.brokers.stub import StubBroker

from dramatiq_qmon import Admin, QueueMonitor

from .common import SERVERS, print_table, private_folder, spread
from .history import stored_bytes
from .hooks import pass_through

PROCESSES = (2, 16)


def write(database: str, jobs: int, backlog: bool, together: Any, complaints: Any) -> None:
    class Listener(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            complaints.append(record.getMessage())

    logging.getLogger("dramatiq_qmon").addHandler(Listener(logging.WARNING))
    broker, monitor = StubBroker(), QueueMonitor(database=database, ship_interval="1h" if backlog else None)
    broker.add_middleware(monitor)
    actor = dramatiq.actor(lambda: None, broker=broker, actor_name="job")
    monitor.flush()
    if not backlog:
        together.wait()
    for _ in range(jobs):
        pass_through(broker, monitor, dramatiq.MessageProxy(actor.message()))
    if backlog:
        together.wait()
    monitor.flush(600)
    together.wait()


def measure(database: str, processes: int, jobs: int, backlog: bool, complaints: Any) -> float:
    together = multiprocessing.Barrier(processes + 1)
    arguments = database, jobs // processes, backlog, together, complaints
    children = [multiprocessing.Process(target=write, args=arguments, daemon=True) for _ in range(processes)]
    for child in children:
        child.start()
    together.wait()
    began = time.perf_counter()
    together.wait()
    rate = jobs / (time.perf_counter() - began)
    for child in children:
        child.join()
    admin = Admin(database=database)
    with closing(admin.repository):
        assert admin.stats().total.outcomes == {"completed": jobs}
    return rate


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=96_000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres", "mariadb"])
    parser.add_argument("--backlog", action="store_true")
    options, rows = parser.parse_args(), []
    for kind in options.databases:
        with ExitStack() as stack:
            folder, complaints = private_folder(stack), stack.enter_context(multiprocessing.Manager()).list()
            server = None if kind == "sqlite" else stack.enter_context(SERVERS[kind]())
            rates: dict[int, list[float]] = {count: [] for count in PROCESSES}
            for number in range(options.rounds):
                for count, own in rates.items():
                    database = server.new_database() if server else f"sqlite:///{folder}/{number}-{count}.db"
                    own.append(measure(database, count, options.jobs, options.backlog, complaints))
            few, many = map(median, rates.values())
            size = stored_bytes(database) / options.jobs
            rows.append(
                [kind, *map(spread, rates.values()), f"{many / few:.2f}", len(complaints), f"{size:.0f}"]
            )
            print(*(f"{complaint}\n" for complaint in set(complaints)), sep="", end="")
    titles = [f"jobs/s, {count} processes" for count in PROCESSES]
    print_table(["database", *titles, "ratio", "warnings", "bytes a job"], rows)


if __name__ == "__main__":
    main()
