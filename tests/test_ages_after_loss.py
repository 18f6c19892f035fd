"""The age when workers die, jobs change places, and jobs disappear."""

import json
import signal
import time
from functools import partial

import pytest

from .support.ages import (
    AGE,
    QUICK,
    ages_during,
    during,
    is_age_since,
    repeating,
    scrape_at_age,
    send_timed,
    states,
    wait_for_age_since,
)
from .support.marks import on_every_database, on_postgres, on_rabbitmq, on_redis
from .support.waiting import wait_for, wait_until_equal

with_and_without_broker = pytest.mark.parametrize(
    "inspects", [True, False], ids=["with the broker", "rows only"]
)


def start_exporter(cluster, inspects, env=QUICK):
    return cluster.inspecting_exporter(env=env) if inspects else cluster.exporter(env=env)


def block_a_worker(cluster, **options):
    worker = cluster.worker(threads=1, env=QUICK, **options)
    job = cluster.send("wait:gate")
    cluster.wait_for_chain(job, "processing")
    return worker, job


@with_and_without_broker
def test_a_killed_workers_prefetched_job_keeps_ageing(cluster, inspects):
    exporter = start_exporter(cluster, inspects)
    worker, _ = block_a_worker(cluster)
    _, sent = send_timed(cluster, "ok")
    cluster.wait_until_held(1)
    scrape_at_age(exporter, sent, at_least=2)
    worker.kill()
    ages = ages_during(exporter, 9)
    assert ages == sorted(ages)
    metrics = scrape_at_age(exporter, sent)
    assert (states(metrics), metrics("qmon_queue_threads", queue_name="default")) == ({"waiting": 2}, 0)


@with_and_without_broker
def test_a_killed_workers_running_job_waits_again_from_its_last_heartbeat(cluster, inspects):
    exporter = start_exporter(cluster, inspects)
    worker, _ = block_a_worker(cluster)
    assert set(ages_during(exporter, 3)) == {0}
    worker.kill()
    last_heartbeat = cluster.heartbeats()[0].seen_at / 1e6
    metrics = scrape_at_age(exporter, (last_heartbeat, last_heartbeat), at_least=5)
    assert states(metrics) == {"waiting": 1}
    cluster.open("gate")
    cluster.worker(recovers=True)
    wait_until_equal(exporter.age, 0)


@on_postgres
def test_a_worker_that_lost_only_its_database_is_not_taken_for_dead(cluster):
    exporter, link = cluster.inspecting_exporter(env=QUICK), cluster.proxy(cluster.database)
    cluster.worker(env=QUICK | {"QMON_DATABASE_URL": link.url})
    cluster.wait_for_chain(cluster.send("wait:gate"), "processing")
    link.cut()
    wait_for(lambda: cluster.seconds_since_heartbeat() > 5)
    assert set(ages_during(exporter, 3)) == {0}
    metrics = exporter.scrape()
    assert (
        metrics("qmon_queue_age_exact", queue_name="default"),
        metrics("qmon_queue_threads", queue_name="default"),
    ) == (0, None)
    assert metrics("qmon_journal_lag_seconds") > 7


@with_and_without_broker
def test_old_jobs_that_a_deploy_hands_back_are_still_the_oldest(cluster, inspects):
    exporter = start_exporter(cluster, inspects)
    worker, _ = block_a_worker(cluster)
    _, sent = send_timed(cluster, "ok")
    scrape_at_age(exporter, sent)
    for _ in range(50):
        cluster.send("ok")
    worker.popen.terminate()
    worker.wait_for_log("Shutting down")
    wait_until_equal(lambda: states(exporter.scrape(), "qmon_queue_threads"), {"busy": 1})
    cluster.open("gate")
    worker.popen.wait()
    assert min(ages_during(exporter, 6)) > 2.5
    assert states(scrape_at_age(exporter, sent)) == {"waiting": 51}


