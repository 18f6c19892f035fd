"""Counters and histograms, from the stored totals. Each starts at 0 for every known actor."""

from bisect import bisect_right
from collections.abc import Iterator
from itertools import accumulate
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.utils import floatToGoString

from dramatiq_qmon.durations import SECOND
from dramatiq_qmon.lifecycle import totals
from dramatiq_qmon.lifecycle.records import Verdict
from dramatiq_qmon.lifecycle.totals import Series, Total
from dramatiq_qmon.operations.ages import QueueState

_ACTOR = ["queue_name", "actor_name"]
_OUTCOMES = [verdict for verdict in get_args(Verdict) if verdict != "released"]
_BOUNDS = [floatToGoString(float(label)) for label in totals.BUCKET_LABELS]  # type: ignore[no-untyped-call]
_COUNTERS = {
    totals.RELEASES: "Times that a job put itself back on its queue.",
    totals.DEAD_LETTERS: "Jobs that were dead-lettered.",
    totals.INFERRED_TIMEOUTS: "Attempts given up on because of silence or a redelivery.",
    totals.DUPLICATE_RUNS: "Runs that reported although their message was delivered again.",
}


def total_metrics(stored: dict[Series, Total], states: list[QueueState]) -> Iterator[Metric]:
    queues = [queue.name for queue in states]
    peaks = {series: total.peak for series, total in stored.items()}
    actors = sorted({(queue, actor) for _, queue, actor, _ in stored if actor})

    def observe(family: HistogramMetricFamily, metric: str, queue: str, actor: str) -> None:
        counts = accumulate(peaks.get((metric, queue, actor, label), 0) for label in totals.BUCKET_LABELS)
        seconds = peaks.get((metric, queue, actor, totals.SUM), 0) / SECOND
        family.add_metric([queue, actor], list(zip(_BOUNDS, counts, strict=True)), seconds)

    attempts = CounterMetricFamily(
        "qmon_attempts", "Attempts, by reported outcome.", labels=[*_ACTOR, "status"]
    )
    for queue, actor in actors:
        for status in _OUTCOMES:
            attempts.add_metric([queue, actor, status], peaks.get((totals.ATTEMPTS, queue, actor, status), 0))
    yield attempts

    for metric, meaning in _COUNTERS.items():
        counter = CounterMetricFamily(f"qmon_{metric}", meaning, labels=_ACTOR)
        for queue, actor in actors:
            counter.add_metric([queue, actor], peaks.get((metric, queue, actor, ""), 0))
        yield counter

    starts = CounterMetricFamily(
        "qmon_starts", "Runs that began, whatever became of them.", labels=["queue_name"]
    )
    for queue in queues:
        starts.add_metric([queue], peaks.get((totals.STARTS, queue, "", ""), 0))
    yield starts

    waits = HistogramMetricFamily(
        "qmon_attempt_wait_seconds", "Time from ready to start.", labels=["queue_name"]
    )
    for queue in queues:
        observe(waits, totals.WAIT, queue, "")
    yield waits

    own_bucket = GaugeMetricFamily(
        "qmon_queue_wait_bound_info",
        "Always 1. Names the highest wait bucket that is within the queue's threshold.",
        labels=["queue_name", "bound"],
    )
    for state in states:
        if within := bisect_right(totals.BUCKETS, state.pool.threshold):
            own_bucket.add_metric([state.name, _BOUNDS[within - 1]], 1)
    yield own_bucket

    durations = HistogramMetricFamily(
        "qmon_attempt_duration_seconds", "Time from start to outcome.", labels=_ACTOR
    )
    for queue, actor in actors:
        observe(durations, totals.DURATION, queue, actor)
    yield durations

    yield CounterMetricFamily(
        "qmon_records_dropped",
        "Records lost to a full or damaged journal, or refused by the database.",
        value=peaks.get((totals.DROPPED, "", "", ""), 0),
    )
