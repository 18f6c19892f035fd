"""The incident, with real worker processes: password resets arrive while exports hold the threads.

Every set-up has six threads. A burst of resets, with standard idle, then shows what overflow adds.
"""

import argparse
import os
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median, quantiles

from tests.support.cluster import Cluster
from tests.support.servers import RabbitMQ, Redis, Server
from tests.support.waiting import wait_for

SETUPS = ("one pool with priorities", "three pools", "three pools with overflow")
EXPORTS, RESETS, BURST = 6, 100, 200


def start_workers(cluster: Cluster, setup: str) -> None:
    # Dramatiq's own polling interval, in place of the tests' short one.
    if setup == SETUPS[0]:
        cluster.worker(threads=6, env={"dramatiq_worker_timeout": "1000"})
        return
    pools = {"standard": {"helps": ["interactive"] if setup == SETUPS[2] else []}}
    for name in "interactive", "standard", "bulk":
        cluster.pool(name, threads=2, pools=pools)


def play(cluster: Cluster, export_seconds: float) -> tuple[list[float], float]:
    """The waits during the exports in milliseconds, and the seconds that the burst took."""
    app = cluster.app
    began = time.time()
    burst = [cluster.send("sleep:0.05", actor=app.urgent) for _ in range(BURST)]
    drained = (
        max(cluster.wait_for_chain(job, "completed")[0].finished_at.timestamp() for job in burst) - began
    )

    exports = [cluster.send(f"sleep:{export_seconds}", actor=app.export) for _ in range(EXPORTS)]
    wait_for(
        lambda: all(
            load.busy_threads == load.threads for b in cluster.heartbeats() if (load := b.queues.get("bulk"))
        )
    )
    resets = []
    for _ in range(RESETS):
        resets.append(cluster.send("sleep:0.02", actor=app.urgent))
        time.sleep(0.05)
    assert all(row.finished_at is None for job in exports for row in cluster.chain(job))
    return [cluster.wait_for_chain(job, "completed")[0].wait_ms for job in resets], drained


def measure(server: Server, export_seconds: float) -> None:
    slowest = None
    for setup in SETUPS:
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            os.environ["QMON_JOURNAL_DIR"] = str(folder)
            cluster = stack.enter_context(Cluster(server, f"sqlite:///{folder}/qmon.db", folder))
            start_workers(cluster, setup)
            waits, drained = play(cluster, export_seconds)
        p99 = quantiles(waits, n=100, method="inclusive")[98]
        slowest = slowest or p99
        figures = f"{median(waits):,.0f} ms | {p99:,.0f} ms | {slowest / p99:,.0f} | {drained:.1f} s"
        print(f"| {type(server).__name__} | {setup} | {figures} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--export-seconds", type=float, default=15)
    options = parser.parse_args()
    print("| broker | set-up | median wait | p99 wait | times lower | burst drained in |")
    print("| --- | --- | --- | --- | --- | --- |")
    for kind in Redis, RabbitMQ:
        with kind() as server:
            measure(server, options.export_seconds)


if __name__ == "__main__":
    main()
