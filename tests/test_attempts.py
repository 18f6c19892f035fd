"""The rows of ordinary jobs, through real brokers and real worker processes."""

import socket
from datetime import UTC, datetime, timedelta

import dramatiq
import pytest

from .support.marks import at_either_end, on_every_database
from .support.waiting import wait_for


def milliseconds(span):
    return span / timedelta(milliseconds=1)


@on_every_database
def test_a_job_that_succeeds_has_one_row_throughout(cluster):
    before = datetime.now(UTC)
    job = cluster.send("wait:gate spin:0.1 sleep:0.2")
    [queued] = cluster.wait_for_chain(job, "queued")
    assert before <= queued.enqueued_at == queued.ready_at <= datetime.now(UTC)
    assert (queued.started_at, queued.wait_ms, queued.host, queued.arguments) == (None, None, None, None)

    worker = cluster.worker()
    [running] = cluster.wait_for_chain(job, "processing")
    assert running.arguments == {"args": [job.args[0], list(job.args[1])], "kwargs": {}}
    cluster.open("gate")
    [done] = cluster.wait_for_chain(job, "completed")

    assert queued.id == running.id == done.id
    assert (done.job_id, done.actor_name, done.queue_name) == (job.message_id, "scripted", "default")
    assert (done.attempt, done.releases, done.retried_from_id, done.inferred, done.dead) == (
        1,
        0,
        None,
        False,
        False,
    )
    assert (done.host, done.pid) == (socket.gethostname(), worker.pid)
    assert done.wait_ms == pytest.approx(milliseconds(done.started_at - queued.ready_at))
    assert 300 <= done.duration_ms <= milliseconds(datetime.now(UTC) - done.started_at)
    assert 100 <= done.cpu_ms <= done.duration_ms - 190
    assert 10e6 < done.peak_rss_bytes < 10e9
    assert (done.arguments, done.exception_class, done.traceback, done.display_name) == (
        None,
        None,
        None,
        None,
    )


def test_cpu_is_the_attempts_own_and_unknown_for_async_actors(cluster):
    cluster.worker(use_asyncio=True)
    idle = cluster.send("wait:gate")
    cluster.wait_for_runs(idle, 1)
    [busy] = cluster.wait_for_chain(cluster.send("spin:0.5"), "completed")
    cluster.open("gate")
    [waited] = cluster.wait_for_chain(idle, "completed")
    assert waited.cpu_ms < 250 < 500 <= busy.cpu_ms

    [napped] = cluster.wait_for_chain(cluster.app.napping.send(), "completed")
    assert (napped.cpu_ms, napped.duration_ms >= 50) == (None, True)
    [child] = cluster.wait_for_chain((cluster.folder / "from-async.id").read_text(), "completed")
    assert child.parent_job_id == napped.job_id


@on_every_database
@at_either_end
def test_two_failures_and_a_success_are_three_linked_rows(cluster, position):
    cluster.worker(position=position)
    job = cluster.send("sleep:0.1 fail:one", "fail:two", "wait:gate", min_backoff=1200, max_backoff=1400)
    closed = cluster.wait_for_chain(job, "failed", "failed", "processing")[:2]
    cluster.open("gate")
    chain = first, second, third = cluster.wait_for_chain(job, "failed", "failed", "completed")

    assert chain[:2] == closed
    assert [attempt.attempt for attempt in chain] == [1, 2, 3]
    assert [attempt.retried_from_id for attempt in chain] == [None, first.id, second.id]
    assert [(a.exception_class, a.exception_message, a.dead) for a in chain] == [
        ("ValueError", "one", False),
        ("ValueError", "two", False),
        (None, None, False),
    ]
    assert first.traceback.startswith("Traceback")
    assert (first.traceback[-16:], second.traceback[-16:]) == ("ValueError: one\n", "ValueError: two\n")
    assert (first.arguments["args"][0], first.duration_ms >= 100) == (job.args[0], True)
    for earlier, later in (first, second), (second, third):
        assert milliseconds(later.ready_at - earlier.finished_at) >= 590
        assert later.wait_ms == pytest.approx(milliseconds(later.started_at - later.ready_at))
    assert (cluster.total("attempts", "failed"), cluster.total("attempts", "completed")) == (2, 1)


