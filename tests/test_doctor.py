"""`qmon doctor`, on set-ups with one thing wrong."""

import json
import sys

from .support.ages import QUICK
from .support.marks import on_postgres, on_rabbitmq, on_redis
from .support.processes import BIN, run
from .support.waiting import wait_for


def examine(cluster, *flags):
    """What is not well, by check."""
    result = cluster.qmon("doctor", "--json", "--broker", cluster.server.url, *flags)
    findings = [finding for finding in json.loads(result.stdout) if finding["level"] != "ok"]
    assert result.returncode == any(finding["level"] == "problem" for finding in findings)
    assert "hunter2" not in result.stdout + result.stderr
    return {finding["check"]: f"{finding['found']} {finding['fix']}" for finding in findings}


def start_worker(cluster, **options):
    cluster.worker(**options)
    cluster.wait_until_working()


def test_a_sound_set_up_has_no_findings(cluster):
    start_worker(cluster)
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    assert examine(cluster) == {}
    assert "Set QMON_BROKER_URL" in cluster.qmon("doctor").stdout


@on_redis
def test_it_names_a_missing_database_a_dead_broker_and_an_unusable_journal_folder(cluster):
    link = cluster.proxy()
    link.cut()
    (cluster.folder / "journals").touch()
    found = examine(cluster, "--broker", link.url)
    assert set(found) == {"database", "broker", "journal"}
    assert "qmon migrate" in found["database"]
    assert "QMON_JOURNAL_DIR" in found["journal"]
    assert not (cluster.folder / "qmon.db").exists()


def test_it_names_a_queue_with_no_worker_and_a_producer_without_the_middleware(cluster):
    cluster.send("ok", actor=cluster.producer(position=None).urgent)
    cluster.worker("--queues", "default", "bulk")
    cluster.wait_until_working()
    found = examine(cluster)
    assert set(found) == {"workers", "producers"}
    assert "--queues interactive" in found["workers"]


@on_redis
@on_postgres
def test_it_names_a_producers_host_whose_clock_is_off(cluster):
    cluster.send_from_script("noop.send()", env={"TEST_CLOCK_SKEW": "-90"})
    assert "is 1 min 30 s behind the database" in examine(cluster)["clocks"]


@on_redis
def test_it_names_the_fix_for_a_split_database(cluster):
    start_worker(cluster, env=QUICK)
    cluster.producer(database="sqlite:///other.db").noop.send()
    assert "the same QMON_DATABASE_URL" in wait_for(lambda: examine(cluster).get("one database"))


@on_redis
def test_it_sees_the_default_database_in_use_from_another_folder(cluster):
    del cluster.env["QMON_DATABASE_URL"]
    cluster.worker()
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    (cluster.folder / "elsewhere").mkdir()
    report = run(BIN / "qmon", "doctor", cwd="elsewhere").stdout
    assert f"the default database of another folder, {cluster.database}" in report


@on_rabbitmq
def test_it_names_an_actor_that_may_outlast_the_brokers_patience(cluster):
    script = """
        import dramatiq, time
        dramatiq.actor(lambda: None, broker=app.broker, actor_name="reindex", time_limit=3_600_000)
        dramatiq.Worker(app.broker).start()
        time.sleep(600)
    """
    cluster.start(sys.executable, "-c", cluster.script(script))
    assert "reindex may run for 1 h, but RabbitMQ delivers it again after 30 min" in wait_for(
        lambda: examine(cluster).get("time limits")
    )
    assert examine(cluster, "--consumer-timeout", "2h") == {}
