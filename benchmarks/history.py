"""Each command, API route and page, and a scrape: on a short history and on a long one, in turn."""

import argparse
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

from playhouse.db_url import connect

from dramatiq_qmon import Admin
from tests.support.cluster import Cluster
from tests.support.processes import fetch
from tests.support.waiting import wait_for

from .common import SERVERS, print_table, private_folder, spread
from .filling import fill, fill_queue

_TOKEN = "for-this-benchmark"
#: `{job}` and `{group}` stand for a failed job and its error group.
COMMANDS = [
    "age",
    "health",
    "why",
    "why standard",
    "jobs",
    "jobs --status failed --actor export_catalogue",
    "jobs --text absent",
    "jobs --sort duration",
    "chain {job}",
    "stats --by actor --since 7d",
    "errors --since 7d",
    "workers",
    "stuck",
    "batches",
    "actions",
    "doctor",
]
PATHS = [
    "api/jobs",
    "api/jobs?status=failed",
    "api/jobs?actor=export_catalogue",
    "api/jobs?error={group}",
    "api/jobs?queue=bulk",
    "api/jobs?until=3d",
    "api/jobs?host=absent",
    "api/jobs?text=absent",
    "api/jobs?sort=duration",
    "api/jobs/{job}/chain",
    "api/queues",
    "api/queues/standard/why",
    "api/queues/standard/threads",
    "api/stats",
    "api/stats?by=host&since=7d",
    "api/series?since=24h",
    "api/errors?since=7d",
    *(f"api/{name}" for name in ("review", "workers", "stuck", "batches", "health", "doctor", "actions")),
    "",
    "?since=7d",
    "jobs",
    "jobs/{job}",
    "queues/standard",
    "actors/charge_card",
    "hosts/worker-1.internal",
    *("stats", "errors", "workers", "batches", "health"),
]


def stored_bytes(database: str) -> int:
    """Of every table and index."""
    queries = {
        "sqlite": "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size",
        "postgresql": "SELECT SUM(pg_total_relation_size(relid)) FROM pg_stat_user_tables",
        "mysql": "SELECT SUM(data_length + index_length) FROM information_schema.tables "
        "WHERE table_schema = DATABASE()",
    }
    with closing(connect(database)) as db:
        for table in db.get_tables() if database.startswith("mysql") else ():
            db.execute_sql(f"ANALYZE TABLE {table}")
        return int(db.execute_sql(queries[database.partition(":")[0]]).fetchone()[0])


def readings(cluster: Cluster) -> Iterator[tuple[str, int, Callable[[], object]]]:
    """Each with how often it is timed."""
    [example] = Admin(repository=cluster.repository).jobs(status="failed", limit=1).attempts
    names = {"job": example.job_id, "group": example.error_group}
    web = cluster.web("--broker", cluster.server.url, env={"QMON_WEB_TOKEN": _TOKEN})

    def command(line: str) -> None:
        result = cluster.qmon(*line.format(**names).split())
        assert result.returncode < 2, result.stderr

    for line in COMMANDS:
        yield f"qmon {line}", 3, partial(command, line)
    for path in PATHS:
        yield (
            f"/{path}",
            9,
            partial(fetch, f"{web.url}/{path.format(**names)}", Authorization=f"Bearer {_TOKEN}"),
        )


def compare(title: str, rounds: int, *calls: Callable[[], object]) -> list[Any]:
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(rounds):
        for call, own in zip(calls, times, strict=True):
            began = time.perf_counter()
            call()
            own.append((time.perf_counter() - began) * 1000)
    return [f"`{title}`", *(spread(own, 1) for own in times), f"{median(times[1]) / median(times[0]):.2f}"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=5_000_000)
    parser.add_argument("--waiting", type=int, default=1_000_000, help="for the scrape; 0 leaves it out")
    parser.add_argument("--broker", choices=["redis", "rabbitmq"], default="redis")
    parser.add_argument("--database", choices=["sqlite", "postgres", "mariadb"], default="sqlite")
    parser.add_argument(
        "--filled", nargs=2, metavar="URL", help="two databases that an earlier run has filled"
    )
    options = parser.parse_args()
    sizes, clusters = (50_000, options.rows), []
    with ExitStack() as stack:
        root = private_folder(stack)
        server = (
            None
            if options.database == "sqlite" or options.filled
            else stack.enter_context(SERVERS[options.database]())
        )
        for position, rows in enumerate(sizes):
            (folder := Path(root, str(position))).mkdir()
            database = (
                options.filled[position]
                if options.filled
                else server.new_database()
                if server
                else f"sqlite:///{folder}/qmon.db"
            )
            cluster = stack.enter_context(
                Cluster(stack.enter_context(SERVERS[options.broker]()), database, folder)
            )
            # The long history is exactly as long as is allowed, and must stay so.
            cluster.env["QMON_MAX_ROWS"] = "100000000"
            fill(cluster.repository, rows)
            clusters.append(cluster)
        # The time that has passed meanwhile is filled too, since some readings are about the last minutes.
        for cluster, rows in zip(clusters, sizes, strict=True):
            fill(cluster.repository, rows)
        print(f"{stored_bytes(database) / options.rows:.0f} bytes a row, indexes and all\n")
        titles = ["reading", *(f"ms on {rows:,} rows" for rows in sizes), "ratio"]
        pairs = zip(*map(readings, clusters), strict=True)
        print_table(
            titles, (compare(title, rounds, short, long) for (title, rounds, short), (_, _, long) in pairs)
        )
        if options.waiting:
            _scrape(clusters, (100, options.waiting))


def _scrape(clusters: list[Cluster], backlogs: tuple[int, int]) -> None:
    exporters = []
    for cluster, jobs in zip(clusters, backlogs, strict=True):
        fill_queue(cluster, jobs)
        exporters.append(exporter := cluster.inspecting_exporter())
        wait_for(lambda e=exporter, n=jobs: e.value("qmon_queue_jobs") == n and e.age() > 3)
    print()
    titles = ["reading", *(f"ms with {jobs:,} waiting too" for jobs in backlogs), "ratio"]
    print_table(
        titles, [compare("/metrics", 100, *(partial(fetch, f"{one.url}/metrics") for one in exporters))]
    )
    began = time.perf_counter()
    cluster.purge()
    cluster.app.noop.send()
    wait_for(lambda: (age := exporter.age()) is not None and age < time.perf_counter() - began, timeout=300)
    print(f"\nA purge of them, with one new job, showed after {time.perf_counter() - began:.1f} s.")


if __name__ == "__main__":
    main()
