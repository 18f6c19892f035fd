"""What catching up after an outage, pruning and a bulk replay take, and what jobs notice of them."""

import argparse
import time
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from statistics import quantiles

from dramatiq_qmon import Admin
from tests.support.ages import repeating
from tests.support.cluster import Cluster
from tests.support.processes import BIN
from tests.support.waiting import wait_for

from .common import SERVERS, print_table, private_folder
from .filling import fill

_SECONDS_BETWEEN_JOBS = 0.02


def under_load(
    cluster: Cluster, admin: Admin, title: str, count: int, work: Callable[[], object]
) -> list[object]:
    """Times `work` while a steady trickle of jobs goes through another queue."""
    since = admin.repository.now()

    def send() -> None:
        cluster.app.broker.enqueue(cluster.app.noop.message().copy(queue_name="interactive"))

    with repeating(send, _SECONDS_BETWEEN_JOBS):
        began = time.perf_counter()
        work()
        seconds = time.perf_counter() - began
    cluster.monitor.flush()
    wait_for(lambda: not admin.jobs(queue="interactive", status="queued,processing").attempts)
    jobs = admin.jobs(queue="interactive", limit=100_000, thorough=True).attempts
    waits = [job.wait_ms for job in jobs if job.ready_at.timestamp() * 1e6 >= since]
    rate = f"{count / seconds:,.0f}" if count else ""
    return [title, f"{seconds:.1f}", rate, f"{quantiles(waits, n=100, method='inclusive')[98]:.0f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="rabbitmq")
    parser.add_argument("--jobs", type=int, default=10_000)
    options = parser.parse_args()
    jobs = options.jobs
    with ExitStack() as stack:
        folder, postgres = private_folder(stack), stack.enter_context(SERVERS["postgres"]())
        cluster = stack.enter_context(
            Cluster(stack.enter_context(SERVERS[options.broker]()), postgres.new_database(), folder)
        )
        admin, app = Admin(database=cluster.database, broker_url=cluster.server.url), cluster.app
        fill(cluster.repository, 10 * jobs)
        cluster.worker("--queues", "interactive")
        worker = cluster.worker("--queues", "default", threads=8, env={"dramatiq_queue_prefetch": "1000"})

        def command(*arguments: str) -> Callable[[], None]:
            def run() -> None:
                process = cluster.start(BIN / "qmon", *arguments, "--yes", "--broker", cluster.server.url)
                assert process.popen.wait() == 0, process.log

            return run

        rows = [under_load(cluster, admin, "nothing, for comparison", 0, lambda: time.sleep(5))]
        rows.append(
            under_load(
                cluster,
                admin,
                f"pruning {10 * jobs:,} jobs",
                10 * jobs,
                command("prune", "--older-than", "5m"),
            )
        )

        before = cluster.total("dead_letters")
        postgres.stop()
        for _ in range(jobs):
            app.broker.enqueue(app.noop.message_with_options(max_age=1).copy(message_timestamp=1))
        wait_for(lambda: cluster.dead_letters() == jobs, timeout=600)
        postgres.start()
        stored = partial(wait_for, lambda: cluster.total("dead_letters") >= before + jobs, timeout=600)
        rows.append(under_load(cluster, admin, f"storing {jobs:,} jobs after an outage", jobs, stored))

        worker.stop()
        rows.append(
            under_load(
                cluster,
                admin,
                f"replaying {jobs:,} dead letters",
                jobs,
                command("replay", "--status", "skipped"),
            )
        )
        assert (cluster.dead_letters(), cluster.server.depth("default")) == (0, jobs)
    print_table(["meanwhile", "seconds", "a second", "p99 wait of other jobs, ms"], rows)


if __name__ == "__main__":
    main()