@at_either_end
def test_a_job_that_is_not_retried_again_ends_dead_and_is_counted_once(cluster, position):
    cluster.worker(position=position)
    jobs = {
        2: cluster.send("fail:always", max_retries=1),
        1: cluster.send("fail:expected", actor=cluster.app.expected),
        3: cluster.send("fail:again", "fail:again", "fail:enough", actor=cluster.app.picky),
    }
    for tries, job in jobs.items():
        chain = cluster.wait_for_chain(job, *["failed"] * tries)
        assert [attempt.dead for attempt in chain] == [False] * (tries - 1) + [True]
    assert (cluster.total("attempts", "failed"), cluster.total("dead_letters")) == (6, 3)


@at_either_end
def test_a_job_that_puts_itself_back_keeps_one_row(cluster, position):
    cluster.worker(position=position)
    job = cluster.send("retry:1500", "limit", "ok")
    seen = []

    def is_done():
        if chain := cluster.chain(job):
            seen.append(chain)
        return chain and chain[-1].status == "completed"

    wait_for(is_done)
    assert {tuple(attempt.id for attempt in chain) for chain in seen} == {(seen[0][0].id,)}
    parked = next(attempt for [attempt] in seen if attempt.releases == 1)
    assert (parked.status, parked.attempt, parked.started_at, parked.exception_class) == (
        "queued",
        2,
        None,
        None,
    )
    [done] = seen[-1]
    assert (done.attempt, done.releases, done.retried_from_id, done.exception_class) == (3, 2, None, None)
    assert parked.ready_at < done.enqueued_at <= done.ready_at <= done.started_at
    assert (cluster.total("releases"), cluster.total("attempts")) == (2, 1)


def test_a_release_with_no_retries_left_is_a_dead_failure(cluster):
    cluster.worker()
    [row] = cluster.wait_for_chain(cluster.send("retry", max_retries=2), "failed")
    assert (row.attempt, row.releases, row.dead, row.exception_class) == (3, 2, True, "Retry")
    assert (cluster.total("releases"), cluster.total("attempts", "failed")) == (2, 1)


def test_a_job_interrupted_by_shutdown_is_released_to_the_next_worker(cluster):
    # With a second thread, the stopping worker could still run the released job itself.
    worker = cluster.worker(threads=1)
    job = cluster.send("wait:never", "ok", notify_shutdown=True)
    [running] = cluster.wait_for_chain(job, "processing")
    worker.stop()
    assert [(row.status, row.releases) for row in cluster.chain(job)] == [("queued", 1)]
    cluster.worker()
    [done] = cluster.wait_for_chain(job, "completed")
    assert (done.id, done.attempt, cluster.total("attempts")) == (running.id, 2, 1)


@at_either_end
def test_a_job_past_its_time_limit_is_a_reported_timeout(cluster, position):
    cluster.worker(position=position)
    [row] = cluster.wait_for_chain(cluster.send("wait:never", time_limit=1500, max_retries=0), "timeout")
    assert (row.inferred, row.dead, row.exception_class) == (False, True, "TimeLimitExceeded")
    # The limit's own clock can start a little before ours.
    assert row.duration_ms >= 1000
    assert "in perform" in row.traceback
    assert (cluster.total("attempts", "timeout"), cluster.total("inferred_timeouts")) == (1, 0)


@at_either_end
def test_a_skipped_job_is_dead_only_if_it_was_rejected(cluster, position):
    skipped, stale = cluster.send("ok", skip=True), cluster.send("ok", max_age=1)
    cluster.worker(position=position)
    [kept], [rejected] = cluster.wait_for_chain(skipped, "skipped"), cluster.wait_for_chain(stale, "skipped")
    assert (kept.dead, kept.exception_class, kept.duration_ms) == (False, None, None)
    assert (rejected.dead, rejected.exception_message, rejected.traceback) == (
        True,
        "Message age limit exceeded",
        None,
    )
    assert (rejected.duration_ms, rejected.wait_ms > 0, rejected.arguments["args"][0]) == (
        None,
        True,
        stale.args[0],
    )
    assert (cluster.total("attempts", "skipped"), cluster.total("dead_letters")) == (2, 1)


def test_a_job_whose_actor_no_worker_knows_is_a_dead_failure(cluster):
    cluster.worker()
    job = cluster.app.broker.enqueue(dramatiq.Message("default", "renamed", ("hunter2",), {"user": 7}, {}))
    [row] = cluster.wait_for_chain(job, "failed")
    assert (row.actor_name, row.dead, row.exception_class, row.duration_ms) == (
        "renamed",
        True,
        "ActorNotFound",
        None,
    )
    assert row.arguments == {"args": ["[not stored: unknown signature]"], "kwargs": {"user": 7}}


