"""The age when a witness is missing, wrong or unreadable."""

import json
import pickle
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import dramatiq
import pytest

from dramatiq_qmon.operations.vanishing import read_inspection

from .support.ages import AGE, QUICK, ages_during, scrape_at_age, send_timed, states, wait_for_age_since
from .support.marks import on_postgres, on_redis
from .support.waiting import wait_for, wait_until_equal

CLOSES_SOON = {"QMON_VANISH_TIMEOUT": "2s", "QMON_SILENCE_TIMEOUT": "2s"}


def test_jobs_from_a_producer_without_the_middleware_are_counted_and_age(cluster):
    bare = cluster.producer(position=None).scripted
    _, sent = send_timed(cluster, "ok", actor=bare)
    cluster.send("ok", actor=bare)
    cluster.send("ok", actor=bare, delay=600_000)
    wait_for(lambda: time.time() > sent[1] + 2)
    exporter = cluster.inspecting_exporter()
    wait_for(exporter.age)
    # RabbitMQ shows only that the backlog has stood since the exporter first counted it.
    metrics = scrape_at_age(exporter, sent if cluster.on_redis else (sent[0], time.time()), at_least=4)
    assert (states(metrics), metrics("qmon_queue_untracked_jobs")) == ({"waiting": 2, "delayed": 1}, 2)
    assert metrics("qmon_queue_age_exact", queue_name="default") == cluster.on_redis
    report = json.loads(cluster.qmon("age", "--json", "--broker", cluster.server.url).stdout)
    assert [
        (queue["untracked"], queue["age_seconds"] > 1) for queue in report if queue["queue_name"] == "default"
    ] == [(2, True)]
    cluster.worker()
    wait_until_equal(exporter.age, 0)


@on_redis
@pytest.mark.parametrize("watched", [True, False], ids=["seen to arrive", "retried"])
def test_a_messages_own_time_is_not_believed_where_it_is_stale(cluster, watched):
    bare = cluster.producer(position=None)
    message = bare.noop.message().copy(message_timestamp=1000, options={} if watched else {"retries": 1})
    if watched:
        exporter = cluster.inspecting_exporter()
        wait_until_equal(exporter.age, 0)
    sent = time.time()
    bare.broker.enqueue(message)
    if not watched:
        exporter = cluster.inspecting_exporter()
    scrape_at_age(exporter, (sent - 2, time.time() + 1), at_least=3)


def test_a_dead_letter_that_is_put_back_waits_from_then(cluster):
    worker = cluster.worker()
    job, (sent, _) = send_timed(cluster, "fail:one", max_retries=0)
    cluster.wait_for_chain(job, "failed")
    worker.stop()
    wait_for(lambda: time.time() > sent + 5)
    put_back = time.time()
    wait_for(cluster.put_dead_letter_back)
    exporter = cluster.inspecting_exporter()
    scrape_at_age(exporter, (put_back, time.time() + 1))


def test_dead_letters_are_counted_in_the_broker(cluster):
    exporter = cluster.inspecting_exporter()
    cluster.worker()
    cluster.send("fail:one", max_retries=0)
    wait_until_equal(lambda: states(exporter.scrape()), {"dead": 1})
    cluster.purge()
    wait_until_equal(lambda: states(exporter.scrape()), {})


@on_postgres
@pytest.mark.parametrize("fault", ["freeze", "cut"])
def test_without_the_database_the_broker_alone_proves_an_age_but_never_an_all_clear(cluster, fault):
    link = cluster.proxy(cluster.database)
    exporter = cluster.inspecting_exporter(env={"QMON_DATABASE_URL": link.url})
    _, sent = send_timed(cluster, "ok")
    scrape_at_age(exporter, sent)
    getattr(link, fault)()
    wait_until_equal(lambda: exporter.value("qmon_source_up", source="database"), 0)
    with ThreadPoolExecutor(20) as threads:
        scrapes = list(threads.map(lambda _: exporter.scrape(), range(40)))
    for blind in scrapes:
        assert (
            blind("qmon_source_up", source="broker"),
            blind("qmon_queue_age_exact"),
            blind("qmon_attempts_total"),
        ) == (1, 0, None)
        assert (
            blind(AGE, queue_name="bulk"),
            blind("qmon_queue_age_threshold_seconds", queue_name="bulk"),
        ) == (None, 7200)
    wait_for(lambda: (exporter.age() or 0) > 3)
    assert exporter.age() <= time.time() - sent[0]
    link.restore()
    wait_until_equal(lambda: exporter.age("bulk"), 0)
    scrape_at_age(exporter, sent)


