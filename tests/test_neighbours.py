"""Other middleware, other frameworks, and workers and stamps of other versions."""

import json

import dramatiq
import dramatiq_abort
import pytest

from dramatiq_qmon import QueueMonitor

from .support import crowded_worker
from .support.marks import at_either_end, on_postgres, on_redis
from .support.processes import BIN, Metrics, fetch
from .support.servers import free_port
from .support.waiting import wait_until_equal


@at_either_end
def test_rows_are_right_beside_the_usual_middleware(cluster, redis, position):
    arguments, port = [cluster.server.url, redis.url, position], free_port()
    env = {
        "dramatiq_prom_host": "127.0.0.1",
        "dramatiq_prom_port": str(port),
        "dramatiq_prom_db": str(cluster.folder),
    }
    worker = cluster.start(
        BIN / "dramatiq",
        "tests.support.crowded_worker:broker",
        "-p",
        1,
        env=env | {"TEST_CROWDED": " ".join(arguments)},
    )
    broker = crowded_worker.build(*arguments)
    for middleware in broker.middleware:
        cluster.callback(getattr(middleware, "close", lambda: None))
    add, double, dawdle = (broker.actors[name] for name in ("add", "double", "dawdle"))
    results = broker.get_results_backend()

    pipeline = dramatiq.pipeline([add.message(-1, 3), double.message()], broker=broker).run()
    assert results.get_result(pipeline.messages[-1], block=True, timeout=40_000) == 4
    cluster.wait_for_chain(pipeline.messages[0], "failed", "completed")
    cluster.wait_for_chain(pipeline.messages[1], "completed")

    group, callback = dramatiq.group([add.message(n, n) for n in range(3)], broker=broker), double.message(1)
    group.add_completion_callback(callback)
    group.run()
    assert cluster.wait_for_chain(callback, "completed")[0].parent_job_id in {
        one.message_id for one in group.children
    }

    endless = dawdle.send()
    cluster.wait_for_chain(endless, "processing")
    next(one for one in broker.middleware if isinstance(one, dramatiq_abort.Abortable)).abort(
        endless.message_id
    )
    assert cluster.wait_for_chain(endless, "failed", "skipped")[0].exception_class == "Abort"

    worker.wait_for_log("Fork process .* is ready")
    wait_until_equal(lambda: cluster.total("attempts"), 9)
    wait_until_equal(lambda: Metrics(fetch(f"http://127.0.0.1:{port}"))("dramatiq_messages_total"), 9)
    assert "Unexpected failure" not in worker.log


@on_redis
@on_postgres
def test_under_gevent_its_thread_starts_only_once_the_hub_is_loaded(cluster):
    """Two threads that load it at once deadlock, but too seldom for a test to wait for that."""
    source = """
from gevent import monkey; monkey.patch_all()
import sys
from dramatiq_qmon import QueueMonitor
start = monkey.saved["_thread"]["start_new_thread"]
watched = lambda *given: print("gevent.resolver.thread" in sys.modules) or start(*given)
monkey.saved["_thread"]["start_new_thread"] = watched
QueueMonitor().flush()
"""
    assert cluster.python(source).stdout.split()[0] == "True"


def test_a_worker_without_the_middleware_runs_stamped_messages_unharmed(cluster):
    worker = cluster.worker(position=None)
    job = cluster.send("fail:once", "retry", "ok", delay=10)
    cluster.wait_for_runs(job, 3)
    assert (worker.stop(), cluster.server.depth("default"), "Unexpected failure" in worker.log) == (
        0,
        0,
        False,
    )


def test_no_stamp_can_fail_a_job(cluster):
    bare = cluster.producer(position=None)

    def with_stamp(change):
        job = cluster.app.noop.message()
        cluster.app.monitor.before_enqueue(cluster.app.broker, job, None)
        stamp = change(json.loads(job.options["qmon"]))
        return bare.broker.enqueue(job.copy(options={"qmon": stamp}), delay=10)

    damaged = [None, 7, [], {}, "", "{", "[1]", "[" * 100_000, "\udc80"]
    changes = [lambda stamp, value=value: value for value in damaged]
    changes += [
        lambda stamp: json.dumps([2, *stamp[1:]]),
        lambda stamp: json.dumps([*stamp, "a newer version's field"]),
        lambda stamp: json.dumps([*stamp[:2], 2**70, *stamp[3:]]),
        lambda stamp: json.dumps([*stamp[:3], -5, "soon", *stamp[5:]]),
        lambda stamp: json.dumps([*stamp[:7], "\0" * 100_000, *stamp[8:]]),
    ]
    jobs = [with_stamp(change) for change in changes]
    worker = cluster.worker()
    for job in jobs:
        cluster.wait_for_chain(job, "completed")
    assert ("Unexpected failure" in worker.log, cluster.total("dropped")) == (False, 0)


@pytest.mark.parametrize("same", [True, False], ids=["the same one", "another one"])
def test_adding_the_middleware_twice_records_once(local, database, same):
    app = local()
    second = app.monitor if same else QueueMonitor(database=database)
    app.broker.add_middleware(second)
    job = app.scripted.send("job", ["retry", "fail:once", "ok"])
    app.work()
    second.flush()
    assert [(row.attempt, row.status) for row in second.get_retry_chain(job.message_id)] == [
        (2, "failed"),
        (3, "completed"),
    ]
    assert app.totals()["starts", "default", "", ""] == 3
    assert sum(isinstance(one, QueueMonitor) for one in app.broker.middleware) == 1
