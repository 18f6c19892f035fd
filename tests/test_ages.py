"""The published age, against the test's own clock."""

import json
import time

import pytest

from .support.ages import scrape_at_age, send_timed, states
from .support.marks import on_every_database, on_postgres, on_redis
from .support.waiting import wait_for, wait_until_equal

THRESHOLD = "qmon_queue_age_threshold_seconds"


@pytest.fixture(params=["with the broker", "rows only"])
def exporter(request, cluster):
    return cluster.inspecting_exporter() if request.param == "with the broker" else cluster.exporter()


@on_every_database
def test_jobs_in_the_broker_age_with_no_worker_and_the_series_stays_once_they_are_done(cluster, exporter):
    _, sent = send_timed(cluster, "ok")
    wait_for(lambda: (exporter.age() or 0) > 1)
    cluster.send("ok")
    cluster.monitor.flush()
    metrics = scrape_at_age(exporter, sent)
    assert (states(metrics), states(metrics, "qmon_queue_threads")) == ({"waiting": 2}, {})
    assert metrics("qmon_queue_age_exact", queue_name="default") == 1
    assert metrics("qmon_queue_oldest_age_seconds", queue_name="bulk") == 0

    cluster.worker()
    wait_until_equal(exporter.age, 0)


def test_jobs_prefetched_behind_busy_threads_age_while_the_broker_looks_empty(cluster, exporter):
    cluster.worker(threads=2)
    for job in [cluster.send("wait:gate", actor=cluster.app.export) for _ in range(2)]:
        cluster.wait_for_runs(job, 1)
    wait_until_equal(lambda: states(exporter.scrape(), queue="bulk"), {"running": 2})
    assert exporter.age("bulk") == 0

    _, sent = send_timed(cluster, "ok", actor=cluster.app.urgent)
    cluster.send("ok", actor=cluster.app.urgent)
    cluster.wait_until_held(2)
    assert cluster.server.depth("interactive") == 0
    metrics = scrape_at_age(exporter, sent, queue="interactive")
    assert states(metrics, queue="interactive") == {"waiting": 2}
    assert states(metrics, "qmon_queue_threads", "interactive") == {"busy": 2}

    cluster.open("gate")
    wait_until_equal(lambda: states(exporter.scrape(), "qmon_queue_threads", "interactive"), {"idle": 2})
    assert exporter.age("interactive") == 0


def test_a_delay_counts_only_from_its_due_time_even_with_no_worker_to_promote_it(cluster, exporter):
    due = cluster.send("ok", delay=4000).options["eta"] / 1000
    cluster.monitor.flush()
    early = exporter.scrape()
    assert time.time() < due
    assert (early("qmon_queue_oldest_age_seconds", queue_name="default"), states(early)) == (
        0,
        {"delayed": 1},
    )
    assert states(scrape_at_age(exporter, (due, due), at_least=1)) == {"waiting": 1}


def test_a_backoff_is_no_wait(cluster, exporter):
    cluster.worker()
    cluster.wait_for_chain(
        cluster.send("fail:once", min_backoff=600_000, max_backoff=600_000), "failed", "queued"
    )
    wait_until_equal(lambda: (exporter.age(), states(exporter.scrape())), (0, {"delayed": 1}))


def test_a_prefetched_job_that_has_no_row_ages_too(cluster, exporter):
    cluster.worker(threads=1)
    cluster.wait_for_runs(cluster.send("wait:gate"), 1)
    _, (sent, _) = send_timed(cluster, "ok", actor=cluster.producer(position=None).scripted)
    metrics = scrape_at_age(exporter, (sent, sent + 2))
    assert states(metrics) == {"waiting": 1, "running": 1}
    assert metrics("qmon_queue_untracked_jobs", queue_name="default") == 1
    # Only Redis lets the message's own time be read.
    dated = cluster.on_redis and "--broker" in exporter.popen.args
    assert metrics("qmon_queue_age_exact", queue_name="default") == dated


@on_redis
def test_the_exporter_publishes_the_applications_thresholds_unless_it_has_its_own(cluster):
    def published(exporter):
        samples = [sample for sample in exporter.scrape().samples if sample.name == THRESHOLD]
        return {s.labels["queue_name"]: (s.labels["pool"], s.labels["severity"], s.value) for s in samples}

    cluster.monitor.flush()
    (cluster.folder / "own.toml").write_text("pools.interactive.threshold = 3")
    exporter, overruling = cluster.exporter(), cluster.exporter("--config", "own.toml")
    expected = {
        "interactive": ("interactive", "page", 30),
        "default": ("standard", "ticket", 600),
        "bulk": ("bulk", "ticket", 7200),
    }
    assert published(exporter) == expected

    older = cluster.producer(pools={"interactive": {"threshold": "20s"}, "bulk": {"threshold": "1h"}})
    newer = cluster.producer(
        pools={
            "interactive": {"threshold": 10},
            "web": {"threshold": "1m", "severity": "page", "queues": ["def*"]},
        }
    )
    for app in newer, older, cluster.producer():
        app.monitor.flush()
    expected = {
        "interactive": ("interactive", "page", 10),
        "default": ("web", "page", 60),
        "bulk": ("bulk", "ticket", 3600),
    }
    assert published(exporter) == expected
    assert published(overruling) == expected | {"interactive": ("interactive", "page", 3)}
    assert [queue["threshold_seconds"] for queue in json.loads(cluster.qmon("age", "--json").stdout)] == [
        10,
        60,
        3600,
    ]


@on_redis
@on_postgres
def test_when_the_database_hangs_ages_are_left_out_and_thresholds_stay(cluster):
    link = cluster.proxy(cluster.database)
    cluster.producer(pools={"standard": {"threshold": "5m"}}).monitor.flush()
    exporter = cluster.exporter("--database", link.url)
    assert exporter.age() == 0
    for fault in link.freeze, link.cut:
        fault()
        blind = exporter.scrape()
        assert blind("qmon_source_up", source="database") == blind("qmon_queue_age_exact") == 0
        assert (blind("qmon_queue_oldest_age_seconds"), blind(THRESHOLD, queue_name="default")) == (None, 300)
        link.restore()
        wait_until_equal(exporter.age, 0)
    assert "hunter2" not in exporter.log
