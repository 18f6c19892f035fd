"""A database that is down, hung, restarted, pooled or unwilling."""

import shutil
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from playhouse.db_url import connect

from dramatiq_qmon.storage.sql import mysql, postgres, schema

from .support.marks import on_every_database, on_postgres, on_redis, on_server_databases, required_programs
from .support.servers import PgBouncer
from .support.waiting import wait_for, wait_until_equal

pytestmark = on_redis

WAITING, STORED = "their records wait in the journal", "being stored again"


def send_and_run(cluster, count=20):
    jobs = [cluster.send("fail:once", "ok") for _ in range(count)]
    wait_for(lambda: all(cluster.runs(job) == 2 for job in jobs))
    return jobs


def check_exact(cluster, jobs):
    wait_until_equal(lambda: cluster.total("attempts"), 2 * len(jobs))
    cluster.monitor.flush()
    assert {tuple(row.status for row in cluster.chain(job)) for job in jobs} == {("failed", "completed")}
    assert [cluster.total(name) for name in ("starts", "dropped", "duplicate_runs")] == [2 * len(jobs), 0, 0]


@contextmanager
def outage(cluster):
    if cluster.database_server is None:
        with closing(sqlite3.connect("qmon.db", timeout=30)) as other:
            other.execute("BEGIN IMMEDIATE")
            yield
    else:
        cluster.database_server.stop()
        try:
            yield
        finally:
            cluster.database_server.start()


@on_every_database
@pytest.mark.parametrize("at_boot", [True, False], ids=["at boot", "later"])
def test_jobs_go_on_through_an_outage_and_each_change_is_logged_once(cluster, at_boot):
    if not at_boot:
        worker = cluster.worker()
        cluster.wait_until_working()
    with outage(cluster):
        if at_boot:
            worker = cluster.worker()
        jobs = send_and_run(cluster)
        worker.wait_for_log(WAITING)
        jobs += send_and_run(cluster)
    check_exact(cluster, jobs)
    worker.wait_for_log(STORED)
    assert (worker.log.count(WAITING), worker.log.count(STORED), "hunter2" in worker.log) == (1, 1, False)


@on_server_databases
def test_totals_stay_exact_when_the_replies_to_commits_are_lost(cluster):
    link = cluster.proxy(cluster.database)
    cluster.worker(
        env={"QMON_DATABASE_URL": link.url + "?ssl_disabled=true" * cluster.database.startswith("mysql")}
    )
    cluster.wait_until_working()
    link.replies_to_lose, jobs = 8, []
    while link.replies_to_lose:
        jobs += send_and_run(cluster, 5)
    check_exact(cluster, jobs)


@on_server_databases
def test_a_connection_that_hangs_for_good_is_given_up(cluster, monkeypatch, caplog):
    monkeypatch.setattr(postgres, "NETWORK_TIMEOUT_SECONDS", 1)
    monkeypatch.setitem(mysql.Mysql.defaults, "read_timeout", 1)
    link = cluster.proxy(cluster.database)
    app = cluster.producer(database=link.url)
    app.monitor.flush()
    link.freeze()
    job = app.noop.send()
    wait_for(lambda: WAITING in caplog.text)
    link.restore()
    cluster.wait_for_chain(job, "queued")


@on_server_databases
def test_a_hung_database_delays_an_exit_by_five_seconds_at_most_and_loses_nothing(cluster):
    link = cluster.proxy(cluster.database)
    worker = cluster.worker(env={"QMON_DATABASE_URL": link.url})
    cluster.wait_until_working()
    link.freeze()
    jobs = send_and_run(cluster)
    worker.popen.terminate()
    worker.wait_for_log("Shutting down")
    asked_at = time.monotonic()
    assert worker.popen.wait(40) == 0
    # Dramatiq itself takes up to a second more, and a second wait would make it eight.
    assert time.monotonic() - asked_at < 7.5
    assert "not stored yet" in worker.log
    link.cut()
    link.restore()
    cluster.producer(database=link.url).monitor.flush()
    check_exact(cluster, jobs)


@on_server_databases
def test_a_writer_that_freezes_holding_locks_is_thrown_out_by_the_server(cluster):
    script = """
        import signal
        app.monitor.flush()
        with app.monitor.repository.transaction([str(number) for number in range(5000)]):
            print("locked", flush=True)
            os.kill(os.getpid(), signal.SIGSTOP)
    """
    cluster.start(sys.executable, "-c", cluster.script(script)).wait_for_log("locked")
    cluster.worker()
    check_exact(cluster, send_and_run(cluster))


@on_server_databases
def test_dropped_idle_connections_lose_nothing_and_log_nothing(cluster, caplog):
    link = cluster.proxy(cluster.database)
    app = cluster.producer(database=link.url, ship_interval="1h")
    for _ in range(3):
        job = app.noop.send()
        app.monitor.flush()
        link.cut()
        link.restore()
        assert len(app.monitor.get_retry_chain(job.message_id)) == 1
        link.cut()
        link.restore()
    assert caplog.messages == []


