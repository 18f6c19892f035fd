"""Processes that die, fork or boot at once."""

import signal
import sys

import pytest

from .support.marks import on_every_database, on_redis, on_server_databases
from .support.processes import BIN, fetch
from .support.servers import free_port
from .support.waiting import wait_for, wait_until_equal

pytestmark = on_redis

FAMILY = """
import multiprocessing

def child():
    for _ in range(50):
        app.noop.send()

if __name__ == "__main__":
    # The parent is connected and shipping while each child is made.
    for _ in range(4):
        child()
        children = [multiprocessing.get_context(sys.argv[1]).Process(target=child) for _ in range(2)]
        for process in children:
            process.start()
        for process in children:
            process.join()
"""


def check_each_has_one_completed_row(cluster, count):
    wait_until_equal(lambda: cluster.total("attempts", "completed"), count)
    rows = cluster.listed("--limit", "10000")
    assert len({row["job_id"] for row in rows}) == len(rows) == count
    assert {(row["status"], row["attempt"]) for row in rows} == {("completed", 1)}
    return rows


@on_every_database
@pytest.mark.parametrize("end", ["die", "segfault"])
def test_a_job_that_kills_its_process_at_once_still_has_its_row(cluster, end):
    worker = cluster.worker(threads=1, env={"QMON_SHIP_INTERVAL": "1h"})
    done = cluster.send("ok")
    cluster.wait_for_runs(done, 1)
    fatal = cluster.send(end)
    assert worker.popen.wait(40) != 0
    cluster.wait_for_chain(done, "completed")
    [row] = cluster.wait_for_chain(fatal, "processing")
    assert row.arguments["args"][1] == [end]


@on_every_database
@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_children_of_every_kind_store_each_of_their_jobs_once(cluster, method):
    (cluster.folder / "family.py").write_text(cluster.script(FAMILY, ship_interval="1ms"))
    family = cluster.start(sys.executable, "family.py", method)
    assert family.popen.wait(80) == 0
    # An exit waits only so long. On a loaded machine a child may leave its records for the others to adopt.
    complaints = [line for line in family.log.splitlines() if "wait in the journal for the next" not in line]
    wait_until_equal(lambda: cluster.monitor.flush() or cluster.journals(), [])
    assert complaints == []
    assert len(cluster.listed("--limit", "10000", "--status", "queued")) == 600
    cluster.worker()
    check_each_has_one_completed_row(cluster, 600)


@on_server_databases
def test_a_forked_child_keeps_nothing_of_its_dead_parents(cluster):
    script = """
        import time
        app.monitor.flush()
        print(app.noop.send().message_id, flush=True)
        if os.fork():
            os._exit(0)
        time.sleep(600)
    """
    parent = cluster.start(sys.executable, "-c", cluster.script(script, ship_interval="1h"))
    job_id = parent.wait_for_log(r"[0-9a-f-]{36}")[0]
    cluster.callback(parent.signal_all, signal.SIGKILL)
    cluster.monitor.flush()
    cluster.wait_for_chain(job_id, "queued")
    # Only this test's own is left.
    wait_until_equal(cluster.connections, 1)


@on_every_database
def test_a_preloading_web_server_stores_every_send(cluster):
    application = """
        app.noop.send()

        def wsgi(environ, respond):
            respond("200 OK", [])
            return [app.noop.send().message_id.encode()]
    """
    (cluster.folder / "web.py").write_text(cluster.script(application))
    address = f"127.0.0.1:{free_port()}"
    flags = ["--preload", "--workers", 2, "--bind", address]
    web = cluster.start(BIN / "gunicorn", *flags, "web:wsgi", env={"HOME": str(cluster.folder)})
    web.wait_for_log("Booting worker")
    sent = {fetch(f"http://{address}") for _ in range(100)}
    assert web.stop() == 0
    cluster.worker()
    assert sent < {row["job_id"] for row in check_each_has_one_completed_row(cluster, 101)}


@on_every_database
def test_gevent_workers_record_everything_and_go_on_while_the_database_is_locked(cluster):
    worker = cluster.worker(threads=100, command=[BIN / "dramatiq-gevent"])
    limited = cluster.send("sleep:600", time_limit=200, max_retries=0)
    assert cluster.wait_for_chain(limited, "timeout")[0].cpu_ms is None
    with cluster.database_at_rest():
        jobs = [cluster.send("sleep:0.2", "ok") for _ in range(200)]
        wait_for(lambda: all(map(cluster.runs, jobs)), timeout=9)
    parent = cluster.send("sleep:0.1 send:child")
    wait_until_equal(lambda: cluster.total("attempts", "completed"), 202)
    assert cluster.chain((cluster.folder / "child.id").read_text())[0].parent_job_id == parent.message_id
    assert (worker.stop(), cluster.heartbeats(), "dramatiq_qmon" in worker.log) == (0, [], False)


@on_every_database
def test_a_gevent_program_can_flush_and_read_its_own_rows(cluster):
    script = """
        for _ in range(3):
            job = app.noop.send()
            app.monitor.flush()
            print(app.monitor.get_retry_chain(job.message_id)[0].status)
    """
    result = cluster.python("from gevent import monkey; monkey.patch_all()\n" + cluster.script(script))
    assert (result.stdout, result.stderr) == ("queued\n" * 3, "")


@on_every_database
def test_eight_processes_can_boot_at_once_on_an_empty_database(cluster):
    script = """
        import time
        print("ready", flush=True)
        while not os.path.exists("go.open"):
            time.sleep(0.001)
        for _ in range(200):
            app.noop.send()
        app.monitor.flush()
    """
    processes = [cluster.start(sys.executable, "-c", cluster.script(script)) for _ in range(8)]
    for process in processes:
        process.wait_for_log("ready")
    cluster.open("go")
    assert [(process.popen.wait(60), process.log) for process in processes] == [(0, "ready\n")] * 8
    assert len(cluster.listed("--limit", "10000")) == 1600


@on_server_databases
def test_a_worker_process_has_one_connection(cluster):
    cluster.worker(threads=16)
    for _ in range(200):
        cluster.send("fail:once", "ok")
    wait_until_equal(lambda: cluster.total("attempts"), 400)
    # The other is this test's own.
    assert cluster.connections() == 2
