"""`qmon cancel`, `recover` and `prune`, and the action log."""

import re
import signal
from unittest.mock import patch

from msgspec.structs import replace

from dramatiq_qmon import Admin
from dramatiq_qmon.operations.actions import prune_actions
from dramatiq_qmon.operations.cancellations import forget_requests, read_index
from dramatiq_qmon.operations.repairs.cancel import _Request
from dramatiq_qmon.operations.storing import store
from dramatiq_qmon.testing.histories import enqueue

from .support.history import ago, ran
from .support.marks import on_every_database, on_rabbitmq, on_redis
from .support.processes import BIN
from .support.waiting import wait_for, wait_until_equal

ERROR = "ValueError", "a.py:1 in f", "no"


def test_waiting_prefetched_and_delayed_jobs_never_run_once_cancelled(cluster):
    worker = cluster.worker("--queues", "default", threads=1)
    running = cluster.send("wait:end")
    cluster.wait_for_chain(running, "processing")
    prefetched = cluster.send("ok")
    cluster.wait_until_held(1)
    spared, waiting, delayed = cluster.send("ok"), cluster.send("ok"), cluster.send("ok", delay=3000)
    cluster.monitor.flush()
    jobs = prefetched, waiting, delayed

    outcomes = cluster.repair("cancel", "--yes", *(job.message_id for job in (running, *jobs)))
    assert outcomes.pop(running.message_id) == ("too late", "it is already running")
    assert outcomes == {job.message_id: ("cancelled", None) for job in jobs}
    assert [(one.status, one.inferred) for job in jobs for one in cluster.chain(job)] == [
        ("cancelled", False)
    ] * 3

    cluster.open("end")
    cluster.wait_for_chain(spared, "completed")
    wait_until_equal(lambda: cluster.total("attempts", "cancelled"), 3)
    assert cluster.repository.read_open_rows() == []
    [row] = cluster.chain(delayed)
    assert (row.status, row.inferred, row.dead, row.started_at, row.wait_ms) == (
        "cancelled",
        False,
        False,
        None,
        None,
    )
    assert ([cluster.runs(job) for job in jobs], cluster.dead_letters(), cluster.total("starts")) == (
        [0] * 3,
        0,
        2,
    )
    assert (
        cluster.monitor.admin.cancel(spared.message_id).results[0].reason == "it has already run (completed)"
    )

    assert cluster.monitor.admin.replay(waiting.message_id).counts == {"replayed": 1}
    cluster.wait_for_chain(waiting, "cancelled", "completed")
    worker.stop()
    forget_requests(cluster.repository, 0, 9)
    assert read_index(cluster.repository).sizes
    forget_requests(cluster.repository, cluster.repository.now(), 9)
    assert not read_index(cluster.repository).sizes


def test_a_worker_learns_of_cancellations_before_it_takes_its_first_job(cluster):
    jobs, other = [cluster.send("ok") for _ in range(40)], cluster.send("ok", actor=cluster.app.urgent)
    report = cluster.monitor.admin.cancel(actor="scripted")
    assert (report.counts, "no worker" in report.results[0].reason) == ({"requested": 40}, True)
    assert [(one.status, one.cancel_requested) for one in cluster.chain(jobs[0])] == [("queued", True)]
    cluster.worker(threads=8, position="first")
    cluster.wait_for_chain(other, "completed")
    wait_until_equal(lambda: cluster.total("attempts", "cancelled"), 40)
    assert sum(map(cluster.runs, jobs)) == 0


@on_redis
def test_a_job_is_not_called_cancelled_while_a_worker_has_not_heard(cluster):
    worker = cluster.worker()
    job = cluster.send("ok", delay=600_000)
    wait_for(lambda: cluster.monitor.admin.workers() and cluster.monitor.admin.workers()[0].delayed)
    with cluster.database_at_rest():
        worker.signal_all(signal.SIGSTOP)
    [result] = cluster.monitor.admin.cancel(job.message_id).results
    assert (result.outcome, f"pid {worker.pid} has not confirmed" in result.reason) == ("requested", True)
    worker.signal_all(signal.SIGCONT)
    wait_for(lambda: cluster.monitor.admin.cancel(job.message_id).counts == {"cancelled": 1})


@on_redis
def test_the_answers_hold_when_workers_race_the_cancellation(cluster):
    cluster.worker(threads=4)
    jobs = [cluster.send("sleep:0.1") for _ in range(200)]
    outcomes = {
        one.job_id: one.outcome for one in cluster.monitor.admin.cancel(*(j.message_id for j in jobs)).results
    }
    wait_until_equal(cluster.repository.read_open_rows, [])
    assert {"cancelled", "too late"} <= set(outcomes.values())
    for job in jobs:
        assert (outcomes[job.message_id], cluster.runs(job)) in [
            ("cancelled", 0),
            ("too late", 1),
            ("requested", 0),
        ]