@on_postgres
def test_everything_works_through_pgbouncer_in_transaction_mode(cluster, postgres):
    with required_programs(), PgBouncer(postgres) as bouncer:
        cluster.env["QMON_DATABASE_URL"] = bouncer.through(cluster.database)
        workers = [cluster.worker() for _ in range(3)]
        exporter = cluster.exporter("--broker", cluster.server.url)
        check_exact(cluster, send_and_run(cluster, 150))
        wait_until_equal(lambda: exporter.value("qmon_attempts_total"), 300)
        assert not any(WAITING in worker.log for worker in workers)


@on_server_databases
def test_a_record_that_the_database_refuses_holds_up_no_other(cluster):
    cluster.monitor.flush()
    cluster.sql("ALTER TABLE qmon_closed_rows ADD CONSTRAINT picky CHECK (display_name <> 'refused')")
    cluster.sql("ALTER TABLE qmon_details ADD CONSTRAINT prudish CHECK (exception_message <> 'rude')")
    jobs = [cluster.send("ok", display_name="refused" if number == 20 else None) for number in range(40)]
    rude = cluster.send("fail:rude", max_retries=0)
    worker = cluster.worker(env={"QMON_SILENCE_TIMEOUT": "3s"})
    wait_until_equal(lambda: (cluster.total("attempts", "completed"), cluster.total("dropped")), (39, 1))
    [row] = cluster.wait_for_chain(rude, "failed")
    assert (row.exception_class, row.exception_message) == ("ValueError", None)
    assert worker.log.count("refuses a record") == 1
    # Its worker is alive, but no longer says that it runs it.
    assert cluster.wait_for_chain(jobs[20], "timeout")[0].inferred


@on_server_databases
def test_a_failed_write_leaves_no_arguments_in_the_servers_log(cluster):
    cluster.monitor.flush()
    cluster.sql("ALTER TABLE qmon_closed_rows ADD CONSTRAINT broken CHECK (actor_name = '')")
    cluster.send("fail:buyer@example.com", max_retries=0)
    cluster.worker().wait_for_log("refuses a record")
    assert "buyer@example.com" not in (cluster.database_server.folder / "server.log").read_text()


@on_server_databases
def test_a_user_who_may_not_change_the_schema_is_told_the_fix_and_then_needs_no_more(cluster):
    name = cluster.database.rpartition("/")[2]
    if cluster.database.startswith("postgres"):
        cluster.sql(f"CREATE USER {name}")
        cluster.sql("REVOKE CREATE ON SCHEMA public FROM PUBLIC")
        cluster.sql(f"ALTER DEFAULT PRIVILEGES GRANT SELECT, INSERT, UPDATE, DELETE ON TABLES TO {name}")
    else:
        cluster.sql(
            f"GRANT SELECT, INSERT, UPDATE, DELETE ON {name}.* TO {name}@'127.0.0.1' IDENTIFIED BY 'hunter2'"
        )
    cluster.sql("CREATE TABLE orders (id INTEGER)")
    worker = cluster.worker(env={"QMON_DATABASE_URL": cluster.database.replace("//qmon:", f"//{name}:")})
    job = cluster.send("ok", actor=cluster.producer(position=None).scripted)
    worker.wait_for_log(r"denied.*run `qmon migrate` as a user who may")
    cluster.wait_for_runs(job, 1)
    assert cluster.qmon("migrate").returncode == 0
    cluster.wait_for_chain(job, "completed")
    assert cluster.sql("SELECT COUNT(*) FROM orders") == [(0,)]


def test_schema_changes_can_be_kept_out_of_workers(cluster):
    worker = cluster.worker(env={"QMON_AUTO_MIGRATE": "false"})
    job = cluster.send("ok", actor=cluster.producer(position=None).scripted)
    worker.wait_for_log("qmon migrate")
    assert not Path("qmon.db").exists()
    cluster.qmon("migrate")
    cluster.wait_for_chain(job, "completed")


@on_every_database
def test_an_older_schema_is_migrated_once_and_an_older_worker_then_keeps_its_records(
    cluster, monkeypatch, tmp_path
):
    job = cluster.send("ok")
    cluster.monitor.flush()
    newer = shutil.copytree(schema._MIGRATIONS, tmp_path / "migrations")
    (newer / "9998_more.py").write_text(
        "def up(migrator, db):\n    db.execute_sql('CREATE TABLE qmon_more (id INTEGER)')"
    )
    monkeypatch.setattr(schema, "_MIGRATIONS", newer)
    for monitor in [cluster.producer().monitor for _ in range(4)]:
        monitor._recorder.start()
        cluster.callback(monitor.flush)
    with closing(connect(cluster.database)) as db:
        wait_for(lambda: "qmon_more" in db.get_tables())

    older = cluster.worker(threads=1)
    older.wait_for_log("newer than this dramatiq-qmon; upgrade the package")
    # Once the next has begun, the first has its outcome in the journal.
    cluster.wait_for_runs(cluster.send("ok"), 1)
    assert cluster.chain(job)[0].status == "queued"
    older.kill()
    cluster.wait_for_chain(job, "completed")