@on_postgres
@pytest.mark.parametrize("inspects", [True, False], ids=["with the broker", "rows only"])
def test_after_an_outage_stale_rows_give_no_age_while_workers_catch_up(cluster, inspects):
    ours, theirs = cluster.proxy(cluster.database), cluster.proxy(cluster.database)
    env = QUICK | {"QMON_DATABASE_URL": ours.url}
    exporter = cluster.inspecting_exporter(env=env) if inspects else cluster.exporter(env=env)
    cluster.worker(threads=1, env=QUICK | {"QMON_DATABASE_URL": theirs.url})
    cluster.wait_for_chain(cluster.send("wait:gate"), "processing")
    job = cluster.send("ok")
    cluster.wait_until_held(1)
    ours.cut()
    theirs.cut()
    cluster.open("gate")
    cluster.wait_for_runs(job, 1)
    wait_for(lambda: cluster.seconds_since_heartbeat() > 6)
    ours.restore()
    wait_until_equal(lambda: exporter.value("qmon_source_up", source="database"), 1)
    assert set(ages_during(exporter, 3)) == {None}
    theirs.restore()
    wait_until_equal(exporter.age, 0)
    assert [row.status for row in cluster.chain(job)] == ["completed"]


@on_redis
def test_a_database_that_takes_no_writes_is_no_all_clear(cluster):
    cluster.monitor.flush()
    exporter = cluster.exporter()
    wait_for(lambda: cluster.monitor.repository.read_notes("inspection"))
    with closing(sqlite3.connect("qmon.db", timeout=30)) as other:
        other.execute("BEGIN IMMEDIATE")
        wait_until_equal(lambda: exporter.value("qmon_source_up"), 0)
        assert exporter.age() is None
    wait_until_equal(exporter.age, 0)


@pytest.mark.parametrize("fault", ["freeze", "cut"])
def test_without_the_broker_rows_give_the_age_and_nothing_is_closed(cluster, fault):
    link = cluster.proxy()
    exporter = cluster.inspecting_exporter(link.url, env=CLOSES_SOON)
    job, sent = send_timed(cluster, "ok")
    wait_until_equal(lambda: exporter.value("qmon_source_up"), 2)
    getattr(link, fault)()
    wait_until_equal(lambda: exporter.value("qmon_source_up", source="broker"), 0)
    wait_for(lambda: exporter.age() > 7)
    assert exporter.age() <= time.time() - sent[0]
    assert (cluster.chain(job)[0].status, exporter.value("qmon_queue_jobs", state="dead")) == ("queued", None)
    link.restore()
    wait_until_equal(lambda: exporter.value("qmon_source_up"), 2)
    scrape_at_age(exporter, sent)
    assert "guest:guest" not in exporter.log


@on_redis
def test_pickled_and_damaged_messages_are_never_loaded_and_spoil_nothing(cluster):
    class Trap:
        def __reduce__(self):
            return open, (str(cluster.folder / "unpickled"), "w")

    with cluster.server.client() as client:
        bodies = [pickle.dumps(Trap()), b"\xff{", b"[" * 100_000, b'{"options": 5}', b"x" * 1_000_000]
        for number, body in enumerate(bodies):
            client.hset("dramatiq:bulk.msgs", number, body)
            client.rpush("dramatiq:bulk", number)
    exporter = cluster.inspecting_exporter()
    before = time.time()
    cluster.send_from_script("noop.send()", env={"TEST_PICKLE": "1"})
    metrics = scrape_at_age(exporter, (before, time.time()), at_least=3)
    assert (metrics("qmon_queue_untracked_jobs", queue_name="bulk"), metrics(AGE, queue_name="bulk") > 0) == (
        5,
        True,
    )
    assert (
        metrics("qmon_queue_age_exact", queue_name="default"),
        (cluster.folder / "unpickled").exists(),
    ) == (1, False)
    cluster.purge()
    wait_until_equal(exporter.age, 0, timeout=15)


