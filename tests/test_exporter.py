"""The exporter's pages, counters and histograms."""

import urllib.error

import pytest

from .support.marks import on_every_database, on_redis
from .support.processes import BIN, fetch, run
from .support.waiting import wait_until_equal

pytestmark = on_redis


def test_it_serves_a_landing_page_and_health_before_there_is_a_database(cluster):
    exporter = cluster.exporter()
    assert 'href="metrics"' in fetch(exporter.url)
    assert fetch(f"{exporter.url}/healthz") == "ok\n"
    with pytest.raises(urllib.error.HTTPError, match="404"):
        fetch(f"{exporter.url}/other")
    metrics = exporter.scrape()
    assert (metrics("qmon_source_up"), metrics("qmon_queue_oldest_age_seconds")) == (0, None)
    assert metrics("qmon_queue_age_threshold_seconds", severity="page") == 30
    assert not (cluster.folder / "qmon.db").exists()
    exporter.wait_for_log(r"database \(from QMON_DATABASE_URL\).*does not exist")
    assert exporter.stop() == 0


def test_every_declared_actor_starts_at_zero(cluster):
    cluster.worker()
    exporter = cluster.exporter()
    wait_until_equal(lambda: exporter.value("qmon_attempts_total"), 0)
    metrics = exporter.scrape()
    for actor in cluster.app.broker.actors.values():
        labels = {"queue_name": actor.queue_name, "actor_name": actor.actor_name}
        for status in "completed", "failed", "timeout", "skipped", "cancelled":
            assert metrics("qmon_attempts_total", status=status, **labels) == 0
        for name in "releases", "dead_letters", "inferred_timeouts", "duplicate_runs":
            assert metrics(f"qmon_{name}_total", **labels) == 0
        for bound in "0.001", "30.0", "600.0", "7200.0", "+Inf":
            assert metrics("qmon_attempt_duration_seconds_bucket", le=bound, **labels) == 0
            assert metrics("qmon_attempt_wait_seconds_bucket", le=bound, queue_name=actor.queue_name) == 0
    assert metrics("qmon_records_dropped_total") == 0


@on_every_database
def test_totals_equal_the_rows_across_processes_and_restarts(cluster):
    for turn in 1, 2:
        workers = [cluster.worker(), cluster.worker()]
        for _ in range(25):
            cluster.send("fail:once", "sleep:0.03")
            cluster.send("fail:always", max_retries=0)
        exporter = cluster.exporter()
        wait_until_equal(lambda e=exporter: e.value("qmon_attempts_total"), 75 * turn)
        for process in (*workers, exporter):
            process.kill()

    metrics, rows = cluster.exporter().scrape(), cluster.listed("--limit", "1000")
    assert [metrics("qmon_attempts_total", status=status) for status in ("completed", "failed")] == [50, 100]
    assert (metrics("qmon_dead_letters_total"), len(rows)) == (50, 150)
    for name in "wait", "duration":
        seconds = [row[f"{name}_ms"] / 1000 for row in rows]
        assert metrics(f"qmon_attempt_{name}_seconds_sum") == pytest.approx(sum(seconds))
        for bound in "0.001", "0.025", "0.1", "+Inf":
            within = sum(value <= float(bound) for value in seconds)
            assert metrics(f"qmon_attempt_{name}_seconds_bucket", le=bound) == within


def test_names_stay_text_in_labels(cluster):
    name = 'a"} 1\nforged{b="\\'
    cluster.worker()
    cluster.wait_for_chain(
        cluster.app.broker.enqueue(cluster.app.noop.message().copy(actor_name=name)), "failed"
    )
    metrics = cluster.exporter().scrape()
    assert (metrics("qmon_dead_letters_total", actor_name=name), metrics("forged")) == (1, None)


def test_an_address_that_cannot_be_used_gets_one_line(cluster):
    taken = cluster.exporter().url.removeprefix("http://")
    for address, problem in (
        (taken, "already in use"),
        ("19191", "HOST:PORT"),
        ("127.0.0.1:99999", "HOST:PORT"),
    ):
        result = run(BIN / "qmon-exporter", "--listen", address)
        assert (result.returncode, result.stderr.count("\n"), problem in result.stderr) == (2, 1, True)