@on_rabbitmq
def test_a_job_that_priorities_keep_passing_is_still_the_oldest(cluster):
    options = {"broker_options": {"max_priority": 9}}
    actor = cluster.producer(**options).scripted
    exporter = cluster.inspecting_exporter()
    overtaken, sent = send_timed(cluster, "ok", actor=actor)
    for _ in range(400):
        cluster.send("sleep:0.05", actor=actor, broker_priority=5)
    wait_for(lambda: exporter.age() > 1)
    cluster.worker(threads=1, **options)
    with repeating(lambda: cluster.send("sleep:0.05", actor=actor, broker_priority=5), 0.05):
        for seconds in range(3, 10):
            scrape_at_age(exporter, sent, at_least=seconds)
        wait_until_equal(lambda: exporter.value("qmon_queue_age_exact", queue_name="default"), 1)
    assert cluster.runs(overtaken) == 0


@on_every_database
def test_a_purge_ends_the_age_and_much_later_closes_the_rows(cluster):
    env = {"QMON_VANISH_TIMEOUT": "5s", "QMON_SILENCE_TIMEOUT": "3s"}
    exporter = cluster.inspecting_exporter(env=env)
    job, sent = send_timed(cluster, "ok")
    delayed = cluster.send("ok", delay=100)
    scrape_at_age(exporter, sent)
    cluster.purge()
    wait_until_equal(exporter.age, 0, timeout=15)
    assert (states(exporter.scrape()), cluster.chain(job)[0].status) == ({}, "queued")
    [row], _ = cluster.wait_for_chain(job, "cancelled"), cluster.wait_for_chain(delayed, "cancelled")
    assert (row.inferred, cluster.total("attempts")) == (True, 0)

    # The same message turns up after all.
    cluster.producer(position=None).broker.enqueue(job)
    cluster.worker()
    assert [(again.id, again.inferred) for again in cluster.wait_for_chain(job, "completed")] == [
        (row.id, False)
    ]


def test_a_single_report_sees_a_purge_with_no_exporter_running(cluster):
    _, (sent, _) = send_timed(cluster, "ok", actor=cluster.app.urgent)
    wait_for(lambda: time.time() > sent + 3)
    cluster.purge("interactive")
    [blind, *_], [seeing, *_] = (
        json.loads(cluster.qmon("age", "--json", *flags).stdout)
        for flags in ([], ["--broker", cluster.server.url])
    )
    assert (blind["waiting"], seeing["waiting"], seeing["age_seconds"]) == (1, 0, 0)


@pytest.mark.parametrize("count", [5, 6000])
def test_a_purge_is_seen_on_a_queue_that_fills_again_at_once(cluster, count):
    exporter = cluster.inspecting_exporter()
    for _ in range(count):
        cluster.app.noop.send()
    wait_for(lambda: exporter.age() > 4)
    cluster.purge()
    _, sent = send_timed(cluster, "ok")
    with repeating(cluster.app.noop.send, 0.3):
        # On RabbitMQ the oldest are assumed to have gone, with one or two to spare.
        wait_for_age_since(exporter, (sent[0], sent[1] + 1))
        scrape_at_age(exporter, (sent[0], sent[1] + 1), at_least=8)


@pytest.mark.parametrize("prefetch", ["1", "2"], ids=["nothing held", "a job held"])
def test_a_purge_is_seen_on_a_queue_that_keeps_moving(cluster, prefetch):
    for _ in range(3):
        _, (_, sent) = send_timed(cluster, "ok")
    wait_for(lambda: time.time() > sent + 3)
    cluster.purge()
    refilling = time.time()
    jobs = [cluster.send("sleep:0.04" if number % 10 else "fail:once", "ok") for number in range(1500)]
    refilled = time.time()
    cluster.worker(threads=1, env={"dramatiq_queue_prefetch": prefetch})
    cluster.wait_for_runs(jobs[1], 1)
    # Only now, since counts would have shown the purge while the queue stood still.
    exporter = cluster.inspecting_exporter()
    is_true = partial(is_age_since, exporter, (refilling, refilled), over=0)
    wait_for(is_true, timeout=15, describe=exporter.age)
    assert all(during(is_true, 6))


