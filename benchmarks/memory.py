"""A worker process's resident memory over many jobs, beside that of bare Dramatiq."""

import argparse
import mmap
import sys
from contextlib import ExitStack
from pathlib import Path

from tests.support.processes import BIN, Process
from tests.support.servers import Redis
from tests.support.waiting import wait_for

from .common import print_table, private_folder

_APPLICATION = """
import os
{drivers}
import dramatiq
from dramatiq.brokers.redis import RedisBroker

broker = RedisBroker(url={url!r}, namespace=__name__)
if __name__ == "monitored":
    from dramatiq_qmon import QueueMonitor

    broker.add_middleware(QueueMonitor())
dramatiq.set_broker(broker)
job = dramatiq.actor(lambda number: None, actor_name="job")
"""
#: Peewee imports whichever it finds, and a user of SQLite need not have them.
_NO_DRIVERS = "import sys; sys.modules.update(dict.fromkeys(['psycopg', 'pymysql']))"
_STEPS = 5


def megabytes(pid: str) -> float:
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs", type=int, default=1_000_000)
    parser.add_argument("--with-drivers", action="store_true", help="let Peewee import psycopg and PyMySQL")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder, redis = private_folder(stack), stack.enter_context(Redis())
        source, pids = (
            _APPLICATION.format(url=redis.url, drivers="" if options.with_drivers else _NO_DRIVERS),
            {},
        )
        for name in "bare", "monitored":
            (folder / f"{name}.py").write_text(source)
            flags = {"dramatiq_queue_prefetch": "1000"}
            worker = Process([BIN / "dramatiq", name, "--processes", 1], folder / f"{name}.log", flags)
            stack.callback(worker.kill)
            pids[name] = worker.wait_for_log(r"PID (\d+)\].*Worker process is ready")[1]

        def work(name: str, jobs: int) -> float:
            send = f"import {name}\nfor number in range({jobs}): {name}.job.send(number)"
            assert Process([sys.executable, "-c", send], folder / "send.log").popen.wait() == 0
            wait_for(lambda: not redis.client().hlen(f"{name}:default.msgs"), timeout=600)
            return megabytes(pids[name])

        # Bare Dramatiq has settled by then.
        bare, step = work("bare", 20_000), options.jobs // _STEPS
        rows = (
            [f"{step * n:,}", f"{(own := work('monitored', step)):.1f}", f"{own - bare:.1f}"]
            for n in range(1, _STEPS + 1)
        )
        print_table(["after so many jobs", "MB", f"added to {bare:.1f} MB"], rows)


if __name__ == "__main__":
    main()
