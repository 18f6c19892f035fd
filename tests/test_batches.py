"""Batches: sending, progress and completion."""

import json
import tracemalloc

import dramatiq
import pytest

from dramatiq_qmon import QueueMonitor
from dramatiq_qmon.operations import batches

from .support.marks import on_every_database, on_redis
from .support.processes import BIN
from .support.waiting import wait_for, wait_until_equal


def progress(cluster, batch_id):
    batch = cluster.monitor.get_batch(batch_id) or {}
    return tuple(batch.get(name) for name in ("state", "total", "done", "failed", "pending"))


def completions(cluster):
    path = cluster.folder / "completions"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


@on_every_database
def test_progress_counts_jobs_through_retries_and_pruning_and_completes_once(cluster):
    env = {"QMON_MAX_ROWS": "1", "QMON_SILENCE_TIMEOUT": "3s"}
    workers = [cluster.worker(env=env, threads=8) for _ in range(2)]
    app = cluster.app
    fates = ["ok", "fail:once,retry,ok", "ok", "wait:gate", "skip"]
    kwargs = {"runs": fates}
    batch_id = cluster.monitor.send_batch(
        app.tally, range(20), chunk_size=1, kwargs=kwargs, name="Prices", on_complete=app.completed
    )
    wait_until_equal(lambda: progress(cluster, batch_id), ("running", 20, 12, 4, 4))
    wait_until_equal(lambda: [row["batch_id"] for row in cluster.listed()], [batch_id] * 4)
    [listed] = json.loads(cluster.qmon("batches", "--json").stdout)
    assert (listed["name"], listed["done"], listed["seconds_left"] > 0, completions(cluster)) == (
        "Prices",
        12,
        True,
        [],
    )

    watcher = cluster.start(BIN / "qmon", "batches", batch_id[:6], "--watch")
    cluster.open("gate")
    assert watcher.popen.wait(40) == 0
    assert watcher.log.splitlines()[-1].split()[:3] == [batch_id[:8], "Prices", "finished"]
    wait_for(lambda: completions(cluster) and not cluster.repository.read_notes("completion"))
    for worker in workers:
        worker.stop()
    assert [(one["id"], one["total"], one["done"], one["failed"]) for one in completions(cluster)] == [
        (batch_id, 20, 16, 4)
    ]


def test_a_kill_and_a_duplicate_run_count_each_job_once(cluster):
    link = cluster.proxy()
    cut_off = cluster.worker(url=link.url, threads=1)
    app = cluster.app
    first = cluster.monitor.send_batch(app.tally, [0], kwargs={"runs": ["wait:gate,ok"]})
    wait_for(lambda: cluster.total("starts") == 1)
    link.cut()
    killed = cluster.worker(threads=1, recovers=True)
    wait_until_equal(lambda: progress(cluster, first), ("finished", 1, 1, 0, 0))
    cluster.open("gate")
    wait_until_equal(lambda: cluster.total("duplicate_runs"), 1)
    cut_off.kill()

    second = cluster.monitor.send_batch(app.tally, [1], kwargs={"runs": ["wait:never,ok"]})
    wait_for(lambda: cluster.total("starts") == 3)
    killed.kill()
    wait_until_equal(lambda: progress(cluster, second), ("running", 1, 0, 0, 1))
    cluster.worker(recovers=True)
    wait_until_equal(
        lambda: [progress(cluster, one) for one in (first, second)], [("finished", 1, 1, 0, 0)] * 2
    )


@on_redis
def test_a_batch_is_not_finished_while_it_is_being_sent_or_if_sending_fails(cluster):
    cluster.worker()

    def items(then):
        yield from range(4)
        wait_for(
            lambda: (
                [batch.done for batch in batches.list_batches(cluster.repository) if batch.state == "sending"]
                == [2]
            )
        )
        assert completions(cluster) == []
        yield 4 // then

    with pytest.raises(ZeroDivisionError):
        cluster.monitor.send_batch(
            cluster.app.tally, items(0), chunk_size=2, on_complete=cluster.app.completed
        )
    batch_id = cluster.monitor.send_batch(
        cluster.app.tally, items(1), chunk_size=2, on_complete=cluster.app.completed
    )
    assert [(one["id"], one["total"]) for one in wait_for(lambda: completions(cluster))] == [(batch_id, 3)]
    assert [batch.state for batch in batches.list_batches(cluster.repository)] == ["finished", "interrupted"]


def test_an_actor_can_send_a_batch_and_an_empty_one_completes_too(cluster):
    cluster.worker()
    parent = cluster.app.fan_out.send(95)
    cluster.app.fan_out.send(0)
    wait_until_equal(lambda: sorted(one["done"] for one in completions(cluster)), [0, 10])
    assert {row["parent_job_id"] for row in cluster.listed() if row["batch_id"]} == {parent.message_id}


@on_redis
def test_a_completion_whose_sender_crashed_is_sent_by_another_worker(cluster, monkeypatch):
    batch_id = cluster.monitor.send_batch(cluster.app.tally, [], on_complete=cluster.app.completed)
    cluster.monitor.flush()
    # This process claims it and then does nothing, as one would that was killed at that moment.
    monkeypatch.setattr(batches, "_CLAIM", 3_000_000)
    assert len(batches.claim_completions(cluster.repository, ["completed"], cluster.repository.now())) == 1
    assert batches.claim_completions(cluster.repository, ["completed"], cluster.repository.now()) == []
    cluster.worker()
    assert [one["id"] for one in wait_for(lambda: completions(cluster))] == [batch_id]


def test_a_million_items_are_sent_in_bounded_memory(database):
    class Sink(dramatiq.Broker):
        def declare_queue(self, queue_name):
            pass

        def enqueue(self, message, *, delay=None):
            self.emit_before("enqueue", message, delay)
            self.emit_after("enqueue", message, delay)

    monitor = QueueMonitor(database=database)
    actor = dramatiq.actor(lambda chunk: None, broker=Sink([monitor]))
    monitor.flush()
    tracemalloc.start()
    batch_id = monitor.send_batch(actor, (f"item {number}" for number in range(1_000_000)), chunk_size=1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    monitor.close()
    assert (monitor.get_batch(batch_id)["total"], peak < 10 * 2**20) == (1000, True)


def test_a_batch_that_stands_still_has_no_rate_and_no_time_left():
    batch = batches.Batch("id", total=100, seen=100, done=50, changed_at=10_000_000, marks=[(0, 0)])
    shown = [batch.to_json(seconds * 1_000_000) for seconds in (10, 600)]
    assert [(one["rate_per_second"], one["seconds_left"], one["stalled"]) for one in shown] == [
        (5, 10, False),
        (0, None, True),
    ]
