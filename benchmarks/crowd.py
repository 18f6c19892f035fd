"""How late records are stored when every thread of many workers is busy with Python code.

Such a process waits for its interpreter lock after each call to the database, while others wait for its
locks. The jobs keep that lock and sleep, so they need no core each. Their threads' waking still fills two.
"""

import argparse
import ctypes
import multiprocessing
import time
from contextlib import ExitStack, closing
from statistics import median
from typing import Any

import dramatiq
from dramatiq.brokers.stub import StubBroker

from dramatiq_qmon import QueueMonitor
from dramatiq_qmon.durations import SECOND
from dramatiq_qmon.operations.heartbeats import HEARTBEATS
from dramatiq_qmon.storage import PeeweeRepository

from .common import SERVERS, print_table, private_folder

_sleep_holding_lock = ctypes.PyDLL(None).usleep


def compute() -> None:
    """For about 20 ms."""
    for _ in range(60):
        _sleep_holding_lock(280)


def work(database: str, seconds: float, together: Any) -> None:
    broker = StubBroker()
    broker.add_middleware(QueueMonitor(database=database))
    actor = dramatiq.actor(compute, broker=broker)
    for _ in range(int(seconds * 100)):
        actor.send()
    worker = dramatiq.Worker(broker)
    together.wait()
    worker.start()
    together.wait()
    together.wait()


def measure(database: str, processes: int, seconds: float) -> list[float]:
    """Every worker's lag in seconds, ten times a second."""
    together = multiprocessing.Barrier(processes + 1)
    children = [
        multiprocessing.Process(target=work, args=(database, seconds, together), daemon=True)
        for _ in range(processes)
    ]
    for child in children:
        child.start()
    together.wait()
    together.wait()
    lags, deadline = [], time.monotonic() + seconds
    with closing(PeeweeRepository(database)) as repository:
        while time.monotonic() < deadline:
            now, beats = repository.now(), HEARTBEATS.read_all(repository).values()
            lags += [(now - beat.shipped_through) / SECOND for beat in beats]
            time.sleep(0.1)
    for child in children:
        child.kill()
        child.join()
    return lags


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--seconds", type=float, default=20)
    parser.add_argument("--databases", nargs="+", default=["sqlite", "postgres", "mariadb"])
    options, rows = parser.parse_args(), []
    for kind in options.databases:
        with ExitStack() as stack:
            folder = private_folder(stack)
            server = None if kind == "sqlite" else stack.enter_context(SERVERS[kind]())
            database = server.new_database() if server else f"sqlite:///{folder}/qmon.db"
            lags = measure(database, options.processes, options.seconds)
            rows.append([kind, f"{median(lags):.1f}", f"{max(lags):.1f}"])
    print_table(["database", "median lag, s", "worst lag, s"], rows)


if __name__ == "__main__":
    main()
