"""`qmon replay`, and `qmon stuck`, which can replay too."""

import json
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from dramatiq_qmon import Admin, QmonError

from .support.marks import on_postgres, on_redis
from .support.processes import BIN
from .support.waiting import wait_for, wait_until_equal

REPLAYED = ("replayed", None)


def dead_jobs(cluster, count, *runs, **options):
    """They fail on a worker, which is then stopped."""
    worker = cluster.worker()
    jobs = [cluster.send(*runs or ["fail:no", "ok"], max_retries=0, **options) for _ in range(count)]
    for job in jobs:
        cluster.wait_for_chain(job, "failed")
    wait_until_equal(cluster.dead_letters, count)
    worker.stop()
    return jobs


def test_a_dead_job_runs_again_with_fresh_retries_and_age_and_other_dead_letters_stay(cluster):
    cluster.worker()
    others = [cluster.send("fail:other", max_retries=0) for _ in range(2)]
    runs = ["fail:1", "fail:2", "fail:3", "ok"]
    message = cluster.app.private.message_with_options(
        args=("job", runs, "hunter2"), max_retries=1, max_age=600_000
    )
    job = cluster.app.broker.enqueue(message)
    stale = cluster.app.scripted.message_with_options(args=("stale", ["ok"]), max_age=600_000)
    stale = cluster.app.broker.enqueue(stale.copy(message_timestamp=1))
    before = cluster.wait_for_chain(job, "failed", "failed")
    cluster.wait_for_chain(stale, "skipped")
    others.append(cluster.send("fail:other", max_retries=0))
    wait_until_equal(cluster.dead_letters, 5)

    began = time.time()
    outcomes = cluster.repair("replay", job.message_id[:8], stale.message_id, "--yes")
    assert outcomes == {job.message_id: REPLAYED, stale.message_id: REPLAYED}
    chain = cluster.wait_for_chain(job, "failed", "failed", "failed", "completed")
    cluster.wait_for_chain(stale, "skipped", "completed")
    assert chain[:2] == before
    assert [(one.attempt, one.retried_from_id) for one in chain[2:]] == [(1, chain[1].id), (2, chain[2].id)]
    assert chain[2].ready_at.timestamp() >= began
    assert (cluster.total("duplicate_runs"), cluster.total("dead_letters")) == (0, 5)
    wait_until_equal(cluster.dead_letters, 3)
    assert [cluster.runs(other) for other in others] == [1, 1, 1]

    [action] = json.loads(cluster.qmon("actions", "--json").stdout)
    assert (action["action"], action["counts"], action["state"]) == ("replay", {"replayed": 2}, "finished")
    assert (job.message_id[:8] in action["what"], "@" in action["who"]) == (True, True)


def test_without_its_dead_letter_only_whole_arguments_are_sent(cluster):
    worker = cluster.worker()
    options = {"max_retries": 0, "on_success": cluster.app.noop}
    whole = cluster.send("fail:no", "ok", **options)
    masked = cluster.app.private.send_with_options(args=("masked", ["fail:no", "ok"], "hunter2"), **options)
    cut = cluster.send("fail:no", "ok", "x" * 70_000, **options)
    following = cluster.app.private.message("next", ["ok"], "hunter2").asdict()
    masked_option = cluster.send("fail:no", "ok", max_retries=0, pipe_target=following)
    done = cluster.send("ok")
    jobs = whole, masked, cut, masked_option, done
    wait_until_equal(cluster.dead_letters, 4)
    wait_for(lambda: all(cluster.chain(job) and cluster.chain(job)[0].finished_at for job in jobs))
    cluster.purge()

    outcomes = cluster.repair("replay", *(job.message_id for job in jobs), input="y\n")
    assert outcomes[whole.message_id] == REPLAYED
    for job in masked, cut, masked_option:
        assert outcomes[job.message_id][0] == "refused"
        assert "masked or cut" in outcomes[job.message_id][1]
    assert "were not kept" in outcomes[done.message_id][1]
    cluster.wait_for_chain(whole, "failed", "completed")
    # Its options came along, so its callback is sent.
    wait_for(lambda: cluster.monitor.admin.job(whole.message_id).children)
    worker.stop()
    assert [cluster.runs(job) for job in jobs] == [2, 1, 1, 1, 1]