@pytest.fixture
def in_own_mounts():
    """Runs a script where `journals` is a small file system of its own."""
    if (
        not shutil.which("unshare")
        or subprocess.run(["unshare", "-rm", "true"], capture_output=True).returncode
    ):
        pytest.skip("this system does not let a user mount a file system of their own")
    Path("mounted").mkdir()
    return lambda options, source: [
        "unshare",
        "-rm",
        "sh",
        "-c",
        f'mount -t tmpfs -o {options} none mounted && exec "$0" -c "$1"',
        sys.executable,
        source,
    ]


@on_every_database
@pytest.mark.parametrize("options", ["size=64k", "ro"], ids=["full", "read-only"])
def test_with_no_usable_folder_records_ship_from_memory(cluster, in_own_mounts, options):
    # An exit waits only a few seconds, so it is left one job and not the whole backlog.
    script = """
        for _ in range(8999):
            app.monitor.run_inline(app.noop.message())
        app.monitor.flush(60)
        app.monitor.run_inline(app.noop.message())
    """
    process = cluster.start(*in_own_mounts(options, cluster.script(script, journal_dir="mounted")))
    assert process.popen.wait(60) == 0
    assert (process.log.count("Records wait in memory"), process.log.count("\n")) == (1, 1)
    assert (cluster.total("attempts"), cluster.total("dropped")) == (9000, 0)


@on_postgres
@pytest.mark.parametrize("survives", [True, False], ids=["database returns", "process exits first"])
def test_past_the_folders_cap_and_the_memorys_every_dropped_record_is_counted(cluster, survives):
    link = cluster.proxy(cluster.database)
    link.cut()
    script = """
        import time
        for _ in range(500):
            app.monitor.run_inline(app.noop.message_with_options(args=["x" * 50_000]))
        print("sent", flush=True)
        while not os.path.exists("exit.open"):
            time.sleep(0.05)
    """
    # A thousand records of 50 KB do not fit in 2 MB on disk and 16 MB in memory.
    process = cluster.start(
        sys.executable,
        "-c",
        cluster.script(script, database=link.url, journal_size="2MB", keep_arguments="always"),
    )
    process.wait_for_log("sent")
    assert sum(path.stat().st_size for path in cluster.journals()[0].glob("*.seg")) == 2 * 2**20
    if survives:
        link.restore()
        wait_for(lambda: cluster.total("dropped"))
    cluster.open("exit")
    assert process.popen.wait(40) == 0
    link.restore()
    cluster.producer(database=link.url).monitor.flush()

    stored = cluster.total("starts") + cluster.total("attempts")
    assert stored + cluster.total("dropped") == 1000
    assert (stored > 300) if survives else (30 < stored < 50)
    assert 1 <= process.log.count("records were dropped") <= 2


@on_postgres
def test_a_stopping_worker_logs_the_drops_since_its_last_report(cluster):
    def run_large_jobs(count):
        for _ in range(count):
            cluster.app.noop.send("x" * 50_000)
        cluster.wait_for_runs(cluster.send("ok"), 1)

    link = cluster.proxy(cluster.database)
    link.cut()
    env = {"QMON_DATABASE_URL": link.url, "QMON_JOURNAL_SIZE": "2MB", "QMON_KEEP_ARGUMENTS": "always"}
    worker = cluster.worker(threads=1, env=env)
    run_large_jobs(400)
    worker.wait_for_log("records were dropped")
    run_large_jobs(5)
    worker.stop()
    assert worker.log.count("records were dropped") >= 2


def test_a_shared_folder_gets_a_private_one_and_another_users_is_refused(cluster, caplog, tmp_path):
    shared = tmp_path / "shared"
    shared.mkdir()
    shared.chmod(0o2777)
    app = cluster.producer(journal_dir=shared)
    app.noop.send()
    [private] = shared.iterdir()
    assert private.stat().st_mode & 0o777 == 0o700

    planted = tmp_path / "planted"
    planted.mkdir()
    (planted / private.name).symlink_to(shared)
    other = cluster.producer(journal_dir=planted)
    cluster.wait_for_chain(other.noop.send(), "queued")
    wait_for(lambda: "is not a folder of this user" in caplog.text)
    assert list(shared.iterdir()) == [private]
