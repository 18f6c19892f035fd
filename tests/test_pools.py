"""Declaring actors through pools, and starting pools with `qmon work`."""

import re
import signal
import sys
from pathlib import Path

import dramatiq
import kubernetes_validate
import pytest
import yaml

from dramatiq_qmon import SettingsError, pools

from .support.marks import on_redis
from .support.processes import BIN, ROOT, run
from .support.waiting import wait_for, wait_until_equal

DJANGO_SETTINGS = """
SECRET_KEY = "test"
INSTALLED_APPS = ["django_dramatiq", "shop"]
DRAMATIQ_BROKER = {{
    "BROKER": "dramatiq.brokers.redis.RedisBroker",
    "OPTIONS": {{"url": {url!r}}},
    "MIDDLEWARE": [
        "dramatiq.middleware.Retries",
        "django_dramatiq.middleware.DbConnectionsMiddleware",
        "dramatiq_qmon.QueueMonitor",
    ],
}}
"""

TASKS = """
import dramatiq, time
from dramatiq_qmon import QueueMonitor, pools
from tests.support.application import make_broker

broker = make_broker({url!r}, None)
own = {{"threshold": "1h", "time_limit": 2, "threads": 3, "processes": 2, "queues": ["rep*"]}}
broker.add_middleware(QueueMonitor(pools={{"interactive": {{"time_limit": 1, "tries": 1}}, "reports": own}}))
dramatiq.set_broker(broker)
print("the application says hello")

@pools.interactive
def dawdle():
    while True:
        time.sleep(0.01)

misassigned = dramatiq.actor(dawdle.fn, actor_name="misassigned", queue_name="reprints", max_retries=0)

@dramatiq.actor(queue_name="reprints", time_limit=60_000)
def patient():
    for _ in range(35):
        time.sleep(0.1)

for name in "default", "bulk":
    dramatiq.actor(lambda: None, actor_name=name, queue_name=name)
"""


@pytest.fixture
def send(cluster):
    Path("tasks.py").write_text(TASKS.format(url=cluster.server.url))
    cluster.callback(cluster.server.clear, ["reprints"])
    return lambda actor, queue: cluster.app.broker.enqueue(dramatiq.Message(queue, actor, (), {}, {}))


def threads_by_queue(cluster):
    found = {}
    for name, load in (pair for beat in cluster.heartbeats() for pair in beat.queues.items()):
        found[name] = found.get(name, 0) + load.threads
    return found


def test_a_pool_gives_its_actors_a_queue_a_time_limit_and_tries(local):
    broker = local(pools={"reports": {"threshold": "1d", "time_limit": "1h", "tries": 5}}).broker
    reused = pools.interactive(broker=broker)

    def one(): ...
    def two(): ...
    def three(): ...
    def four(): ...
    def five(): ...

    declared = [
        reused(one),
        pools.standard(two, broker=broker),
        pools.bulk(three, broker=broker),
        pools.named("reports")(four, broker=broker, time_limit=5, queue_name="other"),
        reused(five),
    ]
    quick = {"time_limit": 30_000, "max_retries": 2, "min_backoff": 1000, "max_backoff": 5000}
    assert [(type(actor), actor.actor_name, actor.queue_name, actor.options) for actor in declared] == [
        (dramatiq.Actor, "one", "interactive", quick),
        (dramatiq.Actor, "two", "standard", {"time_limit": 120_000}),
        (dramatiq.Actor, "three", "bulk", {"time_limit": 900_000, "max_retries": 0}),
        (dramatiq.Actor, "four", "other", {"time_limit": 5, "max_retries": 4}),
        (dramatiq.Actor, "five", "interactive", quick),
    ]
    with pytest.raises(SettingsError, match="did you mean 'reports'"):
        pools.named("report")(one, broker=broker)


@pytest.mark.parametrize(("pool", "ending"), [("bulk", ["failed"]), ("interactive", ["failed"] * 3)])
def test_releases_use_up_no_tries(local, pool, ending):
    app = local()
    actor = pools.named(pool)(
        app.scripted.fn, broker=app.broker, actor_name="pooled", min_backoff=1, max_backoff=2
    )
    job = actor.send(
        "job", ["retry", "limit", "retry", "limit", "fail:one", "retry", "fail:two", "retry", "fail:three"]
    )
    chain = app.run(job)
    assert ([row.status for row in chain], chain[0].releases, chain[-1].dead) == (ending, 4, True)


def test_a_release_is_no_dead_letter_under_retry_when_either(local):
    app = local()
    options = {"retry_when": lambda tries, error: False, "min_backoff": 1, "max_backoff": 2}
    actor = pools.interactive(app.scripted.fn, broker=app.broker, actor_name="pooled", **options)
    assert [
        (row.status, row.releases) for row in app.run(actor.send("job", ["limit", "retry", "fail:now"]))
    ] == [("failed", 2)]