@on_postgres
@pytest.mark.parametrize("skew", [-3600, 3600])
def test_hosts_whose_clocks_are_wrong_give_true_ages_and_waits(cluster, skew):
    wrong = {"TEST_CLOCK_SKEW": str(skew), "TZ": "Asia/Kathmandu"}
    exporter = cluster.inspecting_exporter()
    before = time.time()
    job = cluster.send_from_script("noop.send()", env=wrong)
    scrape_at_age(exporter, (before, time.time()))

    cluster.worker(env={"TEST_CLOCK_SKEW": str(-skew)})
    [row] = cluster.wait_for_chain(job, "completed")
    assert before <= row.ready_at.timestamp() < row.started_at.timestamp() - 2 < time.time()
    # Dramatiq holds this back for an hour, or not at all. Neither is a wait for a worker.
    cluster.send("ok", delay=500)
    cluster.wait_for_chain(cluster.send("fail:once", "wait:gate"), "failed", "processing")
    wait_until_equal(exporter.age, 0)
    assert max(ages_during(exporter, 5)) < 3
    assert exporter.value("qmon_attempt_wait_seconds_sum") < 60


def wrong_urls(cluster):
    if cluster.on_redis:
        return {
            "database": [cluster.server.url[:-1] + "1"],
            "namespace": [cluster.server.url, "--redis-namespace", "other"],
        }
    return {"virtual host": [cluster.server.url.replace("%2F", "other")]}


def test_the_wrong_database_namespace_or_virtual_host_is_not_a_purge(cluster):
    job, sent = send_timed(cluster, "ok")
    cluster.monitor.flush()
    for flags in wrong_urls(cluster).values():
        exporter = cluster.exporter("--broker", *flags, env=CLOSES_SOON)
        assert min(ages_during(exporter, 7)) > 0
        assert scrape_at_age(exporter, sent)("qmon_misconfigured", reason="broker_mismatch") == 1
        assert "point broker_url there" in exporter.log
        exporter.kill()
    assert cluster.chain(job)[0].status == "queued"
    report = cluster.qmon("age", "--broker", *flags)
    assert (report.returncode, "point broker_url there" in report.stderr) == (2, True)


def test_another_server_is_not_a_purge_but_another_name_for_the_same_one_is_followed(cluster):
    _, sent = send_timed(cluster, "ok")
    with type(cluster.server)() as other:
        wrong, alias = (
            cluster.inspecting_exporter(other.url),
            cluster.inspecting_exporter(cluster.proxy().url),
        )
        assert min(ages_during(wrong, 5)) > 0
        assert [scrape_at_age(exporter, sent)("qmon_misconfigured") for exporter in (wrong, alias)] == [1, 0]
        wrong.kill()
    cluster.purge()
    wait_until_equal(alias.age, 0, timeout=15)


def test_producers_and_workers_on_different_databases_are_reported_on_both(cluster):
    elsewhere = QUICK | CLOSES_SOON | {"QMON_DATABASE_URL": "sqlite:///workers.db"}
    worker = cluster.worker(env=elsewhere)
    on_workers, on_producers = (
        cluster.inspecting_exporter(env=elsewhere),
        cluster.inspecting_exporter(env=CLOSES_SOON),
    )
    job = cluster.send("ok")
    for exporter in on_workers, on_producers:
        wait_until_equal(lambda e=exporter: e.value("qmon_misconfigured", reason="split_database"), 1)
    assert worker.log.count("Give every process the same QMON_DATABASE_URL") == 1
    assert on_workers.value("qmon_attempts_total", status="completed") == 1
    assert set(ages_during(on_producers, 6)) == {0}
    assert cluster.chain(job)[0].status == "queued"


def test_a_split_is_noticed_before_anything_closes_however_short_the_vanish_timeout(cluster):
    cluster.worker(env={"QMON_DATABASE_URL": "sqlite:///workers.db"})
    exporter = cluster.inspecting_exporter(env=CLOSES_SOON | {"QMON_VANISH_TIMEOUT": "100ms"})
    job = cluster.send("ok")
    wait_until_equal(lambda: exporter.value("qmon_misconfigured", reason="split_database"), 1)
    assert set(ages_during(exporter, 5)) == {0}
    assert cluster.chain(job)[0].status == "queued"


def test_after_a_split_rows_close_only_when_a_whole_vanish_timeout_has_shown_none(cluster):
    stray = cluster.worker(env={"QMON_DATABASE_URL": "sqlite:///workers.db"})
    exporter = cluster.inspecting_exporter(env=CLOSES_SOON | {"QMON_VANISH_TIMEOUT": "8s"})
    job = cluster.send("ok")
    wait_until_equal(lambda: exporter.value("qmon_misconfigured", reason="split_database"), 1)
    seen_at = time.time()
    wait_for(
        lambda: (found := read_inspection(cluster.repository, 0, 0)) and found.sound_since > seen_at * 1e6
    )
    stray.stop()
    cluster.wait_for_chain(job, "cancelled")
    assert time.time() > read_inspection(cluster.repository, 0, 0).sound_since / 1e6 + 8