def test_a_job_that_is_waiting_running_or_held_by_a_dead_worker_is_refused(cluster):
    settings = {"QMON_SILENCE_TIMEOUT": "3s"}
    worker = cluster.worker("--queues", "default", env=settings)
    running, waiting = cluster.send("wait:never"), cluster.send("ok", delay=600_000)
    cluster.wait_for_chain(running, "processing")
    cluster.monitor.flush()
    result = cluster.qmon("replay", running.message_id, waiting.message_id, "--broker", cluster.server.url)
    assert result.returncode == 1
    assert re.search(r"refused: it is running.*\n.*refused: it is still waiting", result.stdout)

    worker.kill()
    cluster.exporter(env=settings)
    cluster.wait_for_chain(running, "timeout")
    assert "the broker still holds" in cluster.repair("replay", running.message_id)[running.message_id][1]


def test_a_bulk_replay_counts_asks_paces_and_leaves_jobs_that_recovered(cluster):
    worker = cluster.worker()
    recovered = cluster.send("fail:no", "ok")
    cluster.wait_for_chain(recovered, "failed", "completed")
    worker.stop()
    jobs = dead_jobs(cluster, 4)
    [group] = cluster.monitor.admin.errors()
    command = "replay", "--error", group.id, "--broker", cluster.server.url

    declined, unattended = cluster.qmon(*command, input="n\n"), cluster.qmon(*command)
    assert (declined.returncode, f"Replay 4 jobs (error {group.id})? [y/N]" in declined.stderr) == (1, True)
    assert (unattended.returncode, "add --yes" in unattended.stderr) == (2, True)
    assert "Without --dry-run: 4 replayed." in cluster.qmon(*command, "--dry-run").stdout
    wait_until_equal(cluster.dead_letters, 4)
    assert (cluster.server.depth("default"), cluster.monitor.admin.actions()) == (0, [])

    assert "4 replayed." in cluster.qmon(*command, "--yes", "--rate", "4").stdout
    sent_at = sorted(cluster.chain(job)[-1].enqueued_at for job in jobs)
    assert (sent_at[-1] - sent_at[0]).total_seconds() > 0.7
    assert (cluster.server.depth("default"), cluster.dead_letters()) == (4, 0)


@on_postgres
def test_people_who_replay_at_once_send_each_job_once(cluster):
    jobs = dead_jobs(cluster, 30)
    admins = [Admin(database=cluster.database, broker_url=cluster.server.url) for _ in range(3)]
    plans = [admin.plan("replay", dead=True) for admin in admins]
    with ThreadPoolExecutor(3) as threads:
        reports = list(threads.map(lambda admin, plan: admin.run(plan, rate=50), admins, plans))
    for admin in admins:
        admin.repository.close()
    sent = [result.job_id for report in reports for result in report.results if not result.is_refusal]
    assert sorted(sent) == sorted(job.message_id for job in jobs)
    assert (cluster.server.depth("default"), cluster.dead_letters()) == (30, 0)


def test_a_replay_that_is_killed_half_way_loses_nothing(cluster):
    jobs = dead_jobs(cluster, 12)
    # Once after the broker has a page and before its rows are stored, and once at whatever moment.
    crash = (
        "import os; from dramatiq_qmon import Admin, storage\n"
        "kind = storage.PeeweeRepository; write = kind.write\n"
        "kind.write = lambda self, changes: os._exit(9) if changes.new_rows else write(self, changes)\n"
        f"Admin(broker_url={cluster.server.url!r}).replay(dead=True, limit=3)"
    )
    assert cluster.python(crash).returncode == 9
    assert cluster.server.depth("default") == 3
    replay = cluster.start(
        BIN / "qmon", "replay", "--dead", "--yes", "--rate", "3", "--broker", cluster.server.url
    )
    wait_for(lambda: cluster.server.depth("default") >= 5)
    replay.kill()
    wait_until_equal(lambda: cluster.server.depth("default") + cluster.dead_letters() >= 12, True)

    cluster.repair("replay", "--dead", "--yes")
    assert cluster.dead_letters() == 0
    # Redis recognises what was already sent, and RabbitMQ cannot.
    assert 12 <= cluster.server.depth("default") <= (12 if cluster.on_redis else 16)
    cluster.worker()
    for job in jobs:
        wait_for(lambda job=job: cluster.chain(job)[-1].status == "completed")


