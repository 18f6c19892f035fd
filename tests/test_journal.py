"""Records outlive their process and wait out the database."""

import signal

from .support.marks import on_every_database, on_redis, on_server_databases
from .support.waiting import wait_for, wait_until_equal

pytestmark = on_redis

SEND = "print(app.noop.send().message_id, flush=True)\n"


@on_every_database
def test_a_script_that_sends_and_exits_stores_its_row_and_leaves_no_file(cluster):
    result = cluster.python(cluster.script(SEND))
    assert result.stderr == ""
    assert [row.status for row in cluster.chain(result.stdout.strip())] == ["queued"]
    assert (cluster.journals(), cluster.monitor.repository.read_notes("cursor")) == ([], {})


def test_a_killed_processs_records_are_stored_by_the_next_one_on_the_same_database(cluster):
    killed = cluster.python(cluster.script(SEND + "os.kill(os.getpid(), 9)"))
    assert killed.returncode == -signal.SIGKILL
    [journal] = cluster.journals()
    assert {path.stat().st_mode & 0o077 for path in (journal.parent.parent, journal, *journal.iterdir())} == {
        0
    }

    cluster.producer(database="sqlite:///other.db").monitor.flush()
    assert cluster.journals() == [journal]
    cluster.monitor.flush()
    assert [row.status for row in cluster.chain(killed.stdout.strip())] == ["queued"]
    assert cluster.journals() == []


@on_server_databases
def test_jobs_go_on_while_the_database_hangs_and_are_stored_afterwards(cluster):
    link = cluster.proxy(cluster.database)
    link.freeze()
    producer = cluster.producer(database=link.url)
    cluster.worker(env={"QMON_DATABASE_URL": link.url})
    jobs = [cluster.send("fail:once", "ok", actor=producer.scripted) for _ in range(20)]
    wait_for(lambda: all(cluster.runs(job) == 2 for job in jobs))
    assert cluster.chain(jobs[0]) == []
    link.restore()
    wait_until_equal(lambda: cluster.total("attempts"), 40)
    assert {tuple(row.status for row in cluster.chain(job)) for job in jobs} == {("failed", "completed")}


def test_a_report_first_stores_what_a_dead_process_left(cluster):
    cluster.qmon("migrate")
    job_id = cluster.python(cluster.script(SEND + "os._exit(0)")).stdout.strip()
    assert [row["job_id"] for row in cluster.listed()] == [job_id]


def test_a_deleted_sqlite_file_is_noticed_by_workers_and_the_exporter(cluster):
    exporter = cluster.exporter()
    cluster.worker("--queues", "default")
    wait_until_equal(exporter.age, 0)
    for path in cluster.folder.glob("qmon.db*"):
        path.unlink()
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    cluster.send("ok", actor=cluster.app.urgent)
    wait_for(lambda: (exporter.age("interactive") or 0) > 1)
