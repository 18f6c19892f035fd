"""The rows when workers die, fall silent or lose their broker, and when jobs are replayed."""

import signal

import pytest

from examples.file_repository import FileRepository

from .support.marks import on_postgres, on_rabbitmq, on_redis
from .support.waiting import wait_for, wait_until_equal

QUICK_SILENCE = {"QMON_SILENCE_TIMEOUT": "3s"}


def redeliver_while_running(cluster, *runs, env=None, **options):
    """Cut a job's worker off from the broker, which hands the job to a second worker."""
    link = cluster.proxy()
    cluster.worker(url=link.url, env=env)
    job = cluster.send(*runs, **options)
    cluster.wait_for_chain(job, "processing")
    link.cut()
    cluster.worker(recovers=True, env=env)
    return job, link, cluster.wait_for_chain(job, "timeout", "processing")


def test_a_killed_attempt_is_an_inferred_timeout_and_a_prefetched_job_keeps_one_row(cluster):
    worker = cluster.worker(threads=1)
    running = cluster.send("wait:never", "ok")
    cluster.wait_for_runs(running, 1)
    prefetched = cluster.send("ok")
    cluster.wait_until_held(1)
    worker.kill()
    cluster.worker(recovers=True)

    first, second = cluster.wait_for_chain(running, "timeout", "completed")
    assert (first.inferred, first.duration_ms, first.finished_at, first.pid) == (True, None, None, worker.pid)
    assert (second.attempt, second.retried_from_id, second.inferred, second.wait_ms) == (
        2,
        first.id,
        False,
        None,
    )
    [only] = cluster.wait_for_chain(prefetched, "completed")
    assert (only.attempt, only.wait_ms > 0) == (1, True)
    assert [cluster.total(name) for name in ("inferred_timeouts", "duplicate_runs", "attempts")] == [1, 0, 2]


@pytest.mark.parametrize(
    ("ending", "status", "slow_ends_first"),
    [("ok", "completed", True), ("fail:late", "failed", False), ("wait:never", "timeout", True)],
)
def test_a_slow_attempt_reports_to_its_own_row(cluster, ending, status, slow_ends_first):
    # The limit is the same for both runs, but the second begins later and is let go at once.
    limit = {"time_limit": 8000} if status == "timeout" else {}
    runs = f"spin:0.1 wait:slow {ending}", "wait:newer"
    job, _, (guessed, newer) = redeliver_while_running(cluster, *runs, max_retries=0, **limit)
    assert (guessed.inferred, guessed.duration_ms) == (True, None)

    if status == "timeout" or not slow_ends_first:
        cluster.open("newer")
        newer = cluster.wait_for_chain(job, "timeout", "completed")[1]
    cluster.open("slow")
    wait_for(lambda: not cluster.chain(job)[0].inferred)
    real, untouched = cluster.chain(job)
    assert untouched == newer
    assert (real.id, real.status, real.dead) == (guessed.id, status, False)
    assert real.duration_ms >= real.cpu_ms >= 100
    assert real.peak_rss_bytes > 0

    cluster.open("newer")
    assert cluster.wait_for_chain(job, status, "completed")[0] == real
    assert (cluster.total("duplicate_runs"), cluster.total("dead_letters")) == (1, 0)


def test_a_repository_with_only_the_required_contract_matches_a_slow_attempt_too(cluster):
    cluster.app = cluster.producer(repository=FileRepository(cluster.folder / "qmon.json"))
    cluster.monitor = cluster.app.monitor
    env = {"QMON_REPOSITORY": "file_repository:create"}
    job, _, (guessed, newer) = redeliver_while_running(
        cluster, "wait:slow fail:late", "wait:newer", env=env, max_retries=0
    )
    cluster.open("slow")
    real, untouched = cluster.wait_for_chain(job, "failed", "processing")
    assert (real.id, real.inferred, real.dead, real.exception_message) == (guessed.id, False, False, "late")
    assert (untouched, cluster.total("duplicate_runs")) == (newer, 1)
    assert not (cluster.folder / "qmon.db").exists()


def test_a_superseded_attempt_that_releases_itself_is_not_parked(cluster):
    job, link, before = redeliver_while_running(cluster, "wait:slow retry:600000", "wait:never")
    link.restore()
    cluster.open("slow")
    *unchanged, sent = cluster.wait_for_chain(job, "timeout", "processing", "queued")
    assert unchanged == before
    assert (sent.attempt, sent.releases, sent.retried_from_id) == (3, 0, before[1].id)


def test_a_lost_acknowledgement_gives_two_completed_rows_and_one_duplicate_run(cluster):
    link = cluster.proxy()
    cluster.worker(url=link.url)
    job = cluster.send("wait:gate", "ok")
    cluster.wait_for_runs(job, 1)
    link.cut()
    cluster.open("gate")
    cluster.wait_for_chain(job, "completed")
    cluster.worker(recovers=True)
    first, second = cluster.wait_for_chain(job, "completed", "completed")
    assert (second.attempt, second.retried_from_id) == (2, first.id)
    assert [cluster.total(name) for name in ("duplicate_runs", "inferred_timeouts", "attempts")] == [1, 0, 2]


@on_rabbitmq
def test_one_process_can_run_the_same_job_twice_at_once(cluster):
    link = cluster.proxy()
    cluster.worker(url=link.url)
    job = cluster.send("wait:first fail:first", "wait:second", max_retries=0)
    cluster.wait_for_runs(job, 1)
    link.cut()
    link.restore()
    cluster.wait_for_runs(job, 2)
    cluster.open("second")
    cluster.wait_for_chain(job, "timeout", "completed")
    cluster.open("first")
    first, second = cluster.wait_for_chain(job, "failed", "completed")
    assert (first.pid, first.dead) == (second.pid, False)


