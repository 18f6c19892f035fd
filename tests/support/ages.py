"""Checks the published age against the test's own clock."""

import threading
import time
from contextlib import contextmanager

from .waiting import wait_for

AGE = "qmon_queue_oldest_age_seconds"
#: Workers are given up on after 4 s of silence, not 10.
QUICK = {"QMON_HEARTBEAT_TIMEOUT": "4s"}


def send_timed(cluster, *runs, **options):
    """The job, and the bounds of when it was sent."""
    before = time.time()
    return cluster.send(*runs, **options), (before, time.time())


def scrape_at_age(exporter, ready, *, at_least=2.5, queue="default"):
    """Wait until the age has grown, and check that it is the time since `ready`."""
    wait_for(lambda: (exporter.age(queue) or 0) >= at_least, describe=lambda: exporter.age(queue))
    before = time.time()
    metrics = exporter.scrape()
    # A scrape can share a snapshot that was begun a moment earlier.
    least, age, most = before - ready[1] - 1, metrics(AGE, queue_name=queue), time.time() - ready[0] + 0.01
    assert least <= age <= most, (least, age, most)
    return metrics


def is_age_since(exporter, ready, queue="default", *, over=0.01):
    """Whether the age is the time since `ready`: at most 1 s under that, or `over` above."""
    before, age = time.time(), exporter.age(queue)
    return age is not None and before - ready[1] - 1 <= age <= time.time() - ready[0] + over


def wait_for_age_since(exporter, ready, queue="default"):
    wait_for(
        lambda: is_age_since(exporter, ready, queue),
        describe=lambda: f"{exporter.age(queue)} is not {time.time() - ready[0]}",
    )


def states(metrics, name="qmon_queue_jobs", queue="default"):
    samples = [sample for sample in metrics.samples if sample.name == name and sample.value]
    return {
        sample.labels["state"]: sample.value for sample in samples if sample.labels["queue_name"] == queue
    }


def during(read, seconds):
    """Every value over a span, for showing that something does not happen."""
    deadline, values = time.monotonic() + seconds, []
    while time.monotonic() < deadline:
        values.append(read())
        time.sleep(0.2)
    return values


def ages_during(exporter, seconds, queue="default"):
    return during(lambda: exporter.age(queue), seconds)


@contextmanager
def repeating(action, every):
    stop = threading.Event()

    def loop():
        while not stop.wait(every):
            action()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
