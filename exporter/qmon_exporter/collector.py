"""The gauges, read at scrape time. What is unknown is left out."""

from collections.abc import Iterator

from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from dramatiq_qmon.durations import SECOND
from dramatiq_qmon.operations.ages import QueueState, Snapshot
from dramatiq_qmon.operations.ages.snapshot import REASONS

from .reader import Reader
from .totals import total_metrics

_QUEUE = ["queue_name", "pool"]


class QueueCollector(Collector):
    def __init__(self, reader: Reader) -> None:
        self._reader = reader

    def describe(self) -> list[Metric]:
        """Keeps the registry from reading the database when this is registered."""
        return []

    def collect(self) -> Iterator[Metric]:
        snapshot = self._reader.read()
        yield from _queue_gauges(snapshot.queues)
        yield from _health_gauges(snapshot)
        yield from _probe_gauges(snapshot)
        if snapshot.sources["database"] is None:
            yield from total_metrics(snapshot.totals, snapshot.queues)


def _gauge(
    name: str, meaning: str, labels: list[str], samples: list[tuple[list[str], float | None]]
) -> Metric:
    gauge = GaugeMetricFamily(name, meaning, labels=labels)
    for values, value in samples:
        if value is not None:
            gauge.add_metric(values, value)
    return gauge


def _queue_gauges(queues: list[QueueState]) -> Iterator[Metric]:
    yield _gauge(
        "qmon_queue_oldest_age_seconds",
        "How long the oldest job that could start now has been waiting.",
        _QUEUE,
        [([q.name, q.pool.name], q.age) for q in queues],
    )
    yield _gauge(
        "qmon_queue_age_exact",
        "0 when the age is only a lower bound, or unknown.",
        _QUEUE,
        [([q.name, q.pool.name], q.age_exact) for q in queues],
    )
    yield _gauge(
        "qmon_queue_age_threshold_seconds",
        "How long a job on this queue may wait.",
        [*_QUEUE, "severity"],
        [([q.name, q.pool.name, q.pool.severity], q.pool.threshold) for q in queues],
    )
    states = "waiting", "delayed", "running", "dead"
    yield _gauge(
        "qmon_queue_jobs",
        "Jobs by state.",
        [*_QUEUE, "state"],
        [([q.name, q.pool.name, state], getattr(q, state)) for q in queues for state in states],
    )
    yield _gauge(
        "qmon_queue_threads",
        "Worker threads that take this queue's jobs.",
        [*_QUEUE, "state"],
        [
            ([q.name, q.pool.name, state], getattr(q, f"{state}_threads"))
            for q in queues
            for state in ("busy", "idle")
        ],
    )
    yield _gauge(
        "qmon_queue_untracked_jobs",
        "Waiting jobs that have no row, as when their producer lacks the middleware.",
        ["queue_name"],
        [([q.name], q.untracked) for q in queues],
    )
    yield _gauge(
        "qmon_stuck_jobs",
        "Jobs that are still processing long after their time limit.",
        ["queue_name"],
        [([q.name], q.stuck) for q in queues],
    )


def _health_gauges(snapshot: Snapshot) -> Iterator[Metric]:
    yield _gauge(
        "qmon_source_up",
        "Whether the source could be used for this scrape.",
        ["source"],
        [([source], problem is None) for source, problem in snapshot.sources.items()],
    )
    problems = snapshot.misconfigured
    yield _gauge(
        "qmon_misconfigured",
        "1 for a set-up that makes ages unreliable. The exporter's log says what to change.",
        ["reason"],
        [([reason], None if problems is None else reason in problems) for reason in REASONS],
    )
    yield _gauge(
        "qmon_journal_lag_seconds",
        "How far the stored records of the slowest process that is alive trail its work.",
        [],
        [([], snapshot.journal_lag)],
    )


def _probe_gauges(snapshot: Snapshot) -> Iterator[Metric]:
    probed = [
        ([q.name, q.pool.name], result) for q in snapshot.queues if (result := snapshot.probes.get(q.name))
    ]
    yield _gauge(
        "qmon_probe_success",
        "Whether the latest probe started within the threshold.",
        _QUEUE,
        [(labels, result.passed) for labels, result in probed],
    )
    yield _gauge(
        "qmon_probe_wait_seconds",
        "How long the latest probe took to start. Left out if it never did.",
        _QUEUE,
        [(labels, result.wait_seconds) for labels, result in probed],
    )
    yield _gauge(
        "qmon_probe_timestamp_seconds",
        "When the latest probe's result was known.",
        _QUEUE,
        [(labels, result.at / SECOND) for labels, result in probed],
    )