@on_rabbitmq
def test_a_job_from_a_clock_that_jumped_ahead_does_not_make_those_behind_it_look_purged(cluster, monkeypatch):
    exporter = cluster.inspecting_exporter()
    cluster.worker(threads=1, env={"dramatiq_queue_prefetch": "1"})
    cluster.wait_for_chain(cluster.send("wait:gate"), "processing")
    with monkeypatch.context() as patch:
        patch.setattr("dramatiq_qmon.recording.sending.now", lambda: time.time_ns() // 1000 + 600_000_000)
        ahead = cluster.send("wait:never")
    _, sent = send_timed(cluster, "ok")
    scrape_at_age(exporter, sent, at_least=4)
    cluster.open("gate")
    cluster.wait_for_runs(ahead, 1)
    assert min(ages_during(exporter, 4)) > 4
    scrape_at_age(exporter, sent)


def test_a_purge_leaves_prefetched_jobs_ageing_and_no_ghost_after_them(cluster):
    exporter = cluster.inspecting_exporter()
    block_a_worker(cluster)
    held, sent = send_timed(cluster, "ok")
    cluster.wait_until_held(1)
    for _ in range(10):
        cluster.send("ok")
    cluster.purge()
    wait_until_equal(lambda: states(exporter.scrape()), {"waiting": 1, "running": 1})
    scrape_at_age(exporter, sent, at_least=8)
    cluster.open("gate")
    cluster.wait_for_chain(held, "completed")
    assert max(ages_during(exporter, 2)[2:]) == 0


@on_redis
def test_a_list_that_was_deleted_by_hand_is_a_purge_too(cluster):
    exporter = cluster.inspecting_exporter()
    scrape_at_age(exporter, send_timed(cluster, "ok")[1])
    with cluster.server.client() as client:
        client.delete("dramatiq:default")
    wait_until_equal(exporter.age, 0, timeout=15)


def test_jobs_taken_by_a_worker_that_never_reports_stop_counting(cluster):
    cluster.worker("--queues", "bulk")
    exporter = cluster.inspecting_exporter()
    scrape_at_age(exporter, send_timed(cluster, "ok")[1])
    cluster.send("wait:gate")
    cluster.worker(position=None)
    wait_until_equal(exporter.age, 0, timeout=15)
    assert set(ages_during(exporter, 4)) == {0}


def test_without_a_broker_address_idle_workers_show_a_purge_and_close_its_rows(cluster):
    env = QUICK | {"QMON_VANISH_TIMEOUT": "3s", "QMON_SILENCE_TIMEOUT": "4s"}
    exporter = cluster.exporter(env=env)
    job, sent = send_timed(cluster, "ok")
    delayed = cluster.send("ok", delay=100)
    cluster.purge()
    scrape_at_age(exporter, sent, at_least=5)
    cluster.worker(env=env)
    wait_until_equal(exporter.age, 0)
    exporter.kill()
    for message in job, delayed:
        cluster.wait_for_chain(message, "cancelled")


def test_without_a_broker_address_workers_that_are_cut_off_prove_nothing(cluster):
    exporter, link = cluster.exporter(env=QUICK), cluster.proxy()
    cluster.worker(url=link.url, env=QUICK)
    wait_for(lambda: any(load.drained_at for beat in cluster.heartbeats() for load in beat.queues.values()))
    link.cut()
    _, sent = send_timed(cluster, "ok")
    for seconds in range(3, 9):
        scrape_at_age(exporter, sent, at_least=seconds)


@on_redis
@on_postgres
def test_a_frozen_workers_jobs_age_and_stop_when_it_thaws(cluster):
    exporter = cluster.inspecting_exporter(env=QUICK)
    worker, _ = block_a_worker(cluster)
    _, sent = send_timed(cluster, "ok")
    cluster.wait_until_held(1)
    with cluster.database_at_rest():
        worker.signal_all(signal.SIGSTOP)
    scrape_at_age(exporter, sent, at_least=8)
    cluster.open("gate")
    worker.signal_all(signal.SIGCONT)
    wait_until_equal(lambda: exporter.value(AGE), 0)


@on_redis
def test_a_job_far_past_its_time_limit_is_stuck(cluster):
    exporter = cluster.exporter(env={"QMON_STUCK_GRACE": "1s", "QMON_STUCK_TIMEOUT": "4s"})
    cluster.worker()
    # A time limit cannot interrupt a system call.
    cluster.send("sleep:600", time_limit=100)
    cluster.send("sleep:600", time_limit=float("inf"))
    cluster.send("sleep:600")
    for stuck in 1, 2:
        wait_until_equal(lambda: exporter.value("qmon_stuck_jobs"), stuck)
    assert states(exporter.scrape()) == {"running": 3}


@on_postgres
def test_jobs_prefetched_by_a_worker_that_then_loses_its_database_are_no_all_clear(cluster):
    exporter, link = cluster.inspecting_exporter(env=QUICK), cluster.proxy(cluster.database)
    cluster.worker(threads=1, env=QUICK | {"QMON_DATABASE_URL": link.url})
    cluster.wait_for_chain(cluster.send("wait:gate"), "processing")
    _, sent = send_timed(cluster, "ok")
    cluster.wait_until_held(1)
    link.cut()
    ages = ages_during(exporter, 9)
    assert (0 in ages, ages[-1]) == (False, None)
    link.restore()
    scrape_at_age(exporter, sent)


@on_rabbitmq
@on_postgres
def test_jobs_delivered_to_a_host_that_has_died_keep_their_age_when_they_come_back(cluster):
    env = QUICK | {"QMON_SILENCE_TIMEOUT": "3s"}
    exporter, worker = cluster.inspecting_exporter(env=env), cluster.worker(env=env)
    cluster.wait_until_working()
    with cluster.database_at_rest():
        worker.signal_all(signal.SIGSTOP)
    _, sent = send_timed(cluster, "ok")
    cluster.monitor.flush()
    assert 0 not in ages_during(exporter, 11)
    worker.kill()
    assert scrape_at_age(exporter, sent, at_least=11)("qmon_queue_untracked_jobs") == 0


@on_rabbitmq
def test_a_job_handed_back_just_after_another_worker_received_a_newer_one_is_still_the_oldest(cluster):
    exporter = cluster.inspecting_exporter()
    leaving, _ = block_a_worker(cluster)
    _, sent = send_timed(cluster, "ok")
    scrape_at_age(exporter, sent, at_least=4)
    cluster.worker(threads=1)
    leaving.popen.terminate()
    leaving.wait_for_log("Shutting down")
    cluster.wait_for_runs(cluster.send("wait:never"), 1)
    cluster.send("ok")
    cluster.wait_until_held(2)
    cluster.open("gate")
    assert min(ages_during(exporter, 8)) > 4
    scrape_at_age(exporter, sent)


@on_redis
def test_a_delayed_job_that_a_live_worker_has_forgotten_keeps_ageing(cluster):
    exporter, link = cluster.inspecting_exporter(env={"QMON_SILENCE_TIMEOUT": "3s"}), cluster.proxy()
    worker = cluster.worker(url=link.url)
    due = cluster.send("ok", delay=5000).options["eta"] / 1000
    wait_for(lambda: any(load.delayed for beat in cluster.heartbeats() for load in beat.queues.values()))
    link.cut()
    worker.wait_for_log(r"default\.DQ.*connection error")
    link.restore()
    for seconds in range(3, 9):
        scrape_at_age(exporter, (due, due), at_least=seconds)