def test_a_type_checker_knows_a_pooled_actors_arguments(tmp_path):
    source = """
from dramatiq_qmon import pools

@pools.interactive
def plain(customer: int) -> None: ...

@pools.bulk(priority=1)
async def configured(region: str) -> None: ...

plain.send(1)
configured.send("eu")
plain.send("wrong")
configured.send(2)
"""
    Path("typed.py").write_text(source)
    report = run(
        sys.executable,
        "-m",
        "mypy",
        "--strict",
        "--follow-imports=silent",
        "typed.py",
        env={"MYPYPATH": str(ROOT)},
        timeout=170,
    )
    assert re.findall(r"typed.py:(\d+): error", report.stdout) == ["12", "13"], report.stdout + report.stderr


def test_a_pool_starts_with_its_own_queues_and_size_and_catches_a_misassigned_job(cluster, send):
    launcher = cluster.start(
        BIN / "qmon", "work", "reports", "tasks", "--verbose", env={"PATH": "/usr/bin:/bin"}
    )
    wait_until_equal(lambda: threads_by_queue(cluster), {"reprints": 6})
    misassigned, patient = send("misassigned", "reprints"), send("patient", "reprints")
    assert 2000 <= cluster.wait_for_chain(misassigned, "timeout")[0].duration_ms < 30_000
    cluster.wait_for_chain(patient, "completed")

    before = {beat.pid for beat in cluster.heartbeats()}
    launcher.popen.send_signal(signal.SIGHUP)
    wait_for(lambda: len({beat.pid for beat in cluster.heartbeats()} - before) == 2)
    wait_for(lambda: launcher.log.count("is booting up") == 2)
    # Dramatiq cannot stop a thread that has not yet begun to run.
    wait_until_equal(lambda: threads_by_queue(cluster), {"reprints": 6})
    assert (launcher.stop(), cluster.heartbeats(), "DEBUG" in launcher.log) == (0, [], True)


@on_redis
def test_all_runs_every_pool_and_standard_takes_the_queues_of_no_pool(cluster, send):
    launcher = cluster.start(BIN / "qmon", "work", "--all", "tasks")
    cluster.callback(launcher.popen.wait, 40)
    cluster.callback(launcher.popen.terminate)
    wait_until_equal(
        lambda: threads_by_queue(cluster), {"interactive": 16, "default": 8, "bulk": 1, "reprints": 3}
    )
    assert cluster.wait_for_chain(send("dawdle", "interactive"), "timeout")[0].dead
    cluster.wait_for_chain(send("default", "default"), "completed")
    launcher.signal_all(signal.SIGINT)
    assert (launcher.popen.wait(40), cluster.heartbeats()) == (0, [])


@on_redis
def test_a_django_project_needs_no_module_names(cluster):
    Path("shop").mkdir()
    Path("shop/__init__.py").touch()
    Path("shop/tasks.py").write_text("from dramatiq_qmon import pools\n\n@pools.bulk\ndef export(): pass")
    settings = DJANGO_SETTINGS.format(url=cluster.server.url)
    Path("site_settings.py").write_text(
        settings.replace('"MIDDLEWARE": [', '"MIDDLEWARE": ["dramatiq.middleware.TimeLimit",')
    )
    cluster.start(BIN / "qmon", "work", "bulk", "--django", env={"DJANGO_SETTINGS_MODULE": "site_settings"})
    cluster.wait_for_chain(
        cluster.app.broker.enqueue(dramatiq.Message("bulk", "export", (), {}, {})), "completed"
    )


@on_redis
def test_supervisor_runs_the_printed_configuration_and_lets_a_job_finish(cluster, send):
    printed = cluster.qmon("work", "reports", "tasks", "--processes", "1", "--print", "supervisor").stdout
    assert "stopwaitsecs=75\n" in printed
    Path("supervisord.conf").write_text(f"[supervisord]\nnodaemon=true\nchildlogdir=%(here)s\n{printed}")
    supervisor = cluster.start(BIN / "supervisord", "--configuration", "supervisord.conf")
    cluster.callback(supervisor.stop)
    job = send("patient", "reprints")
    cluster.wait_for_chain(job, "processing")
    assert (supervisor.stop(), "exit status 0" in supervisor.log) == (0, True)
    assert [row.status for row in cluster.chain(job)] == ["completed"]


