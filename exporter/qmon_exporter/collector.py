"""The gauges, read at scrape time."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dramatiq_qmon.operations.snapshot import QueueState
from dramatiq_qmon.pools import Pool, PoolTable
from dramatiq_qmon.settings import Settings

from .reader import Reader
from .totals import total_metrics

_QUEUE = ["queue_name", "pool"]


class QueueCollector(Collector):
    def __init__(self, settings: Settings) -> None:
        self._reader = Reader(settings)
        configured = PoolTable(settings.pools)
        #: The last known pool of each queue, so that thresholds stay when the database goes.
        self._pools: dict[str, Pool] = {queue: configured.pool_of(queue) for queue in configured.named}

    def describe(self) -> list[Metric]:
        """Keeps the registry from reading the database when this is registered."""
        return []

    def collect(self) -> Iterator[Metric]:
        snapshot = self._reader.read()
        up = GaugeMetricFamily(
            "qmon_source_up", "Whether the source answered this scrape.", labels=["source"]
        )
        up.add_metric(["database"], snapshot is not None)
        yield up
        if snapshot is not None:
            self._pools = {queue.name: queue.pool for queue in snapshot.queues}
        queues = snapshot.queues if snapshot else []
        yield from _promises(self._pools, exact={queue.name for queue in queues if queue.age_exact})
        if snapshot is not None:
            yield from _queue_gauges(queues)
            yield from total_metrics(snapshot.totals)
            yield GaugeMetricFamily(
                "qmon_journal_lag_seconds",
                "How far the stored records of the slowest live process trail its work.",
                value=snapshot.journal_lag,
            )


def _promises(pools: dict[str, Pool], exact: set[str]) -> list[Metric]:
    threshold = GaugeMetricFamily(
        "qmon_queue_age_threshold_seconds",
        "How long a job on this queue may wait.",
        labels=[*_QUEUE, "severity"],
    )
    is_exact = GaugeMetricFamily(
        "qmon_queue_age_exact", "0 when the age is only a lower bound, or unknown.", labels=_QUEUE
    )
    for name, pool in pools.items():
        threshold.add_metric([name, pool.name, pool.severity], pool.threshold)
        is_exact.add_metric([name, pool.name], name in exact)
    return [threshold, is_exact]


def _queue_gauges(queues: list[QueueState]) -> list[Metric]:
    age = GaugeMetricFamily(
        "qmon_queue_oldest_age_seconds",
        "How long the oldest job that could start now has been waiting.",
        labels=_QUEUE,
    )
    jobs = GaugeMetricFamily("qmon_queue_jobs", "Jobs by state.", labels=[*_QUEUE, "state"])
    threads = GaugeMetricFamily(
        "qmon_queue_threads", "Worker threads that take this queue's jobs.", labels=[*_QUEUE, "state"]
    )
    for queue in queues:
        labels = [queue.name, queue.pool.name]
        age.add_metric(labels, queue.age)
        for state, count in (
            ("waiting", queue.waiting),
            ("delayed", queue.delayed),
            ("running", queue.running),
        ):
            jobs.add_metric([*labels, state], count)
        for state, count in ("busy", queue.busy_threads), ("idle", queue.idle_threads):
            threads.add_metric([*labels, state], count)
    return [age, jobs, threads]
