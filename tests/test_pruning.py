"""History is pruned by itself, and names stay bounded."""

import time

import dramatiq
import pytest

from dramatiq_qmon.lifecycle.rollups import BUCKET_GROWTH, DAY, HOUR, MINUTE, UNMERGED, decode_figures
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import START, enqueue, finish, start

from .support.ages import repeating
from .support.marks import on_every_database, on_redis
from .support.waiting import wait_for, wait_until_equal

#: Housekeeping comes round ten times a second.
BUSY = {"QMON_SILENCE_TIMEOUT": "3s"}

pytestmark = on_redis


def ago(days):
    return time.time() - START / 1e6 - days * 86400


def ran(job_id, days, verdict="completed", **options):
    return finish(start(enqueue(job_id, ago(days)), ago(days)), ago(days) + 1, verdict, **options)


def retried(job_id, days, later, verdict):
    failed = ran(job_id, days, "failed", retry=True)
    return [failed, finish(start(failed.retry, ago(later)), ago(later) + 1, verdict)] if verdict else [failed]


def jobs_left(cluster):
    return {row["job_id"] for row in cluster.listed("--limit", "100000")}


@on_every_database
def test_whole_finished_chains_go_by_their_last_row_and_counters_stay(cluster):
    going = [
        ran("old success", 8),
        ran("old failure", 31, "failed"),
        *retried("succeeded at last", 9, 8, "completed"),
    ]
    # More than two batches that ended at one moment, as a purge's rows do.
    then = ago(10)
    going += [finish(start(enqueue(f"bulk {number}", then), then), then) for number in range(2500)]
    staying = [ran("success", 6), ran("failure", 29, "timeout"), enqueue("waiting", ago(40), delay=1e9)]
    staying += [*retried("just succeeded", 40, 1, "completed"), *retried("still retrying", 40, 0, None)]
    staying += [ran("replayed", 20), ran("replayed", 10, "failed")]
    store(cluster.repository, going + staying)
    attempts = cluster.total("attempts")

    # Removing what has expired is enough to meet the row limit, so that takes nothing more.
    exporter = cluster.exporter(env=BUSY | {"QMON_MAX_ROWS": "100"})
    wait_until_equal(lambda: jobs_left(cluster), {record.delivery.job_id for record in staying})
    assert [len(cluster.chain(job)) for job in ("just succeeded", "still retrying", "replayed")] == [2, 2, 2]
    assert cluster.sql("SELECT COUNT(*) FROM qmon_details") == [(4,)]
    assert exporter.value("qmon_attempts_total") == attempts

    late, honest = enqueue("old success", ago(8.1)), enqueue("sent long ago", ago(5))
    store(cluster.repository, [late, honest])
    assert (cluster.chain("old success"), len(cluster.chain("sent long ago"))) == ([], 1)


@on_every_database
def test_past_the_row_limit_the_oldest_go_under_load(cluster):
    env = BUSY | {"QMON_MAX_ROWS": "100"}
    cluster.worker(env=env)
    cluster.worker(env=env)
    exporter, jobs, counts = cluster.exporter(env=env), [], []

    def send():
        jobs.append(cluster.send("fail:once", "ok"))

    with repeating(lambda: counts.append(exporter.value("qmon_attempts_total") or 0), 0.2):
        for _ in range(400):
            send()
        with repeating(send, 0.02):
            cluster.wait_for_runs(jobs[100], 2)
            wait_for(lambda: not cluster.chain(jobs[100]))
    wait_until_equal(lambda: cluster.total("attempts"), 2 * len(jobs))
    wait_for(lambda: len(cluster.listed("--limit", "1000")) <= 100)
    lengths = [len(cluster.chain(job)) for job in jobs]
    assert (set(lengths), sum(lengths), sum(lengths[:200])) == ({0, 2}, 100, 0)
    assert counts == sorted(counts)
    assert len(set(counts) - {0}) > 1


@on_every_database
def test_the_row_limit_takes_no_more_than_it_must(cluster):
    """Every first attempt is older than any second one, so each row that is met stands for two."""
    chains = [retried(f"job {n}", 3 - n / 100, 2 - n / 100, "completed") for n in range(100)]
    store(cluster.repository, [record for chain in chains for record in chain])
    env = BUSY | {"QMON_MAX_ROWS": "150"}
    cluster.exporter(env=env), cluster.exporter(env=env)
    wait_for(lambda: len(cluster.listed("--limit", "1000")) <= 150)
    assert jobs_left(cluster) == {f"job {n}" for n in range(25, 100)}


@on_every_database
def test_rollups_outlive_their_rows_for_ninety_days(cluster):
    store(cluster.repository, [ran("too old", 92), ran("old", 80, "failed"), ran("recent", 1)])
    cluster.exporter(env=BUSY)

    def outcomes(span):
        found = cluster.repository.read_rollups(span, limit=100)
        return [decode_figures(rollup.body).outcomes for rollup in found if rollup.actor_name]

    kept = [{"failed": 1}, {"completed": 1}]
    wait_until_equal(lambda: [outcomes(span) for span in (MINUTE, HOUR, DAY)], [kept[1:], kept, kept])
    assert (jobs_left(cluster), cluster.repository.read_rollups(UNMERGED, limit=1)) == ({"recent"}, [])
    [bucket] = decode_figures(cluster.repository.read_rollups(DAY, limit=1)[0].body).durations
    assert BUCKET_GROWTH ** (bucket + 0.5) == pytest.approx(1e6, rel=0.04)


@on_every_database
def test_past_a_thousand_actor_names_the_rest_share_one_label(cluster):
    declared = len(cluster.app.broker.actors)
    cluster.worker(env={"dramatiq_queue_prefetch": "1000"})
    jobs = [
        cluster.app.broker.enqueue(dramatiq.Message("default", f"tenant{n}", (), {}, {})) for n in range(1500)
    ]
    wait_until_equal(lambda: cluster.total("attempts"), 1500)
    metrics = cluster.exporter().scrape()
    assert len({s.labels["actor_name"] for s in metrics.samples if "actor_name" in s.labels}) == 1001
    assert metrics("qmon_attempts_total", actor_name="__other__") == 500 + declared
    assert cluster.chain(jobs[-1])[0].actor_name == "tenant1499"


def test_past_a_thousand_queues_the_rest_share_one_age_for_each_pool(cluster):
    cluster.producer(pools={"interactive": {"queues": ["zz*"]}}).monitor.flush()
    sent = [enqueue(f"job {n}", ago(0), queue_name=f"tenant{n:04}") for n in range(1500)]
    store(cluster.repository, [*sent, enqueue("urgent", ago(1), queue_name="zz")])
    exporter = cluster.exporter()
    metrics = wait_for(lambda: (found := exporter.scrape())("qmon_source_up") and found)
    assert len({sample.labels.get("queue_name") for sample in metrics.samples}) <= 1005
    assert metrics("qmon_queue_jobs", state="waiting") == 1501
    assert (
        metrics("qmon_queue_oldest_age_seconds", queue_name="__other_interactive__", pool="interactive")
        >= 86400
    )

    store(cluster.repository, [finish(start(one, ago(0)), ago(0)) for one in sent])
    assert len({queue for _, queue, _, _ in cluster.repository.read_totals()}) <= 1003
    assert cluster.total("attempts") == 1500