@pytest.mark.parametrize("others_stay", [False, True], ids=["all workers", "one of two"])
def test_workers_that_move_to_another_database_are_reported_while_they_hold_no_job(cluster, others_stay):
    def is_reported_after_more_jobs():
        jobs = [cluster.send("ok") for _ in range(6)]
        wait_for(lambda: all(map(cluster.runs, jobs)))
        doctor = cluster.qmon("doctor", "--broker", cluster.server.url)
        return "for workers that do not write here" in " ".join(doctor.stdout.split())

    first = cluster.worker(threads=1)
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    if not others_stay:
        first.stop()
    cluster.worker(env={"QMON_DATABASE_URL": "sqlite:///workers.db"})
    exporter = cluster.inspecting_exporter()
    wait_for(is_reported_after_more_jobs, timeout=90)
    wait_until_equal(lambda: exporter.value("qmon_misconfigured", reason="split_database"), 1)


def test_two_purges_beside_a_busy_producer_are_not_taken_for_a_split(cluster):
    def is_noticed(job):
        cluster.send("ok", actor=cluster.app.urgent)
        return cluster.monitor.repository.read_rows([job.message_id])[0].missing_since

    first = cluster.worker()
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    first.stop()
    exporter = cluster.inspecting_exporter()
    for _ in range(2):
        job = cluster.send("ok")
        cluster.monitor.flush()
        cluster.purge()
        wait_for(lambda job=job: is_noticed(job))
    assert exporter.value("qmon_misconfigured") == 0


@on_redis
@on_postgres
def test_one_database_under_two_names_is_not_split(cluster):
    cluster.worker(env=QUICK | {"QMON_DATABASE_URL": cluster.proxy(cluster.database).url})
    exporter = cluster.inspecting_exporter(env=QUICK)
    cluster.wait_for_chain(cluster.send("sleep:4"), "completed")
    assert exporter.value("qmon_misconfigured") == 0


def test_a_queue_that_no_row_names_is_discovered(cluster):
    # RabbitMQ cannot list its queues, so there only the usual names can be found.
    name = "legacy" if cluster.on_redis else "standard"
    cluster.callback(cluster.server.clear, [name])
    cluster.producer(position=None).broker.enqueue(dramatiq.Message(name, "work", (), {}, {}))
    exporter = cluster.inspecting_exporter()
    wait_for(lambda: exporter.age(name))
    assert exporter.value("qmon_queue_age_threshold_seconds", queue_name=name) == 600


@on_redis
def test_two_exporters_agree(cluster):
    exporters = [cluster.inspecting_exporter() for _ in range(2)]
    cluster.send("ok")
    cluster.purge()
    _, sent = send_timed(cluster, "ok")
    for exporter in exporters:
        wait_for_age_since(exporter, sent)

    def comparable(exporter):
        return [sample for sample in exporter.scrape().samples if sample.name != AGE]

    wait_for(lambda: comparable(exporters[0]) == comparable(exporters[1]))


def test_an_untracked_backlog_is_not_over_because_the_broker_is_down(cluster):
    link = cluster.proxy()
    cluster.send("ok", actor=cluster.producer(position=None).scripted)
    exporter = cluster.inspecting_exporter(link.url)
    wait_for(lambda: (exporter.age() or 0) > 2)
    link.cut()
    wait_until_equal(exporter.age, None)
    assert (exporter.age("bulk"), exporter.value("qmon_queue_untracked_jobs")) == (0, None)


@on_redis
def test_a_producers_other_name_for_the_broker_is_remembered_after_redis_forgets_it(cluster):
    worker, producer = cluster.worker(), cluster.producer(url=cluster.proxy().url)
    cluster.wait_for_chain(producer.noop.send(), "completed")
    worker.stop()
    producer.noop.send()
    producer.monitor.flush()
    cluster.server.clear()
    exporter = cluster.inspecting_exporter()
    wait_until_equal(exporter.age, 0, timeout=15)
    assert exporter.value("qmon_misconfigured") == 0