@on_redis
def test_each_manager_gets_a_grace_period_that_fits_the_pool(cluster, send):
    def printed(manager):
        return cluster.qmon(
            "work", "--all", "tasks", "--log-file", "50% $HOME.log", "--print", manager
        ).stdout

    grace = {"worker-interactive": 16, "worker-standard": 135, "worker-bulk": 915, "worker-reports": 75}
    services = yaml.safe_load(printed("compose"))["services"]
    assert {name: service["stop_grace_period"] for name, service in services.items()} == {
        k: f"{v}s" for k, v in grace.items()
    }
    assert services["worker-bulk"]["command"] == [
        "qmon",
        "work",
        "bulk",
        "tasks",
        "--log-file",
        "50% $$HOME.log",
    ]
    for deployment in yaml.safe_load_all(printed("kubernetes")):
        kubernetes_validate.validate(deployment, kubernetes_validate.utils.latest_version(), strict=True)
        assert (
            deployment["spec"]["template"]["spec"]["terminationGracePeriodSeconds"]
            == grace[deployment["metadata"]["name"]]
        )
    units = printed("systemd")
    assert re.findall(r"TimeoutStopSec=(\d+)", units) == list(map(str, grace.values()))
    assert '"--log-file" "50%% $$HOME.log"' in units


@on_redis
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["interactiv", "tasks"], "did you mean 'interactive'"),
        (["bulk"], "required: MODULE"),
        (["bulk", "absent"], "No module named 'absent'"),
        (["bulk", "tasks", "--treads", "2"], "unrecognized arguments: --treads"),
        (["bulk", "tasks", "--print", "upstart"], "use one of supervisor"),
    ],
)
def test_a_mistake_gets_one_line(cluster, send, arguments, expected):
    result = cluster.qmon("work", *arguments)
    assert (result.returncode, expected in result.stderr.splitlines()[-1], "Traceback" in result.stderr) == (
        2,
        True,
        False,
    )


def test_a_busy_standard_worker_never_holds_an_interactive_job(cluster):
    helper = cluster.pool("standard", threads=2)
    cluster.pool("interactive", threads=2)
    for job in [cluster.send("wait:never") for _ in range(2)]:
        cluster.wait_for_runs(job, 1)
    jobs = [cluster.send("sleep:0.02", actor=cluster.app.urgent) for _ in range(30)]
    # A job that it held would never run.
    assert helper.pid not in {cluster.wait_for_chain(job, "completed")[0].pid for job in jobs}


def test_idle_standard_threads_take_just_as_many_interactive_jobs_as_they_can_start(cluster):
    exporter = cluster.inspecting_exporter()
    helper, _ = cluster.pool("standard", threads=3), cluster.pool("interactive", threads=1)
    bulk, stranger = cluster.send("ok", actor=cluster.app.export), cluster.pool("bulk", threads=1)
    jobs = [cluster.send("wait:gate fail:once", "ok", actor=cluster.app.urgent) for _ in range(10)]
    wait_until_equal(lambda: sum(map(cluster.runs, jobs)), 4)
    wait_for(lambda: (exporter.age("interactive") or 0) > 3)
    assert cluster.server.depth("interactive") == exporter.value("qmon_queue_jobs", state="waiting") == 6
    assert exporter.value("qmon_queue_threads", queue_name="interactive", state="busy") == 4

    cluster.open("gate")
    pids = [row.pid for job in jobs for row in cluster.wait_for_chain(job, "failed", "completed")]
    assert (pids.count(helper.pid) >= 3, stranger.pid in pids) == (True, False)
    assert cluster.wait_for_chain(bulk, "completed")[0].pid == stranger.pid
    assert (helper.stop(), cluster.server.depth("interactive"), cluster.total("duplicate_runs")) == (0, 0, 0)


def test_standard_takes_no_bulk_job_and_hands_back_one_whose_actor_it_lacks(cluster):
    bulk = cluster.send("ok", actor=cluster.app.export)
    unknown = cluster.app.broker.enqueue(dramatiq.Message("interactive", "newer", (), {}, {}))
    helper = cluster.pool("standard")
    helper.wait_for_log("cannot run 'newer'")
    cluster.wait_for_chain(cluster.send("ok"), "completed")
    assert helper.stop() == 0
    assert [cluster.chain(job)[0].status for job in (bulk, unknown)] == ["queued", "queued"]
    assert [cluster.server.depth(queue) for queue in ("bulk", "interactive")] == [1, 1]


def test_overflow_resumes_after_the_broker_was_away(cluster):
    link = cluster.proxy()
    helper = cluster.pool("standard", url=link.url)
    cluster.wait_for_chain(cluster.send("ok", actor=cluster.app.urgent), "completed")
    link.cut()
    helper.wait_for_log("Overflow from interactive is paused")
    link.restore()
    cluster.wait_for_chain(cluster.send("ok", actor=cluster.app.urgent), "completed")