@on_redis
def test_nothing_is_sent_to_the_wrong_broker_or_in_the_wrong_encoding(cluster):
    [job] = dead_jobs(cluster, 1)
    assert (
        "nothing shows"
        in cluster.repair("replay", job.message_id, "--redis-namespace", "other")[job.message_id][1]
    )
    cluster.purge()

    env = {
        "TEST_PICKLE": "1",
        "TEST_APPLICATION": json.dumps({"url": cluster.server.url, "folder": str(cluster.folder)}),
    }
    cluster.worker(env=env)
    job_id = cluster.send_from_script(
        "scripted.send_with_options(args=('p', ['fail:no', 'ok']), max_retries=0)", env=env
    )
    cluster.wait_for_chain(job_id, "failed")
    assert "PickleEncoder; load it with --app" in cluster.repair("replay", job_id)[job_id][1]
    assert cluster.repair("replay", job_id, "--app", "tests.support.worker:broker", env=env) == {
        job_id: REPLAYED
    }
    cluster.wait_for_chain(job_id, "failed", "completed")


def test_python_replays_through_the_applications_own_broker(local):
    app = local()
    job = app.private.send_with_options(args=("job", ["fail:no", "ok"], "hunter2"), max_retries=0)
    app.work()
    assert app.monitor.admin.replay(job.message_id).counts == {"replayed": 1}
    assert [(one.status, one.attempt) for one in app.run(job)] == [("failed", 1), ("completed", 1)]
    assert app.broker.dead_letters == []
    with pytest.raises(QmonError, match="ids or a filter"):
        app.monitor.admin.replay()


def test_a_stuck_job_is_resolved_or_retried_and_its_late_outcome_still_counts(cluster):
    cluster.env["QMON_STUCK_GRACE"] = cluster.env["QMON_STUCK_TIMEOUT"] = "100ms"
    cluster.worker()
    given_up, retried = (cluster.send("block:late", "ok", time_limit=200, max_retries=0) for _ in range(2))
    healthy = cluster.send("wait:late")
    stuck = {given_up.message_id, retried.message_id}
    wait_until_equal(
        lambda: {job["job_id"] for job in json.loads(cluster.qmon("stuck", "--json").stdout)}, stuck
    )
    assert cluster.repair("stuck", "--resolve", healthy.message_id)[healthy.message_id] == (
        "refused",
        "it is not stuck",
    )

    assert cluster.repair("stuck", "--resolve", given_up.message_id) == {
        given_up.message_id: ("resolved", None)
    }
    [row] = cluster.chain(given_up)
    assert (row.status, row.inferred, row.duration_ms > 300) == ("timeout", True, True)
    assert cluster.monitor.admin.stats().total.duration_p50_ms is None

    asked = cluster.qmon("stuck", "--retry", retried.message_id, "--broker", cluster.server.url, input="no\n")
    assert ("may run twice" in asked.stderr, cluster.runs(retried)) == (True, 1)
    assert cluster.repair("stuck", "--retry", input="y\n") == {retried.message_id: REPLAYED}
    first, second = cluster.wait_for_chain(retried, "timeout", "completed")
    assert (first.inferred, second.attempt, second.retried_from_id) == (True, 1, first.id)
    assert cluster.qmon("stuck").stdout == "No job is stuck.\n"

    assert "stuck --retry" in cluster.repair("replay", given_up.message_id)[given_up.message_id][1]
    assert cluster.repair("stuck", "--retry", given_up.message_id, "--yes") == {given_up.message_id: REPLAYED}

    cluster.open("late")
    wait_for(lambda: not cluster.chain(given_up)[0].inferred and not cluster.chain(retried)[0].inferred)
    assert cluster.chain(given_up)[0].duration_ms > row.duration_ms
    assert cluster.chain(retried)[1] == second