@on_postgres
def test_silence_is_an_inferred_timeout_until_the_outcome_comes(cluster):
    cluster.exporter(env=QUICK_SILENCE)
    worker = cluster.worker(env=QUICK_SILENCE)
    job = cluster.send("wait:gate")
    cluster.wait_for_chain(job, "processing")
    with cluster.database_at_rest():
        worker.signal_all(signal.SIGSTOP)
    [guessed] = cluster.wait_for_chain(job, "timeout")
    assert (guessed.inferred, guessed.duration_ms) == (True, None)

    cluster.open("gate")
    worker.signal_all(signal.SIGCONT)
    [real] = cluster.wait_for_chain(job, "completed")
    assert (real.id, real.inferred, real.duration_ms >= 3000) == (guessed.id, False, True)
    assert [cluster.total(name) for name in ("inferred_timeouts", "duplicate_runs")] == [1, 0]


@on_redis
@on_postgres
def test_silence_during_a_database_outage_infers_nothing(cluster):
    patient = {"QMON_SILENCE_TIMEOUT": "5s"}
    exporter_link, worker_link = cluster.proxy(cluster.database), cluster.proxy(cluster.database)
    cluster.exporter(env=patient | {"QMON_DATABASE_URL": exporter_link.url})
    cluster.worker(env=patient | {"QMON_DATABASE_URL": worker_link.url})
    job = cluster.send("wait:gate")
    cluster.wait_for_chain(job, "processing")

    exporter_link.cut()
    worker_link.cut()
    wait_for(lambda: cluster.seconds_since_heartbeat() > 6)
    # The exporter comes back first, and finds a heartbeat older than the timeout.
    lease = cluster.monitor.repository.read_notes("lease")
    exporter_link.restore()
    for _ in range(2):
        wait_for(lambda seen=lease: cluster.monitor.repository.read_notes("lease") != seen)
        lease = cluster.monitor.repository.read_notes("lease")
    worker_link.restore()
    wait_for(lambda: cluster.seconds_since_heartbeat() < 1)
    cluster.open("gate")
    cluster.wait_for_chain(job, "completed")
    assert cluster.total("inferred_timeouts") == 0


def test_a_replayed_job_starts_again_at_attempt_one(cluster):
    cluster.worker()
    job = cluster.send("fail:one", "ok", "fail:three", "ok")
    finished = cluster.wait_for_chain(job, "failed", "completed")
    cluster.app.broker.enqueue(job)
    *kept, third, fourth = cluster.wait_for_chain(job, "failed", "completed", "failed", "completed")
    assert kept == finished
    assert (third.attempt, fourth.attempt, third.retried_from_id) == (1, 2, finished[-1].id)
    assert third.ready_at > finished[-1].finished_at
    assert cluster.total("duplicate_runs") == 0


@pytest.mark.parametrize("producer", ["last", None], ids=["stamped", "unstamped"])
def test_a_dead_letter_put_back_by_hand_is_no_duplicate_and_did_not_wait(cluster, producer):
    cluster.worker()
    job = cluster.send("fail:one", "ok", max_retries=0, actor=cluster.producer(position=producer).scripted)
    [dead] = cluster.wait_for_chain(job, "failed")
    wait_for(cluster.put_dead_letter_back)
    kept, again = cluster.wait_for_chain(job, "failed", "completed")
    assert (kept, kept.dead) == (dead, True)
    assert (again.attempt, again.retried_from_id, again.wait_ms, again.ready_at) == (1, dead.id, None, None)
    assert [cluster.total(name) for name in ("duplicate_runs", "inferred_timeouts", "dead_letters")] == [
        0,
        0,
        1,
    ]


@on_postgres
def test_a_rolling_restart_under_load_infers_and_repeats_nothing(cluster):
    exporter = cluster.exporter(env=QUICK_SILENCE)
    workers = [cluster.worker(threads=2, env=QUICK_SILENCE) for _ in range(2)]
    jobs = []
    for turn in range(4):
        jobs += [cluster.send("sleep:0.05") for _ in range(60)]
        assert workers[turn].stop() == 0
        assert exporter.value("qmon_queue_threads", queue_name="default") == 2
        workers.append(cluster.worker(threads=2, env=QUICK_SILENCE))
        wait_until_equal(lambda: exporter.value("qmon_queue_threads", queue_name="default"), 4)

    if cluster.on_redis:
        hand_back_what_stopped_workers_kept(cluster)
    wait_until_equal(lambda: cluster.total("attempts", "completed"), len(jobs))
    assert [([row.status for row in cluster.chain(job)], cluster.runs(job)) for job in jobs] == [
        (["completed"], 1)
    ] * 240
    assert (cluster.total("inferred_timeouts"), cluster.total("duplicate_runs"), exporter.age()) == (0, 0, 0)


def hand_back_what_stopped_workers_kept(cluster):
    """A Redis worker that stops just after a fetch leaves the rest of it for Dramatiq's slow recovery."""
    live = {load.witness for beat in cluster.heartbeats() for load in beat.queues.values()}
    with cluster.server.client() as client:
        for key in client.keys("dramatiq:__acks__.*.default"):
            while key.decode().split(".")[1] not in live and (message_id := client.spop(key)):
                client.rpush("dramatiq:default", message_id)