@on_redis
def test_every_waiting_message_of_a_job_is_cancelled_and_a_run_that_was_too_late_is_left_alone(cluster):
    worker, admin = cluster.worker(threads=2, recovers=True), cluster.monitor.admin
    twice = cluster.send("ok", delay=6000)
    cluster.app.broker.enqueue(twice.copy(queue_name="default"), delay=6000)
    assert admin.cancel(twice.message_id).counts == {"cancelled": 1}

    polling, starting = (
        cluster.send("retry:1500", max_retries=99),
        cluster.send("wait:never", "ok", delay=1000),
    )
    wait_for(lambda: [(one.status, one.releases) for one in cluster.chain(polling)] == [("queued", 1)])
    plan = admin.plan("cancel", polling.message_id)
    wait_for(lambda: [one.releases > 1 and one.status for one in cluster.chain(polling)] == ["queued"])
    assert admin.run(plan).counts == {"cancelled": 1}
    runs = cluster.runs(polling)
    wait_until_equal(lambda: cluster.total("attempts", "cancelled"), 3)
    assert (cluster.runs(twice), cluster.runs(polling)) == (0, runs)

    # The request for this one is made after it has started, and before its row shows that.
    [row] = cluster.repository.read_rows([starting.message_id])
    with patch.object(
        cluster.repository, "read_rows", side_effect=_first_answer([replace(row, run_id=None)], cluster)
    ):
        request = _Request(cluster.repository, admin.settings, [starting.message_id])
    assert [result.outcome for result in request.answers()] == ["too late"]
    worker.kill()
    cluster.worker(recovers=True)
    cluster.wait_for_chain(starting, "timeout", "completed")


def _first_answer(rows, cluster):
    answers, read_rows = [rows], cluster.repository.read_rows
    return lambda job_ids: answers.pop() if answers else read_rows(job_ids)


@on_redis
def test_an_interrupted_repair_stops_between_steps_and_logs_what_it_did(cluster):
    jobs = [cluster.send("ok", delay=600_000) for _ in range(40)]
    cluster.monitor.flush()
    command = cluster.start(BIN / "qmon", "cancel", "--actor", "scripted", "--rate", "3", "--yes")
    wait_for(lambda: cluster.chain(jobs[1])[0].cancel_requested)
    command.popen.send_signal(signal.SIGINT)
    assert command.popen.wait(40) == 2
    requested = sum(cluster.chain(job)[0].cancel_requested for job in jobs)
    assert (f"stopped with {requested} requested" in command.log, requested < 40) == (True, True)
    assert cluster.monitor.admin.actions()[0].summary == f"{requested} requested (interrupted)"


@on_redis
def test_recover_hands_back_what_a_dead_worker_holds_and_nothing_of_a_live_one(cluster):
    cluster.env["QMON_HEARTBEAT_TIMEOUT"] = "4s"
    cluster.worker("--queues", "interactive", threads=1)
    doomed = cluster.worker("--queues", "default", threads=1)
    alive = cluster.send("wait:end", actor=cluster.app.urgent)
    running = cluster.send("wait:never", "ok")
    cluster.wait_for_chain(running, "processing")
    cluster.wait_for_chain(alive, "processing")
    prefetched, delayed = cluster.send("ok"), cluster.send("ok", delay=600_000)
    cluster.wait_until_held(1)
    wait_until_equal(lambda: cluster.server.depth("default.DQ"), 0)
    doomed.kill()

    wrong = cluster.qmon("recover", "--yes", "--broker", cluster.server.url, "--redis-namespace", "other")
    assert (wrong.returncode, "nothing shows" in wrong.stderr) == (2, True)
    expected = {job.message_id: ("recovered", None) for job in (running, prefetched, delayed)}
    assert cluster.repair("recover", "--yes") == expected
    assert [cluster.server.depth(name) for name in ("default", "default.DQ", "interactive")] == [2, 1, 0]
    cluster.worker("--queues", "default")
    cluster.wait_for_chain(running, "timeout", "completed")
    cluster.wait_for_chain(prefetched, "completed")
    assert (cluster.runs(alive), f"pid {doomed.pid}" in cluster.monitor.admin.actions()[0].what) == (1, True)


@on_rabbitmq
def test_recover_says_that_rabbitmq_needs_none(cluster):
    cluster.monitor.flush()
    result = cluster.qmon("recover", "--broker", cluster.server.url)
    assert (result.returncode, "Only Redis" in result.stderr) == (0, True)


@on_every_database
def test_prune_removes_expired_or_given_jobs_and_keeps_the_statistics(repository, qmon):
    day, admin = 86400, Admin(repository=repository)
    jobs = [ran("expired", 8 * day), ran("failed", 8 * day, error=ERROR), ran("recent", 60), ran("named", 60)]
    jobs += [ran("twice", 9 * day, error=ERROR), ran("twice", 8 * day), [enqueue("waiting", ago(40 * day))]]
    store(repository, [record for records in jobs for record in records])

    def left():
        return {attempt.job_id for attempt in admin.jobs().attempts}

    assert admin.prune(dry_run=True).counts == {"deleted": 2}
    assert re.match(r"Prune 2 jobs \(successes older than 7 d", qmon("prune", input="y\n").stderr)
    assert left() == {"failed", "recent", "named", "waiting"}
    assert "add --yes" in qmon("cancel", "wait").stderr
    refused = qmon("prune", "nam", "waiting", "--yes")
    assert (refused.returncode, "1 refused, 1 deleted" in refused.stdout) == (1, True)
    assert admin.prune(older_than="1h").counts == {"deleted": 1}
    assert left() == {"recent", "waiting"}
    assert admin.stats(since="30d").total.attempts == 6

    assert [(one.id, one.action) for one in admin.actions()] == [(3, "prune"), (2, "delete"), (1, "prune")]
    assert [one.id for one in admin.actions(limit=1, before=3)] == [2]
    assert prune_actions(repository, round(admin.action(2).at.timestamp() * 1e6) - 1)
    assert [one.id for one in admin.actions()] == [3, 2]