def test_a_delayed_job_has_one_row_that_waits_from_its_due_time(cluster):
    job = cluster.send("ok", delay=2500)
    [queued] = cluster.wait_for_chain(job, "queued")
    assert queued.ready_at.timestamp() * 1000 == pytest.approx(job.options["eta"], abs=0.01)
    assert queued.queue_name == "default"
    cluster.worker()
    [done] = cluster.wait_for_chain(job, "completed")
    assert (done.id, done.attempt, done.enqueued_at, done.ready_at) == (
        queued.id,
        1,
        queued.enqueued_at,
        queued.ready_at,
    )
    assert done.wait_ms == pytest.approx(milliseconds(done.started_at - queued.ready_at))


def test_a_job_from_a_producer_without_the_middleware_gets_its_row_at_start(cluster):
    bare = cluster.producer(position=None)
    job = cluster.send("fail:once", "ok", actor=bare.scripted, display_name="Nightly sync")
    delayed = cluster.send("ok", actor=bare.scripted, delay=100)
    assert cluster.chain(job) == []
    cluster.worker()
    first, second = cluster.wait_for_chain(job, "failed", "completed")
    assert (first.actor_name, first.display_name) == ("scripted", "Nightly sync")
    assert (first.enqueued_at, first.ready_at, first.wait_ms) == (None, None, None)
    assert (second.attempt, second.retried_from_id, second.wait_ms is None) == (2, first.id, False)
    [late] = cluster.wait_for_chain(delayed, "completed")
    assert late.ready_at.timestamp() * 1000 == pytest.approx(delayed.options["eta"], abs=0.01)


def test_stages_members_callbacks_and_children_are_jobs_of_their_own(cluster):
    app = cluster.app
    cluster.worker()
    pipeline = dramatiq.pipeline(
        [app.scripted.message("slow", ["sleep:0.3"]), app.noop.message()], broker=app.broker
    )
    pipeline.run()
    [head], [stage] = (cluster.wait_for_chain(message, "completed") for message in pipeline.messages)
    assert (head.parent_job_id, stage.parent_job_id, stage.attempt) == (None, head.job_id, 1)
    assert milliseconds(stage.ready_at - head.started_at) >= 300

    group = dramatiq.group([app.noop.message(), app.noop.message()], broker=app.broker).run()
    assert [cluster.wait_for_chain(member, "completed")[0].parent_job_id for member in group.children] == [
        None
    ] * 2

    parent = cluster.send("send:child fail:after", max_retries=0, on_failure="noop")
    cluster.wait_for_chain(parent, "failed")
    wait_for(lambda: cluster.total("attempts", "completed") == 6)
    sent = [row for row in cluster.listed() if row["parent_job_id"] == parent.message_id]
    assert [(row["actor_name"], row["attempt"], row["retried_from_id"]) for row in sent] == [
        ("noop", 1, None)
    ] * 2
    assert (cluster.folder / "child.id").read_text() in {row["job_id"] for row in sent}


def test_a_message_that_was_never_published_has_no_row(cluster):
    proxy = cluster.proxy()
    proxy.cut()
    unreachable = cluster.producer(url=proxy.url)
    for app, message in (
        (unreachable, unreachable.noop.message()),
        (cluster.app, cluster.app.noop.message(object())),
    ):
        with pytest.raises(Exception, match=r"(?i)connection|closed|serializable|stream"):
            app.broker.enqueue(message)
        app.monitor.flush()
        assert cluster.chain(message) == []


@at_either_end
@pytest.mark.parametrize("step", ["fail:once", "retry"])
def test_a_retry_that_cannot_be_published_leaves_only_the_failure(cluster, position, step):
    worker = cluster.worker(position=position)
    job = cluster.send(step, poison_retry=True)
    cluster.wait_for_chain(job, "failed")
    worker.stop()
    assert [(row.status, row.dead, row.releases) for row in cluster.chain(job)] == [("failed", False, 0)]


def test_without_retries_a_failure_or_a_release_is_just_failed(cluster):
    cluster.worker(retries=False)
    for step in "fail:once", "retry":
        [row] = cluster.wait_for_chain(cluster.send(step), "failed")
        assert (row.dead, row.releases) == (False, 0)
